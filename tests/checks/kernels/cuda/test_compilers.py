"""Packages that ship ptxas or NVRTC, or call one."""

import pytest

from tests import builders as b
from tests.checks.models import GENERAL
from tests.checks.wheels import scan, summary


@pytest.mark.parametrize(
    ("compilers", "gpu", "driver", "expected"),
    [
        (["12.8"], "B300", None, ("fails", [("compiler-too-old", "error", "bin/ptxas-12.8")])),
        (["12.8"], "H100", None, ("native", [])),
        (["12.8", "12.9"], "B300", None, ("native", [])),
        (["13.0"], "V100", None, ("fails", [("compiler-too-new", "error", "bin/ptxas-13.0")])),
        (["13.0"], "H100", "570", ("fails", [("driver-too-old", "error", "bin/ptxas-13.0")])),
        (
            ["12.9", "13.4"],
            "H100",
            "570",
            ("native", [("driver-too-old", "warning", "bin/ptxas-13.4")]),
        ),
    ],
)
def test_bundled_ptxas(compilers, gpu, driver, expected):
    package = scan({f"bin/ptxas-{version}": b.ptxas(version) for version in compilers})
    assert summary(package.check(gpu, driver)) == expected


def test_compilers_are_recognised_under_any_name():
    package = scan({"assembler": b.ptxas("12.4"), "libjit.so": b.nvrtc("11.8")})
    assert [(c.tool, c.version) for c in package.compilers] == [
        ("ptxas", (12, 4)),
        ("nvrtc", (11, 8)),
    ]


@pytest.mark.parametrize(
    ("gpu", "outcome", "severity"),
    [("RTX 4090", "native", "warning"), ("H100", "partial", "error")],
)
def test_an_nvrtc_that_lacks_the_gpu(gpu, outcome, severity):
    package = scan({"libnvrtc.so.11": b.nvrtc("11.7"), "x.so": b.library("sm_80 sm_90")})
    expected = outcome, [("compiler-too-old", severity, "libnvrtc.so.11")]
    assert summary(package.check(gpu)) == expected
    assert package.check(gpu, strict=True).outcome == "partial"


def test_an_nvrtc_newer_than_the_driver_is_a_note():
    verdict = scan({"libnvrtc.so.12": b.nvrtc("12.8")}).check("H100", "550")
    assert summary(verdict) == ("native", [("ptx-too-new", "note", "libnvrtc.so.12")])


def test_an_nvrtc_that_is_not_shipped_is_not_judged():
    files = {"x.so": b.elf({".nv_fatbin": b.fatbin(GENERAL), ".rodata": b"nvrtcCompileProgram\0"})}
    assert summary(scan(files).check("H100")) == ("native", [("not-judged", "note", "x.so")])
    assert summary(scan(files | {"libnvrtc.so": b.nvrtc("12.4")}).check("H100")) == ("native", [])


def test_a_working_compiler_does_not_save_the_kernels_beside_it():
    library = b.library(b.fatbin("sm_70 sm_80", ballast=50_000))
    assert scan({"ptxas": b.ptxas("12.8"), "x.so": library}).check("H100").outcome == "fails"


def test_an_nvrtc_inside_a_library_with_kernels_only_warns():
    files = {"libjit.so": b.nvrtc("12.4"), "x.so": b.library("sm_90 sm_120")}
    expected = "native", [("compiler-too-old", "warning", "libjit.so")]
    assert summary(scan(files).check("RTX 5090")) == expected
