"""How a finding names its kernels and its library."""

import pytest

import kernelscan
from tests import builders as b
from tests.checks.models import GENERAL
from tests.checks.wheels import scan


def test_a_gap_names_its_kernels_the_error_and_both_fixes():
    names = [f"_ZN2at6native7kernel{number}Ev" for number in range(10)]
    files = {"x.so": b.library("sm_90 sm_120", b.fatbin(GENERAL, kernels=names))}
    (finding,) = scan(files).check("RTX 5070 Ti").findings
    assert finding.kernels == tuple(f"at::native::kernel{number}" for number in range(3))
    assert finding.error == "no kernel image is available for execution on the device"
    for part in ("If you install it", '"12.0" to TORCH_CUDA_ARCH_LIST', '"120-real"', "CUDA 12.8"):
        assert part in finding.advice
    assert len(scan(files, all_kernels=True).check("12.0").findings[0].kernels) == 10


def test_a_name_that_explodes_when_demangled_is_shortened_instead():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z4bomb1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
    (finding,) = kernelscan.scan(b.fatbin("sm_80", kernels=[name])).check("T4").findings
    assert finding.kernels == ("bomb",)


def test_loose_files_are_named_by_their_common_folder():
    package = scan({"k/a/1.cubin": b.cubin(80), "k/b/2.cubin": b.cubin(90)})
    assert package.check("T4").findings[0].library == "k/*"


@pytest.mark.parametrize(
    ("mangled", "shown"),
    [("_ZN12_GLOBAL__N_15scaleEPf", "scale"), ("_ZN2at6reduceEPFviEi", "at::reduce")],
)
def test_kernel_names_lose_their_parameters(mangled, shown):
    (finding,) = kernelscan.scan(b.fatbin("sm_80", kernels=[mangled])).check("T4").findings
    assert finding.kernels == (shown,)
