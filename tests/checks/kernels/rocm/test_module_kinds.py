"""Which AMD modules are meant for particular GPUs."""

import pytest

from kernelscan.checks.kernels.rocm import module_kinds as kinds
from tests.checks.models import data, library, module

CK, CK_TILE = "_ZN2ck4gemmEv", "_ZN7ck_tile4fmhaEv"


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (data("gfx942"), True),
        (data("gfx90a:xnack+ gfx90a:xnack-"), True),
        (data("gfx942 gfx950"), False),
        (module("gfx942"), False),
    ],
)
def test_code_that_a_library_loads_by_name(group, expected):
    assert kinds.is_loaded_by_name(group) == kinds.is_specialised(group) == expected


@pytest.mark.parametrize(
    ("targets", "kernels", "expected"),
    [
        ("gfx942 gfx950", [CK], True),
        ("gfx90a", [CK, CK_TILE, "conv_gfx942", "add", "scale"], True),
        ("gfx942", [CK, CK_TILE, "add", "scale"], False),
        ("gfx942", [CK, "add", "scale"], False),
        ("gfx942", ["_ZN4pack4gemmEv"], False),
        ("gfx942", [], False),
        ("gfx942 gfx1100", [CK], False),
        ("gfx1100", [CK], False),
    ],
)
def test_a_module_is_for_instinct_if_over_half_of_its_kernels_are(targets, kernels, expected):
    group = module(targets, *kernels)
    assert kinds.is_for_instinct(group) == kinds.is_specialised(group) == expected


def test_a_library_is_optional_if_all_of_it_is_loaded_by_name():
    assert kinds.is_optional(library("k.so", data("gfx942"), data("gfx950")))
    assert not kinds.is_optional(library("k.so", data("gfx942"), "gfx950"))
