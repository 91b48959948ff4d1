"""Choosing a release on an index."""

from pathlib import Path

from tests import builders as b
from tests.sources.index.samples import NEW, OLD


def test_the_wheel_is_chosen_as_pip_would(index, report, monkeypatch):
    tags = (
        "cp310-cp310-win_amd64",
        "cp38-abi3-manylinux2014_x86_64",
        "cp312-cp312-manylinux_2_28_x86_64",
    )
    for tag in tags:
        index.publish("demo", "1.0", NEW, tag)
    index.publish("demo", "2.0", NEW, attributes="data-yanked")
    index.publish("demo", "3.0rc1", NEW)
    index.publish("demo", "4.0", NEW, attributes='data-requires-python="&gt;=3.99"')

    def chosen(requirement, platform="linux_x86_64", python="3.12"):
        (package,) = report(requirement, "--platform", platform, "--python-version", python)[
            "packages"
        ]
        return package["version"], package["tag"]

    assert chosen("demo", "win_amd64", "3.10") == ("1.0", tags[0])
    assert chosen("demo==1.*", "manylinux_2_24_x86_64") == ("1.0", tags[1])
    assert chosen("Demo[extra]") == ("1.0", tags[2])
    assert chosen("demo==2.0")[0] == "2.0"
    Path("demo").write_bytes(b.wheel(NEW, version="0.1"))
    assert chosen("demo")[0] == "0.1"


def test_baselines_can_be_remote(index, cli, make_wheel):
    index.publish("demo", "1.0", NEW)
    url = index.publish("demo", "2.0", OLD)
    assert cli("diff", "demo==1.0", url).exit_code == 1
    assert cli(make_wheel(NEW), "--baseline", "demo<2").exit_code == 0


def test_find(index, report, cli):
    for version, files in {"1": NEW, "2": NEW, "3": {}, "4": OLD, "6rc1": NEW}.items():
        index.publish("demo", version, files)
    index.publish("demo", "5", NEW, attributes="data-yanked")
    search = report("find", "demo", "--gpu=5090")["search"]
    assert (search["tried"], search["command"]) == (["4", "3", "2"], "pip install demo==2")
    assert not any("demo-1-" in path for path in index.downloads)
    assert cli("find", "demo", "--gpu=5090").stdout.startswith("Newest release that works: 2\n")
    search = report("find", "demo", "--gpu=5090", "--limit=2", exit_code=1)["search"]
    assert (search["found"], search["untried"]) == (None, 2)
    assert (
        report("find", "demo", "--gpu=A100", "--driver=470", exit_code=1)["search"]["found"] is None
    )
    assert cli("find", "demo").exit_code == 2
