"""An installation's own JSON report as its baseline."""

import json
import shutil
from pathlib import Path

import pytest

import kernelscan
from tests import builders as b
from tests import images, released
from tests.checks.loader import stacks as s
from tests.stacks import Stack


@pytest.fixture(autouse=True)
def venv():
    b.write("venv/pyvenv.cfg", "")


@pytest.fixture
def save(cli):
    def run(*arguments, path="old.json"):
        assert cli(*arguments, "--format=json", "-o", path).exit_code in (0, 1)
        return path

    return run


def reinstall(version):
    shutil.rmtree(s.SITE, ignore_errors=True)
    Stack().install(s.SITE, version)


def regressions(document):
    return [each["message"] for each in document["findings"] if each["rule"] == "regression"]


def test_an_unchanged_environment_passes(save, report):
    reinstall("2.8.0")
    save("env", "venv")
    assert regressions(report("env", "venv", "--baseline", "old.json")) == []


def test_a_lost_gpu_fails_as_it_does_against_the_environment_itself(save, report):
    reinstall("2.8.0")
    save("env", "venv", "--gpu=H100")
    shutil.copytree("venv", "before")
    reinstall("2.6.0")
    live = regressions(report("diff", "before", "venv", exit_code=1))
    expected = [message.replace("in before", "in venv") for message in live]
    assert any(message.startswith("RTX 5090") for message in expected)
    assert regressions(report("env", "venv", "--baseline=old.json", exit_code=1)) == expected
    assert regressions(report("diff", "old.json", "venv", exit_code=1)) == expected
    save("env", "venv", path="new.json")
    assert regressions(report("diff", "old.json", "new.json", exit_code=1)) == expected


def test_a_package_that_no_longer_loads_is_a_regression_once(save, report):
    s.install_torch()
    save("env", "venv")
    s.install("novel", s.extension(s.NEW_SYMBOL, "novel"))
    save("env", "venv", path="new.json")
    for new in ("venv", "new.json"):
        (message,) = regressions(report("diff", "old.json", new, "--gpu=H100", exit_code=1))
        assert "now fails (novel 1.0)" in message
    assert regressions(report("diff", "new.json", "venv", "--gpu=H100")) == []


def test_a_fault_of_the_saving_machine_does_not_hide_a_regression_elsewhere(save, report, machine):
    machine(("NVIDIA H100", (9, 0)))
    s.install("demo", {"demo/_C.so": s.with_kernels(needed=["libcudnn.so.77"])})
    saved = json.loads(Path(save("env", "venv")).read_text())
    assert [each["is_of_host"] for each in saved["installation"]["loading_faults"]] == [True]
    report("diff", "old.json", "venv", "--gpu=local")
    s.install("demo", {"demo/_C.so": s.with_kernels(targets="sm_80")})
    report("diff", "old.json", "venv", "--gpu=H100", exit_code=1)


def test_an_image_keeps_its_requirement_and_no_other_variable(save, report):
    files = images.installed("demo", {"demo/_C.so": b.library("sm_90")})
    variables = ["NVIDIA_REQUIRE_CUDA=cuda>=13.0", "API_TOKEN=hunter2"]
    images.save(images.layout(files, variables=variables))
    assert "hunter2" not in Path(save("image")).read_text()
    assert regressions(report("diff", "old.json", "image", "--gpu=H100@550")) == []


def test_a_report_of_an_earlier_release_is_a_baseline(report):
    shutil.copy(released.DATA / "0.2.0" / "env.json", "old.json")
    b.install(s.SITE, "demo", {"demo/_C.so": b.library("sm_60")})
    assert regressions(report("diff", "old.json", "venv", exit_code=1))


def test_in_python(save):
    reinstall("2.8.0")
    save("env", "venv")
    same = kernelscan.scan_environment("venv")
    reinstall("2.6.0")
    worse = kernelscan.scan_environment("venv")
    assert [bool(kernelscan.diff("old.json", new)) for new in (same, worse)] == [True, False]
    for baseline in (Path("old.json"), same):
        policy = kernelscan.Policy(baseline=baseline)
        assert [bool(policy.check(new)) for new in (same, worse)] == [True, False]


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [
        ("wheel.json", "this is the report of a wheel"),
        ("demo.whl", "its saved JSON report, or an environment, an image or a lock file"),
        ("gone.json", "gone.json does not exist"),
        ("damaged.json", "not a kernelscan report"),
    ],
)
def test_a_wrong_baseline_gets_its_cause(cli, save, baseline, cause):
    reinstall("2.8.0")
    shutil.copy(b.sample("ptx_jit"), "demo.whl")
    save("demo.whl", path="wheel.json")
    document = json.loads(Path(save("env", "venv")).read_text())
    document["installation"]["loading_faults"] = [{"package": 3}]
    b.write("damaged.json", json.dumps(document))
    result = cli("env", "venv", "--baseline", baseline)
    assert result.exit_code == 2
    assert cause in result.stderr
