"""The role of each library, and which libraries a package is for."""

import pytest

from kernelscan.checks.kernels import roles
from kernelscan.checks.kernels.roles import Role
from kernelscan.model.inventory import Library
from tests import builders as b
from tests.checks.models import GENERAL, compiler, data, embedded, library, links, module, package
from tests.checks.wheels import scan, summary

MAIN = library("p/_C.so", GENERAL)
PROBE = embedded("compute_75", size=1000)
EXAMPLES = {
    Role.CORE: library("p/libcore.so", GENERAL),
    Role.FEATURE: MAIN,
    Role.VENDORED: library("p.libs/libjpeg.so", GENERAL),
    Role.DATA: library("p/k.cubin", "sm_90"),
    Role.ON_DEMAND: library("p/libcufile.so.0", GENERAL),
    Role.TEST: library("p/tests/libt.so", GENERAL),
    Role.LINK_INPUT: library("p/libops.so", "lto_80"),
    Role.HELPER: library("p/libprobe.so", PROBE),
}
HOST = links("p/_host.so", "libcore.so")


def role_of(first, *others):
    found = roles.components(package(first, *others))
    return next(each.role for each in found if first in each.builds)


@pytest.mark.parametrize("role", Role)
def test_every_role(role):
    assert role_of(EXAMPLES[role], library("p/libother.so", GENERAL), HOST) is role


@pytest.mark.parametrize("path", ["test/k.so", "p/Tests/k.so", "p/k_test", "p/k-tests.exe"])
def test_the_places_and_names_of_tests(path):
    assert role_of(library(path, GENERAL)) is Role.TEST


@pytest.mark.parametrize("path", ["p/latest/k.so", "p/testing/k.so", "p/k_test.so", "p/contest"])
def test_names_that_only_resemble_a_tests(path):
    assert role_of(library(path, GENERAL)) is Role.FEATURE


@pytest.mark.parametrize("modules", [["lto_80", GENERAL], ["lto_80 sm_80"]])
def test_a_library_with_more_than_lto_is_no_link_input(modules):
    assert role_of(library("p/libops.so", *modules)) is Role.FEATURE


def test_an_on_demand_library_is_known_by_its_soname():
    renamed = library("p/libk.so", GENERAL)
    assert role_of(renamed, links(renamed.path, soname="libcufile.so.0")) is Role.ON_DEMAND


@pytest.mark.parametrize(
    ("modules", "role"),
    [
        ([embedded("sm_90", size=65_535)], Role.HELPER),
        ([embedded("sm_90", size=65_536)], Role.FEATURE),
        ([PROBE, embedded("sm_90", size=65_536)], Role.FEATURE),
        ([data("sm_90", size=1000)], Role.FEATURE),
    ],
)
def test_a_helper_has_only_small_embedded_code(modules, role):
    assert role_of(library("p/libprobe.so", *modules), MAIN) is role


def test_embedded_code_is_no_helper_in_a_package_without_fatbins():
    assert role_of(EXAMPLES[Role.HELPER], library("p/_C.so", embedded("sm_90"))) is Role.FEATURE


@pytest.mark.parametrize(
    ("others", "role"),
    [
        ([], Role.FEATURE),
        ([HOST], Role.CORE),
        ([links("p/_host.pyd", "LIBCORE.SO")], Role.CORE),
        ([links("p/libcore.so", soname="libc.so.1"), links("p/_host.so", "libc.so.1")], Role.CORE),
        ([links("p/_host.so", "libother.so")], Role.FEATURE),
        ([links("p/tests/run", "libcore.so")], Role.FEATURE),
        ([links("p/tests/run", "libcore.so"), HOST], Role.CORE),
        ([HOST, links("p/_more.so")], Role.CORE),
    ],
)
def test_the_core_is_what_host_code_other_than_tests_links_to(others, role):
    assert role_of(EXAMPLES[Role.CORE], *others) is role


@pytest.mark.parametrize(
    ("needed_by_host", "role"),
    [("libc.so.6", Role.CORE), ("libprobe.so", Role.CORE), ("_C.so", Role.FEATURE)],
)
def test_links_from_gpu_code_count_only_if_host_code_links_to_no_kernels(needed_by_host, role):
    others = MAIN, library("p/libother.so", GENERAL), EXAMPLES[Role.HELPER]
    linked = links(MAIN.path, "libcore.so"), links("p/_host.so", needed_by_host)
    assert role_of(EXAMPLES[Role.CORE], *others, *linked) is role


@pytest.mark.parametrize("modules", [[PROBE], [module(GENERAL, has_kernels=False)]])
def test_a_helper_or_a_library_without_kernels_is_host_code(modules):
    others = MAIN, library("p/_host.so", *modules), links("p/_host.so", "_C.so")
    assert role_of(EXAMPLES[Role.CORE], *others, links(MAIN.path, "libcore.so")) is Role.FEATURE


def test_a_link_to_any_build_makes_a_library_the_core():
    builds = library("libk_cu118.so", "sm_80"), library("libk_cu128.so", "sm_90")
    assert role_of(*builds, links("_host.so", "libk_cu128.so")) is Role.CORE


def test_a_link_does_not_make_a_vendored_library_the_core():
    assert role_of(EXAMPLES[Role.VENDORED], links("p/_host.so", "libjpeg.so")) is Role.VENDORED


def test_a_workload_outweighs_a_name_but_not_a_link():
    used = (module(GENERAL),)
    assert role_of(library("libcufile.so.0", GENERAL, used=used), MAIN) is Role.FEATURE
    assert role_of(library("p/libcore.so", GENERAL, used=used), HOST) is Role.CORE


def main_roles(present, *others):
    found = roles.components(package(*(EXAMPLES[role] for role in present), HOST, *others))
    return {each.role for each in found if each.is_main}


def test_the_main_libraries_are_those_of_the_first_tier_that_is_there():
    present = set(Role)
    for tier in (
        {Role.CORE, Role.FEATURE},
        {Role.VENDORED},
        {Role.DATA},
        {Role.ON_DEMAND},
        {Role.TEST, Role.LINK_INPUT},
    ):
        assert main_roles(present) == tier
        present -= tier


def test_a_compiler_comes_after_data_and_before_the_side_libraries():
    side = [Role.ON_DEMAND, Role.TEST, Role.LINK_INPUT]
    assert main_roles([Role.DATA, *side], compiler()) == {Role.DATA}
    assert main_roles(side, compiler()) == set()


@pytest.mark.parametrize("role", Role)
def test_which_kernels_are_a_packages_own(role):
    files = package(EXAMPLES[role], HOST, library("p/tests/libother.so", GENERAL))
    assert roles.has_own_kernels(files) == (role in (Role.CORE, Role.FEATURE, Role.DATA))


def test_an_extension_for_another_python_is_no_component():
    files = package(library("_C.cpython-311.so", GENERAL))
    assert [len(roles.components(files, python)) for python in ("3.11", "3.12")] == [1, 0]


def test_copies_are_counted_and_loose_files_are_counted_as_a_set():
    copies = library("libk.so", GENERAL), library("libk.so.1", GENERAL)
    loose = library("k/a.cubin", "sm_80"), library("k/b.cubin", "sm_90")
    files = package(*copies, *loose, Library("libk.a", "link-input", MAIN.groups))
    counted = roles.counted_libraries(roles.components(files), files)
    assert [each.path for each in counted] == ["k/*", "libk.so", "libk.so.1"]


def test_sets_of_loose_files_for_two_toolkits_are_two_components():
    files = [library(f"k/{n}{v}.cubin", "sm_90", toolkit=(v, 0)) for n in "ab" for v in (12, 13)]
    keys = [each.key for each in roles.components(package(*files))]
    assert keys == [("k/*", (12, 0)), ("k/*", (13, 0))]


@pytest.mark.parametrize("linker", ["side.so", "_C.so"])
def test_a_side_library_does_not_save_a_package_whose_core_cannot_run(linker):
    files = {"main.so": b.library(GENERAL), "side.so": b.library(*["sm_60 sm_70"] * 9)}
    assert scan(files).check("GTX 1050").outcome == "partial"
    files[linker] = b.library(*["sm_60 sm_70"] * (linker == "side.so"), needed=["main.so"])
    expected = "fails", [("no-kernel-image", "error", "main.so")]
    assert summary(scan(files).check("GTX 1050")) == expected


def test_a_library_that_only_the_core_links_to_is_a_feature():
    files = {
        "_C.so": b.elf({}, needed=["libcore.so"]),
        "libcore.so": b.library(GENERAL, needed=["libextra.so"]),
        "libextra.so": b.library("sm_80 sm_90"),
    }
    assert scan(files).check("T4").outcome == "partial"


@pytest.mark.parametrize(
    "other",
    [
        {"data/k.ptx": b.ptx(75)},
        {"tests/libt.so": b.library(GENERAL)},
        {"bin/kernel_tests": b.library(GENERAL)},
        {"bin/ptxas": b.ptxas("12.8")},
        {"libcupti.so.12": b.library(GENERAL)},
    ],
    ids=lambda files: next(iter(files)),
)
@pytest.mark.parametrize("targets", ["sm_86", "sm_80 sm_90"])
def test_data_tests_and_compilers_are_never_the_part_that_runs(other, targets):
    assert scan({"_C.so": b.library(targets), **other}).check("T4").outcome == "fails"


def test_a_vendored_library_does_not_stand_in_for_the_package():
    files = {"demo/_C.so": b.library("sm_86"), "demo.libs/libjpeg.so": b.library(GENERAL, GENERAL)}
    assert scan(files).check("H100").outcome == "fails"
