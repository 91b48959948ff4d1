"""Which NVIDIA modules are for GPUs in general, and which for particular ones."""

import pytest

from kernelscan.checks.kernels.cuda import module_kinds as kinds
from kernelscan.model.inventory import ImageBytes, ModuleGroup
from tests.checks.models import GENERAL, data, embedded, image, library, module


@pytest.mark.parametrize(
    ("targets", "generations", "is_specific", "is_specialised", "is_general"),
    [
        ("sm_80 sm_86 sm_89", 1, False, True, False),
        ("sm_89 sm_90", 2, False, False, True),
        ("sm_80 compute_90", 2, False, False, True),
        ("sm_80 lto_90", 1, False, True, False),
        ("sm_101 sm_110", 1, False, True, False),
        ("sm_90a sm_100f", 2, True, True, False),
        ("sm_90a lto_90", 1, True, True, False),
        ("sm_90a sm_100", 2, False, False, True),
        ("sm_90a compute_90", 1, False, True, False),
        ("lto_90", 0, False, False, False),
    ],
)
def test_the_kind_of_a_list_of_targets(
    targets, generations, is_specific, is_specialised, is_general
):
    group = module(targets)
    assert kinds.generations(group) == generations
    assert kinds.is_architecture_specific(group) == is_specific
    assert kinds.is_specialised(group) == is_specialised
    assert kinds.is_general(group) == is_general


@pytest.mark.parametrize(("empty", "is_specific"), [("compute_75", True), ("sm_75", False)])
def test_placeholder_ptx_shows_that_the_targets_were_chosen(empty, is_specific):
    group = module([image("sm_90"), image(empty, empty=True)])
    assert kinds.is_architecture_specific(group) == is_specific


@pytest.mark.parametrize(
    ("kernels", "expected"),
    [
        (["gemm_sm90a", "Volta_conv"], True),
        (["gemm_sm90", "conv"], False),
        (["adam", "chasm90"], False),
        (["_ZN3cub11EmptyKernelIvEEvv"], False),
        ([], False),
    ],
)
def test_kernels_that_name_an_architecture(kernels, expected):
    assert kinds.kernels_name_an_architecture(module("sm_90", *kernels)) == expected


@pytest.mark.parametrize(
    ("counts", "is_tuned"),
    [
        ({"sm_80": 7, "sm_90a": 1}, True),
        ({"sm_80": 6, "sm_90a": 1, GENERAL: 9}, False),
        ({"sm_80": 99, GENERAL: 9}, False),
        ({"sm_90": 7, "sm_90a": 7}, False),
    ],
)
def test_a_tuned_library_has_eight_specialised_modules_in_two_lists(counts, is_tuned):
    groups = (module(targets, count=count) for targets, count in counts.items())
    assert kinds.is_tuned(groups) == is_tuned


@pytest.mark.parametrize(
    ("targets", "usual", "arch", "expected"),
    [
        ("sm_75 sm_80", GENERAL, 90, True),
        ("sm_70 sm_86", GENERAL, 90, True),
        ("sm_75 sm_90", GENERAL, 80, True),
        # Exactly half of the usual generations, and one more.
        ("sm_75 sm_80", f"{GENERAL} sm_100", 90, False),
        ("sm_75 sm_80 sm_120", f"{GENERAL} sm_100 sm_120", 90, True),
        # It lacks an older generation too.
        ("sm_80 sm_100 sm_120", f"{GENERAL} sm_100", 90, False),
        ("sm_80 sm_90", GENERAL, 75, False),
        ("sm_90a sm_100", "sm_90 sm_100", 90, True),
        ("sm_90a sm_100a", "sm_90 sm_100 sm_120", 120, False),
        ("sm_80", "sm_86", 90, False),
    ],
)
def test_a_module_that_lacks_only_this_gpu_seems_forgotten(targets, usual, arch, expected):
    group = module(targets, count=1)
    peers = [group, module("sm_50", count=99), module(usual, count=2)]
    assert kinds.seems_forgotten(group, peers, arch) == expected


@pytest.mark.parametrize(("count", "expected"), [(1, True), (3, False)])
def test_the_usual_list_is_the_commonest_of_the_widest(count, expected):
    group = module("sm_75 sm_80")
    peers = [group, module(GENERAL, count=2), module("sm_60 sm_80 sm_90", count=count)]
    assert kinds.seems_forgotten(group, peers, 90) == expected


@pytest.mark.parametrize(
    ("modules", "arch", "is_optional"),
    [
        (["sm_80 sm_86"], None, True),
        (["sm_80 sm_89"], None, False),
        (["sm_100 sm_120"], None, False),
        (["sm_80", "sm_90"], None, True),
        (["sm_80", GENERAL], None, False),
        (["sm_90a compute_90a sm_100f"], None, True),
        (["sm_90 compute_90a"], None, True),
        (["sm_90a compute_90"], None, False),
        (["sm_130"], None, True),
        (["sm_130 sm_131"], None, False),
        (["sm_80", "lto_80"], None, True),
        (["sm_80", "tile_80"], None, False),
        (["sm_80", embedded("compute_75")], None, True),
        ([embedded("compute_75")], None, False),
        (["sm_75 sm_80", "sm_75"], 75, True),
        (["sm_75 sm_80"], 86, False),
        (["compute_75"], 75, False),
    ],
)
def test_a_library_that_is_wholly_for_particular_gpus(modules, arch, is_optional):
    assert kinds.is_optional(library("k.so", *modules), arch) == is_optional


@pytest.mark.parametrize(("arch", "size"), [(75, 0), (86, 10), (90, 20), (100, 30)])
def test_the_usable_bytes_are_those_of_the_largest_image_that_fits(arch, size):
    images = tuple(map(image, ["sm_80", "compute_90", "sm_100"]))
    group = ModuleGroup(images, tuple(ImageBytes(n, 1, 1) for n in (10, 20, 30)))
    assert kinds.usable_bytes(group, arch) == size


@pytest.mark.parametrize(
    ("path", "group", "is_ptx_as_data", "is_bare_image"),
    [
        ("k.so", data("compute_75"), True, False),
        ("k.so", data("compute_75 sm_75"), False, False),
        ("k.so", module("compute_75"), False, False),
        ("k.so", embedded("compute_75"), False, True),
        ("k.ptx", data("compute_75"), False, True),
        ("k.fatbin", data("sm_75 sm_80"), False, False),
    ],
)
def test_where_a_module_lies(path, group, is_ptx_as_data, is_bare_image):
    file = library(path, group)
    assert kinds.is_ptx_as_data(group, file) == is_ptx_as_data
    assert kinds.is_bare_image(group, file) == is_bare_image


def test_a_set_of_cubins_is_for_two_architectures_or_more():
    cubins = [embedded("sm_80"), embedded("sm_90")]
    others = "sm_75", embedded("compute_70")
    assert kinds.cubin_set(library("k.so", *cubins, *others)) == cubins
    assert kinds.cubin_set(library("k.so", embedded("sm_90a"), cubins[1], *others)) == []
