"""A program written against the Python API that version 0.2.0 documented. Only add to it."""

import io
import os
from pathlib import Path

import pytest

import kernelscan
from tests import builders as b
from tests import released
from tests.stacks import Stack

NAMES = """Finding Ignore Installation InstallationVerdict KernelscanError Outcome Package Policy
ReadError Report Suggestion UsageError Verdict __version__ assert_supports diff fetch find resolve
scan scan_all scan_environment scan_image"""
READING = {"all_kernels": True, "workload": None}
GATE = {"driver": "580", "fail_on": "jit", "max_stall": 60, "strict": False}


@pytest.fixture(autouse=True)
def inputs(isolated, monkeypatch):
    released.lay_out("0.2.0")
    Path("indexes.csv").write_text("projects,cuda,url\n")
    monkeypatch.setenv("KERNELSCAN_CUDA_INDEXES", os.path.abspath("indexes.csv"))


@pytest.fixture
def remote(index):
    Stack().publish(index)
    return {
        "platform": "linux_x86_64",
        "python_version": "3.12",
        "index_url": index.url,
        "extra_index_urls": [],
        "cache": False,
    }


def test_the_public_names():
    assert set(NAMES.split()) <= set(kernelscan.__all__)
    assert all(getattr(kernelscan, name) for name in NAMES.split())


def test_a_package():
    data = Path("traced.whl").read_bytes()
    for source in ("traced.whl", Path("traced.whl"), data, io.BytesIO(data)):
        assert isinstance(kernelscan.scan(source=source, **READING), kernelscan.Package)
    package = kernelscan.scan("traced.whl", workload="trace.json")
    assert (package.name, package.version, package.source) == ("traced", "1.0", "traced.whl")
    assert (package.has_cuda_code, package.has_rocm_code) == (True, False)
    assert kernelscan.scan(b.sample("windows")).tag == "py3-none-win_amd64"
    library = package.libraries[0]
    assert (library.path, library.kind, library.modules) == ("traced/core.so", "binary", 1)
    assert library.targets == {"sm_75": 1, "sm_90": 1, "sm_100": 1}
    assert (library.relocatable_targets, library.embedded_targets) == ({}, {})
    assert library.workload_modules == 1
    assert kernelscan.scan("amd.whl").rocm_libraries[0].targets == {"gfx942": 1, "gfx1100": 1}
    (compiler,) = kernelscan.scan(b.wheel({"ptxas": b.ptxas("12.8")})).compilers
    assert (compiler.path, compiler.tool, compiler.version) == ("ptxas", "ptxas", (12, 8))


def test_several_packages():
    both = b.zipped({name: Path(name).read_bytes() for name in ("amd.whl", "traced.whl")})
    packages = kernelscan.scan_all(source=both, **READING)
    assert [package.name for package in packages] == ["amd", "traced"]
    installation = kernelscan.Installation(packages=packages, name="both")
    assert (installation.name, len(installation.packages)) == ("both", 2)


def test_a_verdict():
    verdict = kernelscan.scan("ptx_jit.whl").check(gpu=(12, 0), driver="580", strict=False)
    assert isinstance(verdict, kernelscan.Verdict)
    assert (bool(verdict), verdict.outcome, "jit" in str(verdict).lower()) == (True, "jit", True)
    gpu = verdict.gpu
    assert (gpu.name, gpu.compute_capability, str(gpu.target)) == ("sm_120", "12.0", "sm_120")
    assert (verdict.driver, verdict.minimum_rocm, tuple(verdict.nodes)) == ("580", None, ())
    assert verdict.minimum_driver
    modules = verdict.modules
    assert (modules.native, modules.recompile, modules.jit > 0, modules.fails) == (0, 0, True, 0)
    for low, high in (
        verdict.stall_seconds,
        verdict.typical_stall_seconds,
        verdict.largest_module_seconds,
    ):
        assert 0 < low <= high
    assert verdict.cache_bytes > 0
    assert str(kernelscan.scan("amd.whl").check("MI300X").gpu.target) == "gfx942"


def test_outcomes():
    names = ["native", "recompile", "jit", "partial", "fails", "no-cuda-code"]
    assert sorted(kernelscan.Outcome) == names
    assert kernelscan.Outcome("native") < "jit" < kernelscan.Outcome("fails")


def test_a_finding():
    verdict = kernelscan.scan("cuda13.whl", all_kernels=True).check("T4")
    (finding,) = [finding for finding in verdict.findings if finding.rule == "no-kernel-image"]
    assert isinstance(finding, kernelscan.Finding)
    assert (finding.severity, finding.library, finding.modules) == ("error", "cuda13/x.so", 1)
    assert (list(finding.kernels), finding.inferred) == (["kernel"], False)
    assert "no kernel image" in finding.error
    assert finding.message in str(finding)
    assert finding.advice


def test_an_environment_and_an_image():
    installation = kernelscan.scan_environment(path="site-packages", name=None, **READING)
    verdict = installation.check(gpu="5090", driver=None, strict=False)
    assert isinstance(verdict, kernelscan.InstallationVerdict)
    assert (bool(verdict), verdict.at_fault[0], verdict.is_refused) == (False, "app 1.0", False)
    assert kernelscan.diff(installation, installation).passed
    image = kernelscan.scan_image(image="image", platform="linux/amd64", cache=False, **READING)
    assert [image.check("H100", driver).is_refused for driver in ("535", "580")] == [True, False]


def test_an_index(remote):
    assert kernelscan.fetch(requirement="torch<2.7", **remote, **READING).version == "2.6.0"
    found = kernelscan.find(
        requirement="torch", gpus="5090", with_deps=True, limit=3, **remote, **GATE
    )
    assert found.version == "2.9.0"
    assert kernelscan.find("torch<2.7", ["5090"], **remote) is None


def test_a_suggestion(remote):
    installation = kernelscan.resolve(
        requirements=["torch==2.7.0"], extras=(), groups=(), **remote, **READING
    )
    suggestion = installation.suggest(gpus=["5090"], driver="576.02", fail_on="jit", max_stall=None)
    assert isinstance(suggestion, kernelscan.Suggestion)
    assert (bool(suggestion), suggestion.checked) == (True, True)
    assert list(suggestion.requirements) == ["torch==2.8.0"]
    assert "torch==2.8.0" in suggestion.command
    assert isinstance(suggestion.message, str)


def test_a_diff():
    options = {"gpus": (), "driver": None, "strict": False, "fleet": None}
    report = kernelscan.diff(old="rocm.json", new=kernelscan.scan("amd_next.whl"), **options)
    assert isinstance(report, kernelscan.Report)
    assert (bool(report), report.passed, report.failures[0].rule) == (False, False, "regression")
    agreed = kernelscan.Ignore(rule="regression", reason="agreed", library=None)
    assert kernelscan.diff("amd.whl", "amd_next.whl", ignore=[agreed])


def test_a_policy():
    policy = kernelscan.Policy(
        gpus=["B300"],
        require="7.5;9.0;10.0",
        exact=True,
        forbid_ptx=True,
        baseline="traced.whl",
        ignore=[kernelscan.Ignore("missing-target", "not used", library="x.so")],
        fleet="nodes.csv",
        compat="cuda13.0",
        workload="trace.json",
        **GATE,
    )
    report = policy.check(package="traced.whl")
    assert (report.passed, list(report.failures)) == (True, [])
    assert all(isinstance(finding, kernelscan.Finding) for finding in report.findings)
    assert [tuple(verdict.nodes) for verdict in report.verdicts][-1] == ("gpu04",)
    assert "traced" in str(report)
    for name in ("text", "json", "github", "markdown", "sarif", "junit", "html"):
        assert isinstance(report.render(format=name, verbose=True), str)
    policy.enforce(package="traced.whl")
    with pytest.raises(AssertionError):
        kernelscan.Policy(gpus="T4").enforce("cuda13.whl")


def test_assert_supports():
    kernelscan.assert_supports(package="traced.whl", gpus=["T4"], workload="trace.json", **GATE)
    with pytest.raises(AssertionError, match="T4"):
        kernelscan.assert_supports("cuda13.whl", "T4")


def test_errors():
    with pytest.raises(kernelscan.ReadError) as raised:
        kernelscan.scan(b.wheel({"x.so": b.library("sm_80")[:200]}))
    assert (raised.value.member, bool(raised.value.cause)) == ("x.so", True)
    assert raised.value.source in str(raised.value)
    with pytest.raises(kernelscan.UsageError) as raised:
        kernelscan.scan(42)
    assert isinstance(raised.value, TypeError)
    assert issubclass(kernelscan.ReadError, kernelscan.KernelscanError)
    assert issubclass(kernelscan.UsageError, kernelscan.KernelscanError)
