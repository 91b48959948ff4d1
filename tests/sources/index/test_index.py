"""Against a real HTTP index on loopback."""

import hashlib
import random
import ssl
import threading
from pathlib import Path

import pytest
import trustme

from kernelscan import limits
from kernelscan.report import FORMATS
from tests import builders as b

NOISE = random.Random(0).randbytes(3_000_000)
NEW, OLD = {"x.so": b.library("sm_80 sm_120")}, {"x.so": b.library("sm_70 sm_80")}
LARGE = {"x.so": b.elf({".text": NOISE, ".nv_fatbin": b.fatbin("sm_80 sm_120")})}


def outcomes(document):
    return {
        f"{p['name']} {p['version']}": p["verdicts"][0]["outcome"] for p in document["packages"]
    }


def error(document):
    (only,) = document["errors"]
    return only["message"]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("drops", [[], [50_000, 90_000, 1_000_000]])
def test_a_wheel_is_streamed_whatever_the_server_does(index, report, monkeypatch, ranges, drops):
    monkeypatch.setattr(limits, "ZIP_DIRECTORY_BYTES", 200_000)
    url = index.publish("demo", "1.0", LARGE)
    index.ranges, index.drop_after, index.failures = ranges, list(drops), 2
    for argument in ("demo", url):
        assert outcomes(report(argument, "--gpu=5090", "--no-cache")) == {"demo 1.0": "native"}
    assert index.drop_after == []
    assert list(Path().iterdir()) == []


def test_ranges_skip_what_is_no_binary(index, report):
    headers = {f"include/{number}.h": b"// text" for number in range(3000)}
    index.publish("demo", "1.0", {"weights": NOISE * 3, **headers, **NEW})
    report("demo", "--gpu=5090")
    assert index.bytes_sent < len(NOISE)
    assert len(index.downloads) < 15


def test_failures_are_named(index, report, monkeypatch):
    url = index.publish("demo", "1.0", NEW, "cp312-cp312-win_amd64")
    index.add("old-1.0.tar.gz", b"")
    page = index.add("page-1.0-py3-none-any.whl", b"<html>Sign in</html>")
    cases = {
        "other": "not found",
        "demo==2": "there are 1.0",
        "demo": "no wheel for",
        "old": "only as source",
        "demo==": "not a valid requirement",
        url + ".whl": "HTTP 404",
        page: "HTML",
    }
    for argument, cause in cases.items():
        assert cause in error(report(argument, "--platform=linux_x86_64", exit_code=2))
    index.failures = 99
    assert "HTTP 503; gave up after 5 retries" in error(report("demo", exit_code=2))
    index.hang = threading.Event()
    monkeypatch.setenv("PIP_TIMEOUT", "0.05")
    assert "timed out" in error(report(url, exit_code=2))
    index.hang.set()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_wrong_hash_is_an_error(index, report, ranges):
    index.publish("demo", "1.0", NEW)
    index.files["demo-1.0-py3-none-any.whl"], index.ranges = b.wheel(LARGE), ranges
    assert "SHA-256" in error(report("demo", exit_code=2))


def test_credentials_reach_neither_the_output_nor_another_host(index, servers, cli):
    storage = servers()
    index.publish("demo", "1.0", NEW)
    index.credentials, index.redirect_to, storage.files = "me:s3cr@t", storage.root, index.files
    right, wrong = (f"http://me:{word}@{index.address}" for word in ("s3cr%40t", "s3crX"))
    runs = [
        (0, "demo", "-i", f"{right}/simple"),
        (0, f"{right}/files/demo-1.0-py3-none-any.whl?token=s3cr"),
        (0, "find", "demo", "-i", f"{right}/simple"),
        (2, "demo", "-i", f"{wrong}/simple"),
        (2, "other", "-i", f"{right}/simple"),
        (2, f"{wrong}/files/x.whl?token=s3cr"),
        (2, f"http://me:s3cr/t@{index.address}/x.whl"),
    ]
    for exit_code, *arguments in runs:
        for name in FORMATS:
            result = cli(*arguments, "--gpu=5090", "--format", name)
            assert (result.exit_code, "s3cr" in result.output) == (exit_code, False)
    assert "HTTP 401" in cli("demo").stderr
    assert "s3cr" not in cli("other", "--with-deps", "-i", f"{wrong}/simple").output
    assert {request.authorization for request in storage.requests} == {None}
    assert not any(b"s3cr" in path.read_bytes() for path in Path("cache").rglob("*.json"))


def test_pips_settings_files(servers, report, monkeypatch):
    main, extra = servers(), servers()
    main.publish("demo", "1.0", OLD)
    extra.publish("demo", "2.0", NEW)
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    base = f"[global]\r\nindex_url = {main.url}\r\nfind-links =\r\nextra-index-url ="
    Path("pip.conf").write_text(base, "utf-8-sig")
    assert report("demo")["packages"][0]["version"] == "1.0"
    assert report("demo", "--extra-index-url", extra.url)["packages"][0]["version"] == "2.0"
    Path("pip.conf").write_text(f"{base}\n  {extra.url}\n")
    assert report("demo")["packages"][0]["version"] == "2.0"


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy"])
def test_proxies(index, servers, report, monkeypatch, variable):
    proxy = servers()
    proxy.publish("demo", "1.0", NEW)
    monkeypatch.setenv(variable, proxy.root)
    assert report("demo")["packages"][0]["name"] == "demo"
    assert index.requests == []


def test_certificates(servers, report, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    url = servers(context).publish("demo", "1.0", NEW)
    assert "certificate" in error(report(url, exit_code=2))
    monkeypatch.setenv("PIP_CERT", "ca.pem")
    assert report(url)["packages"][0]["name"] == "demo"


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


def test_the_cache(index, report, monkeypatch):
    index.publish("demo", "1.0", LARGE)

    def downloads(*flags):
        index.requests.clear()
        assert outcomes(report("demo", "--gpu=A100", *flags)) == {"demo 1.0": "native"}
        return bool(index.downloads)

    assert [downloads(), downloads("--gpu=5090"), downloads("--no-cache")] == [True, False, True]
    (entry,) = Path("cache").glob("*/*")
    for damaged in (b"", b"[]", entry.read_bytes().replace(b"sm_80", b"sm_90")):
        entry.write_bytes(damaged)
        assert [downloads(), downloads()] == [True, False]
    monkeypatch.setattr("kernelscan.sources.index.cache.READER_VERSION", "next")
    assert downloads()


def test_a_url_without_a_hash_is_recognised_by_its_directory(index, report):
    url = index.publish("demo", "1.0", LARGE)
    report(url, "--gpu=5090")
    index.bytes_sent = 0
    report(url, "--gpu=5090")
    assert index.bytes_sent < 300_000
    index.files["demo-1.0-py3-none-any.whl"] = b.wheel(OLD)
    report(url, "--gpu=5090", exit_code=1)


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


@pytest.fixture
def stack(index):
    needs = ["blas<2", "winonly; sys_platform == 'win32'", "srconly", "pure"]
    index.publish("app", "1.0", NEW, requires=needs)
    index.publish("blas", "1.0", {"x.so": b.library("sm_80 compute_80")})
    index.publish("blas", "2.0", NEW)
    index.publish("winonly", "1.0", OLD)
    index.publish("pure", "1.0", {})
    index.add("srconly-1.0.tar.gz", b"never fetched")
    return index


def test_with_deps(stack, report, make_wheel):
    document = report("app", "--with-deps", "--gpu=5090", "--platform=linux_x86_64")
    assert outcomes(document) == {
        "blas 1.0": "jit",
        "app 1.0": "native",
        "pure 1.0": "no-cuda-code",
    }
    assert document["overall"][0]["outcome"] == "jit"
    assert "srconly was not judged" in document["findings"][0]["message"]
    assert not any("srconly" in path for path in stack.downloads)
    local = make_wheel(NEW, tag="py3-none-any", requires=["app"])
    document = report(local, "--with-deps", "--gpu=5090", "--platform=win_amd64", exit_code=1)
    assert document["overall"][0]["at_fault"] == ["winonly 1.0"]
    assert "demo 1.0" in outcomes(document)


def test_a_conflict_is_an_error(stack, cli):
    result = cli("app", "blas==2.0", "--with-deps")
    assert (result.exit_code, "cannot resolve" in result.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_builds_nothing(stack, report, monkeypatch, encoding):
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("INDEX", stack.url)
    Path("project").mkdir()
    Path("project/setup.py").write_text(f"open({str(Path('built').absolute())!r}, 'w')")
    Path("more.txt").write_text("pure\nwinonly ; python_version < '3'\n")
    Path("pins.txt").write_text("blas<2\n")
    lines = [
        "--index-url ${INDEX}",
        "# comment",
        "-r more.txt",
        "-c pins.txt",
        "blas \\",
        "  --config-settings=a=b  # why",
    ]
    lines += ["-e ./project", "./project", f"tool @ git+{stack.root}/tool.git"]
    Path("requirements.txt").write_bytes("\r\n".join(lines).encode(encoding))
    document = report("-r", "requirements.txt", "--gpu=5090")
    assert outcomes(document) == {"blas 1.0": "jit", "pure 1.0": "no-cuda-code"}
    assert {finding["message"].split()[0] for finding in document["findings"]} == {
        "./project",
        "tool",
    }
    assert not Path("built").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb = 1", "line 2"),
        ("-r r.txt", "itself"),
        ("--index-ulr x", "--index-url"),
        ("", "nothing to scan"),
    ],
)
def test_a_bad_requirements_file(cli, text, cause):
    Path("r.txt").write_text(text)
    result = cli("-r", "r.txt")
    assert (result.exit_code, cause in result.stderr) == (2, True)


PYLOCK = """lock-version = "1.0"
created-by = "test"
[[packages]]
name = "blas"
version = "1.0"
wheels = [{{ url = "{blas}", hashes = {{ sha256 = "{blas_hash}" }} }}]
[[packages]]
name = "winonly"
version = "1.0"
marker = "sys_platform == 'win32'"
wheels = [{{ url = "{winonly}", hashes = {{ sha256 = "{winonly_hash}" }} }}]
[[packages]]
name = "srconly"
version = "1.0"
sdist = {{ url = "{root}/files/srconly-1.0.tar.gz", hashes = {{ sha256 = "00" }} }}
"""
UV_LOCK = """version = 1
[[package]]
name = "project"
source = {{ virtual = "." }}
dependencies = [
    {{ name = "blas", extra = ["more"] }},
    {{ name = "winonly", marker = "os_name == 'nt'" }},
]
[[package]]
name = "blas"
version = "1.0"
source = {{ registry = "{root}/simple" }}
wheels = [{{ url = "{blas}", hash = "sha256:{blas_hash}" }}]
optional-dependencies = {{ more = [{{ name = "srconly" }}] }}
[[package]]
name = "winonly"
version = "1.0"
source = {{ registry = "{root}/simple" }}
wheels = [{{ url = "{winonly}", hash = "sha256:{winonly_hash}" }}]
[[package]]
name = "srconly"
version = "1.0"
source = {{ registry = "{root}/simple" }}
sdist = {{ url = "{root}/files/srconly-1.0.tar.gz" }}
"""


@pytest.mark.parametrize(
    ("name", "template"), [("pylock.toml", PYLOCK), ("uv.lock", UV_LOCK)], ids=["pylock", "uv"]
)
def test_lock_files(stack, report, name, template):
    values = {"root": stack.root}
    for project in ("blas", "winonly"):
        file_name = f"{project}-1.0-py3-none-any.whl"
        values[project] = f"{stack.root}/files/{file_name}"
        values[f"{project}_hash"] = hashlib.sha256(stack.files[file_name]).hexdigest()
    Path(name).write_text(template.format(**values))
    document = report("-r", name, "--gpu=5090", "--platform=linux_x86_64")
    assert outcomes(document) == {"blas 1.0": "jit"}
    assert document["findings"][0]["message"].startswith("srconly 1.0 was not judged")
    assert "winonly 1.0" in outcomes(
        report("-r", name, "--gpu=5090", "--platform=win_amd64", exit_code=1)
    )


@pytest.mark.parametrize("static_metadata", [True, False])
def test_a_dependency_on_a_source_folder_is_never_built(stack, cli, make_wheel, static_metadata):
    Path("tool").mkdir()
    Path("tool/setup.py").write_text(f"open({str(Path('built').absolute())!r}, 'w')")
    if static_metadata:
        Path("tool/pyproject.toml").write_text('[project]\nname = "tool"\nversion = "1"')
    needs = [f"tool @ {Path('tool').absolute().as_uri()}"]
    result = cli(make_wheel(NEW, tag="py3-none-any", requires=needs), "--with-deps", "--gpu=5090")
    assert not Path("built").exists()
    assert (result.exit_code, "tool was not judged" in result.stdout) == (0, True), result.output


def test_a_lock_names_what_was_left_out(stack, report, cli):
    url = f"{stack.root}/files/winonly-1.0-py3-none-any.whl"
    digest = hashlib.sha256(stack.files["winonly-1.0-py3-none-any.whl"]).hexdigest()
    Path("pylock.toml").write_text(
        'lock-version = "1.0"\ncreated-by = "test"\nextras = ["gpu"]\n'
        'dependency-groups = ["bench"]\n[[packages]]\nname = "winonly"\nversion = "1.0"\n'
        "marker = \"'gpu' in extras or 'bench' in dependency_groups\"\n"
        f'wheels = [{{ url = "{url}", hashes = {{ sha256 = "{digest}" }} }}]\n'
    )
    Path("uv.lock").write_text(
        'version = 1\n[[package]]\nname = "app"\nsource = { virtual = "." }\n'
        'optional-dependencies = { gpu = [{ name = "winonly" }] }\n'
        'dev-dependencies = { bench = [{ name = "winonly" }] }\n'
        f'[[package]]\nname = "winonly"\nversion = "1.0"\nsource = {{ registry = "{stack.url}" }}\n'
        f'wheels = [{{ url = "{url}" }}]\n'
    )
    for lock in ("pylock.toml", "uv.lock"):
        assert "--extra gpu, --group bench" in cli("-r", lock).stderr
        for flag, other in (("--extra=GPU", "--group bench"), ("--group=bench", "--extra gpu")):
            document = report("-r", lock, flag, "--gpu=5090", exit_code=1)
            assert document["findings"][0]["message"].endswith(f"left out: {other}.")
        assert "did you mean gpu" in cli("-r", lock, "--extra=gpus").stderr
