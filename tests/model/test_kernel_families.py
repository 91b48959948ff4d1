"""The part of a kernel's name that all instances of its template share."""

import pytest

from kernelscan.model.kernel_families import families_of, without_architectures


@pytest.mark.parametrize(
    ("mangled", "family"),
    [
        ("plain_c_name", "plain_c_name"),
        ("_Z5scaleIfEv5Shape", "scale"),
        ("_ZN2at6native6reduceILi4EfEEvT0_", "at::native::reduce"),
        ("_ZN12_GLOBAL__N_15scaleEPf", "scale"),
        ("_ZN7cutlass6KernelINS_4gemm7EllGemmIfEEEEv", "cutlass::Kernel::gemm::EllGemm"),
    ],
)
def test_a_family_has_no_arguments_but_a_launchers_first(mangled, family):
    assert families_of([mangled]) == {family}


def test_what_the_compiler_adds_to_every_module_is_no_family():
    assert not families_of(["_ZN3cub11EmptyKernelIvEEvv", "__cuda_sm20_div_s64"])


def test_families_can_be_compared_without_their_architectures():
    families = frozenset(["gemm_sm70", "gemm_sm_90a", "gemm_Ampere", "adam", "sm80"])
    assert without_architectures(families) == {"gemm_", "adam", "sm80"}
