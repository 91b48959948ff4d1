"""Alternative builds, extensions for other Pythons, and loose files as a set."""

import pytest

from kernelscan.checks.kernels import variants
from kernelscan.model.inventory import ImageBytes
from tests import builders as b
from tests.checks.models import GENERAL, embedded, library, module, package
from tests.checks.wheels import scan, summary


def grouped(*libraries, python=None, tag=None):
    builds = variants.group_builds(package(*libraries, tag=tag), python)
    return [[build.path for build in alternatives] for alternatives in builds]


@pytest.mark.parametrize(
    ("first", "second", "are_alternatives"),
    [
        ("libk_cuda118.so", "libk_cuda128.so", True),
        ("cu12/libk.so", "cu13/libk.so", True),
        ("libk_sm80.so", "libk_sm90.so", True),
        ("libk_torch26.so", "libk_torch27.so", True),
        ("libk.so", "libk_avx2.so", True),
        ("libk.so", "libk_sm90.so", False),
        ("libk_cu118.so", "libk_sm90.so", False),
        ("a/libk.so", "b/libk.so", False),
    ],
)
def test_builds_whose_paths_differ_by_a_tag(first, second, are_alternatives):
    expected = [[first, second]] if are_alternatives else [[first], [second]]
    assert grouped(library(first, "sm_80"), library(second, "sm_90")) == expected


def test_a_copy_is_dropped_unless_it_is_for_another_release():
    assert grouped(library("k.so", GENERAL), library("k.so.1", GENERAL)) == [["k.so"]]
    paths = ["k_cu118.so", "k_cu128.so"]
    assert grouped(*(library(path, GENERAL) for path in paths)) == [paths]


def test_other_embedded_or_relocatable_code_makes_another_build():
    files = (
        library("k.so", GENERAL),
        library("k.so.1", GENERAL, embedded("sm_90")),
        library("k.so.2", GENERAL, relocatable=(module("sm_90"),)),
    )
    assert variants.judged_libraries(package(*files)) == list(files)


def test_a_library_without_kernels_is_left_out():
    empty = library("libstub.so", module(GENERAL, has_kernels=False))
    assert grouped(empty, library("k.so", GENERAL)) == [["k.so"]]


EXTENSIONS = {
    "311": library("_C.cpython-311-x86_64-linux-gnu.so", "sm_75"),
    "312": library("_C.CP312-win_amd64.pyd", "sm_80"),
    "312t": library("_C.cpython-312t-x86_64-linux-gnu.so", "sm_90"),
}


@pytest.mark.parametrize(
    ("tag", "python", "kept"),
    [
        (None, None, "311 312 312t"),
        ("cp38-abi3-linux_x86_64", None, "311 312 312t"),
        ("cp38-abi3-linux_x86_64", "3.11", "311"),
        ("cp312-cp312-linux_x86_64", "3.11", "312"),
        ("cp312-cp312t-linux_x86_64", None, "312t"),
    ],
)
def test_extensions_for_another_python_are_left_out(tag, python, kept):
    expected = [[EXTENSIONS[name].path] for name in kept.split()]
    assert grouped(*EXTENSIONS.values(), python=python, tag=tag) == expected


def test_one_build_for_several_pythons_counts_once():
    paths = "_C.cp311.pyd", "_C.cp312.pyd", "_ops.cp312.pyd"
    assert grouped(*(library(path, GENERAL) for path in paths)) == [[paths[0]], [paths[2]]]


def test_one_build_for_another_python_does_not_hide_a_different_one():
    files = library("_C.cp311.pyd", "sm_80"), library("_C.cp312.pyd", "sm_90")
    assert grouped(*files) == [["_C.cp311.pyd"], ["_C.cp312.pyd"]]


@pytest.mark.parametrize("path", ["cp311/libk.so", "k.cp311.cubin"])
def test_only_the_name_of_a_binary_is_for_a_python(path):
    assert grouped(library(path, "sm_90"), python="3.12") == [[path]]


@pytest.mark.parametrize(
    ("path", "toolkit", "release"),
    [
        ("libk_CUDA126.so", (11, 8), (12, 6)),
        ("cu12/libk.so", None, (12, 0)),
        ("libk_rocm64.so", (11, 8), (11, 8)),
        ("libk_rocm64.so", None, (6, 4)),
        ("libk_rocm714.so", None, (7, 14)),
        ("libk_rocm10.so", None, (10, 0)),
        ("libicu12.so", None, None),
    ],
)
def test_the_release_that_a_build_is_for(path, toolkit, release):
    assert variants.built_for(library(path, GENERAL, toolkit=toolkit)) == release


@pytest.mark.parametrize(
    ("version", "chosen"),
    [
        (None, "118 121 124 128"),
        ((13, 0), "118 121 124 128"),
        ((12, 4), "124"),
        ((12, 6), "124"),
        ((12, 9), "128"),
        ((12, 0), "121"),
        ((11, 0), "118"),
    ],
)
def test_the_build_for_a_cuda_is_its_own_or_the_nearest_of_its_major(version, chosen):
    builds = {tag: library(f"k_cu{tag}.so", GENERAL) for tag in ("118", "121", "124", "128")}
    expected = tuple(builds[tag] for tag in chosen.split())
    assert variants.builds_for(tuple(builds.values()), version) == expected


def test_a_build_of_an_unknown_release_gives_way_to_one_that_fits():
    builds = library("k.so", GENERAL), library("k_avx2.so", GENERAL, toolkit=(12, 4))
    assert variants.builds_for(builds, (12, 4)) == builds[1:]


@pytest.mark.parametrize(
    ("path", "is_vendored"),
    [
        ("p.libs/libk.so", True),
        ("torch/lib/librocblas.so", True),
        ("torch/lib/libMIOpen.so", True),
        ("torch/lib/libtorch_hip.so", False),
        ("p/rocblas.cpython-312-x86_64-linux-gnu.so", False),
        ("p/rocblas_gemm.co", False),
    ],
)
def test_vendored_libraries(path, is_vendored):
    assert variants.is_vendored(library(path, "gfx942")) == is_vendored


def test_loose_files_form_a_set_for_each_major_cuda_and_ptx_joins_the_oldest():
    toolkits = {"b/1.cubin": (13, 0), "a/1.cubin": (12, 4), "a/2.cubin": (12, 8), "a/3.ptx": None}
    files = [library(path, "sm_90", toolkit=toolkit) for path, toolkit in toolkits.items()]
    sets = variants.judged_libraries(package(*files))
    assert [(each.path, each.kind, each.toolkit, each.modules) for each in sets] == [
        ("b/1.cubin", "loose", (13, 0), 1),
        ("a/*", "loose", (12, 8), 3),
    ]
    assert grouped(*files[2:]) == [["a/*"]]
    assert grouped(files[3]) == [["a/3.ptx"]]


def test_a_set_adds_up_the_modules_that_are_alike():
    first, second = module("sm_90", "a", size=100), module("sm_90", "b", "a", count=2, size=600)
    others = module("sm_80", "c"), module("sm_90", has_kernels=False)
    files = [
        library("/k/x/1.fatbin", first, *others, every_module_counts=True),
        library("k/y/2.fatbin", second, used=(second,)),
    ]
    found = variants.as_set(files)
    merged = found.groups[0]
    assert (merged.count, merged.sizes) == (3, (ImageBytes(700, 350, 300),))
    assert (merged.kernels, merged.families) == (("a", "b"), {"a", "b"})
    assert (found.path, found.toolkit, found.groups[1:]) == ("k/*", None, others)
    assert (found.used, found.every_module_counts) == ((second,), True)


def test_a_set_has_no_families_if_those_of_one_file_are_not_known():
    files = [library("1.cubin", module("sm_90", "a")), library("2.cubin", "sm_90")]
    assert variants.as_set(files).groups[0].families is None


def test_the_best_alternative_that_the_driver_can_load_is_named():
    builds = {118: GENERAL, 128: f"{GENERAL} sm_120", 130: f"{GENERAL} sm_120"}
    package = scan(
        {f"libx_cuda{v}.so": b.library(b.fatbin(t, toolkit=v)) for v, t in builds.items()}
    )
    for driver, chosen in ((None, "libx_cuda130.so"), ("570", "libx_cuda128.so")):
        expected = "native", [("alternative-libraries", "note", chosen)]
        assert summary(package.check("RTX 5090", driver)) == expected
    assert package.check("RTX 5090", strict=True).outcome == "partial"


def test_an_untagged_library_is_no_alternative_to_a_tagged_one():
    package = scan({"libx.so": b.library("sm_70 sm_80"), "libx_sm90.so": b.library("sm_90a")})
    assert not package.check("H100")


def test_loose_cubins_are_judged_as_a_set():
    package = scan(
        {"k/a.cubin": b.truth("cu130-sm100a.cubin"), "k/b.cubin": b.truth("cu130-sm90.cubin")}
    )
    assert summary(package.check("B200")) == ("native", [("specialized-code", "note", "k/*")])
    assert summary(package.check("T4")) == ("fails", [("no-kernel-image", "error", "k/*")])
