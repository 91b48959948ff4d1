"""Everything that the command does, through the public names alone."""

import json
import operator
from pathlib import Path

import pytest

import kernelscan
from kernelscan import Ignore, Outcome, Policy
from tests import builders as b

NEW, OLD = {"x.so": b.library("sm_80 sm_120")}, {"x.so": b.library("sm_70 sm_80")}
SLOW = {"slow/x.so": b.library(b.fatbin("sm_80 compute_80", ballast=1_000_000))}


def test_an_environment():
    b.install("site-packages", "fine", {"fine/x.so": NEW["x.so"]})
    b.install("site-packages", "old", OLD)
    installation = kernelscan.scan_environment(Path("site-packages"))
    assert [package.name for package in installation.packages] == ["fine", "old"]
    assert installation.packages[0].check("RTX 5090").outcome == "native"
    verdict = installation.check("RTX 5090", driver="580.65.06")
    assert (verdict.outcome, verdict.at_fault, bool(verdict)) == ("fails", ("old 1.0",), False)
    kernelscan.assert_supports(installation, ["A100"])
    with pytest.raises(AssertionError, match=r"old 1.0 on RTX 5090 \(12.0\)"):
        kernelscan.assert_supports(installation, ["A100", "RTX 5090"])


def test_an_environment_that_cannot_be_read_gives_no_installation():
    b.install("site-packages", "cut", {"x.so": NEW["x.so"][:500]})
    with pytest.raises(kernelscan.ReadError, match=r"x\.so"):
        kernelscan.scan_environment("site-packages")


def test_requirements_and_a_lock_file(index):
    index.publish("app", "1.0", {}, requires=["slow"])
    url = index.publish("slow", "1.0", SLOW)
    Path("requirements.txt").write_text("app\n")
    Path("uv.lock").write_text(
        'version = 1\n[[package]]\nname = "app"\nsource = { virtual = "." }\n'
        'dependencies = [{ name = "slow" }]\n[[package]]\nname = "slow"\nversion = "1.0"\n'
        f'source = {{ registry = "{index.url}" }}\nwheels = [{{ url = "{url}" }}]\n'
    )
    for wanted in ("app", ["app==1.0"], "requirements.txt", Path("uv.lock")):
        verdict = kernelscan.resolve(wanted).check((12, 0))
        assert (verdict.outcome, verdict.stall_seconds[1]) == ("jit", 8)


def test_fetch_and_find(index):
    index.publish("demo", "1.0", NEW, "cp310-cp310-win_amd64")
    url = index.publish("demo", "2.0", OLD, "cp310-cp310-win_amd64")
    windows = {"platform": "win_amd64", "python_version": "3.10"}
    assert kernelscan.fetch("demo", **windows).version == kernelscan.fetch(url).version == "2.0"
    found = kernelscan.find("demo", ["RTX 5090"], **windows)
    assert (found.version, found.check("RTX 5090").outcome) == ("1.0", "native")
    assert kernelscan.find("demo", "H100", **windows) is None
    assert kernelscan.find("demo", (12, 0), limit=1, **windows) is None
    with pytest.raises(kernelscan.ReadError, match="not found"):
        kernelscan.fetch("other")


def test_scan_stays_local(index):
    index.publish("demo", "1.0", NEW)
    for call in (kernelscan.scan, lambda name: kernelscan.diff(name, name)):
        with pytest.raises(kernelscan.ReadError):
            call("demo==1.0")
    assert index.requests == []


def test_a_diff_renders_as_the_command_prints(cli):
    old, new = b.sample("ptx_jit"), b.sample("no_kernel_image")
    assert not kernelscan.diff(kernelscan.scan(old), new)
    report = kernelscan.diff(old, new)
    assert (report.passed, {f.rule for f in report.failures}) == (False, {"regression"})
    for name in ("text", "json", "markdown", "sarif", "junit", "github"):
        assert report.render(name) == cli("diff", old, new, "--format", name).stdout
    assert kernelscan.diff(old, new, gpus="H100")
    Path("old.json").write_text(Policy(gpus="T4").check(old).render("json"))
    assert not kernelscan.diff("old.json", new)
    with pytest.raises(kernelscan.UsageError, match="did you mean json"):
        report.render("jsno")


def test_outcomes_order_by_severity():
    names = ["native", "recompile", "jit", "partial", "fails", "no-cuda-code"]
    assert sorted(map(Outcome, sorted(names))) == names
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):
        for i, left in enumerate(names):
            for j, right in enumerate(names):
                pairs = (Outcome(left), right), (left, Outcome(right))
                assert [compare(*pair) for pair in pairs] == [compare(i, j)] * 2
    with pytest.raises(kernelscan.UsageError, match="jit"):
        assert Outcome.FAILS <= "jti"


def test_a_gpu_may_be_a_tuple():
    package = kernelscan.scan(b.wheel(NEW))
    assert package.check((12, 0)) == package.check("12.0")
    for gpus, expected in (((8, 6), [86]), ([(8, 6), "T4"], [86, 75]), ((80, 86), [80, 86])):
        assert [v.gpu.arch for v in Policy(gpus=gpus).check(package).verdicts] == expected
    kernelscan.assert_supports(package, (name for name in ["A100"]))


@pytest.mark.parametrize(
    "call",
    [
        lambda package: kernelscan.scan(None),
        lambda package: kernelscan.scan(["a.whl"]),
        lambda package: package.check(None),
        lambda package: package.check("T4", driver=["580"]),
        lambda package: kernelscan.assert_supports(["T4"], "T4"),
        lambda package: kernelscan.assert_supports(package, "T4", max_stall="10"),
        lambda package: kernelscan.scan_environment(3),
        lambda package: kernelscan.fetch("demo", python_version=3.10),
        lambda package: kernelscan.resolve([package]),
        lambda package: kernelscan.Installation(["a.whl"]),
        lambda package: Policy(require=8.0),
        lambda package: Policy(gpus="T4", ignore=["ptx-jit"]),
    ],
)
def test_a_wrong_type_is_a_clear_error(call):
    with pytest.raises(kernelscan.UsageError, match=r"must be .*, not \w+") as error:
        call(kernelscan.scan(b.wheel(NEW)))
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize(("driver", "passes"), [("570", False), (580, True)])
def test_a_driver_alone_gates(cli, driver, passes):
    package = kernelscan.scan(b.sample("runs_everywhere"))
    for subject in (package, kernelscan.Installation([package])):
        assert Policy(driver=driver).check(subject).passed == passes
    assert cli(package.source, "--driver", driver).exit_code == int(not passes)


STACK = {
    "core": ({"core/libcore.so": b.elf({}, needed=["libcudart.so.13"])}, []),
    "ext": ({"ext/x.so": b.library("sm_80 sm_120", needed=["libcore.so"])}, ["core"]),
    "torch": ({"torch/libtorch_cpu.so": b.elf({})}, []),
    "torchvision": ({"torchvision/x.dll": b.dll("sm_80 compute_80")}, ["torch==1.0"]),
    "outer": ({"outer/inner.whl": b.wheel(OLD, "inner")}, []),
}


def test_the_same_wheels_give_the_same_findings_as_files_installed_and_resolved(index):
    files = []
    for name, (contents, requires) in STACK.items():
        index.publish(name, "1.0", contents, requires=requires)
        b.install("site-packages", name, contents, requires=requires)
        files.append(kernelscan.scan(b.wheel(contents, name, requires=requires)))
    installations = [
        kernelscan.Installation(files),
        kernelscan.scan_environment("site-packages"),
        kernelscan.resolve(list(STACK)),
        kernelscan.resolve(list(STACK)),  # From the cache.
    ]
    reports = [Policy(gpus="RTX 5090").check(each) for each in installations]
    first, *others = [sorted(map(str, report.findings)) for report in reports]
    assert others == [first] * 3
    rules = {(finding.rule, finding.library) for finding in reports[0].findings}
    assert {
        ("mixed-cuda-majors", "ext/x.so"),
        ("cpu-only-build", None),
        ("no-kernel-image", "outer/inner.whl/x.so"),
    } <= rules


@pytest.mark.parametrize("rule", ["ptx-jit", "stall-too-long"])
def test_an_ignore_works_for_every_kind_of_input(index, report, rule):
    index.publish("slow", "1.0", SLOW)
    b.install("site-packages", "slow", SLOW)
    Path("r.txt").write_text("slow")
    Path("gate.toml").write_text(f'[[tool.kernelscan.ignore]]\nrule = "{rule}"\nreason = "warm"')
    for arguments in ("slow", "slow --with-deps", "-r r.txt", "env site-packages"):
        flags = [*arguments.split(), "--gpu=5090", "--max-stall=1"]
        report(*flags, exit_code=1)
        assert "unused-setting" not in json.dumps(report(*flags, "--config=gate.toml"))
    policy = Policy(gpus="5090", max_stall=1, ignore=[Ignore(rule, "warm")])
    assert policy.check(kernelscan.resolve("slow"))
