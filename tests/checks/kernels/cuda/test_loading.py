"""What the driver does with one module."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscan
from kernelscan.checks.kernels.cuda.loading import decide, lacking_link_inputs
from kernelscan.devices.nvidia.device import Device
from kernelscan.devices.nvidia.gpus import of_arch
from kernelscan.devices.nvidia.tables import capabilities
from kernelscan.model.inventory import Library
from tests import builders as b


def check(targets, gpu, driver=None, **options):
    return kernelscan.scan(b.fatbin(targets, **options)).check(gpu, driver)


@pytest.mark.parametrize(
    ("targets", "gpu", "outcome"),
    [
        ("sm_86", "8.9", "native"),
        ("sm_86", "8.0", "fails"),
        ("sm_89", "9.0", "fails"),
        ("sm_70", "7.5", "native"),
        ("sm_100a", "10.3", "fails"),
        ("sm_100f", "10.3", "recompile"),
        ("sm_103f", "10.0", "fails"),
        ("sm_103f", "10.7", "recompile"),
        ("sm_100 sm_103a", "10.3", "native"),
        ("sm_120f", "12.1", "native"),
        ("sm_120a", "12.1", "fails"),
        ("sm_70", "7.2", "fails"),
        ("sm_72", "7.5", "fails"),
        ("sm_50", "5.3", "fails"),
        ("sm_87", "8.9", "fails"),
        ("sm_100", "Thor", "fails"),
        ("sm_101", "Thor", "native"),
        ("sm_101", "10.3", "fails"),
        ("compute_70", "7.2", "jit"),
        ("compute_107", "11.0", "jit"),
        ("compute_110", "10.7", "fails"),
        ("compute_90a", "10.0", "fails"),
        ("compute_100f", "10.7", "jit"),
        ("compute_100f", "12.0", "fails"),
        ("compute_101a", "Thor", "jit"),
        ("tile_90", "12.0", "jit"),
        ("tile_90", "7.5", "fails"),
    ],
)
def test_compatibility(targets, gpu, outcome):
    assert check(targets, gpu).outcome == outcome


def test_the_fast_path_spares_only_the_b300():
    outcomes = [check("sm_100", gpu, fast_path=True).outcome for gpu in ("B300", "VR200")]
    assert outcomes == ["native", "recompile"]


def test_orin_takes_desktop_sass_only_on_a_new_driver():
    assert check("sm_80", "Jetson Orin").minimum_driver == "595"
    assert check("sm_80", "Jetson Orin", "540").findings[0].rule == "driver-too-old"
    assert check("sm_80 compute_80", "Jetson Orin", "540").outcome == "jit"


@pytest.mark.parametrize(
    ("targets", "gpu", "options", "too_old", "oldest", "rule"),
    [
        ("sm_80", "A100", {"toolkit": 130}, "576.02", "580", "driver-too-old"),
        ("sm_80", "A100", {"toolkit": 129}, "520.61.05", "525", "driver-too-old"),
        ("sm_70", "V100", {"toolkit": 102}, "418.39", "440", "driver-too-old"),
        ("sm_80", "A100", {"packing": "zstd"}, "535", "550", "driver-too-old"),
        ("compute_80", "H100", {"isa": (8, 7)}, "cuda12.6", "570", "ptx-too-new"),
        ("tile_90", "H100", {}, "595", "610", "driver-too-old"),
        ("compute_80", "RTX 5090", {}, "R565", "570", "driver-too-old"),
    ],
)
def test_the_oldest_driver(targets, gpu, options, too_old, oldest, rule):
    failing = check(targets, gpu, too_old, **options)
    assert (failing.outcome, failing.findings[0].rule) == ("fails", rule)
    assert failing.minimum_driver == oldest
    assert check(targets, gpu, oldest, **options)


def test_concatenated_images_need_driver_615():
    package = kernelscan.scan(b.truth("cu135-sm80_sm86_sm90-concat.fatbin"))
    verdict = package.check("H100")
    assert (verdict.outcome, verdict.minimum_driver) == ("native", "615")


def test_a_retired_gpu_is_judged_on_its_last_driver():
    assert check("sm_35", "K80", toolkit=110).outcome == "native"
    assert check("sm_35", "K80", "535", toolkit=110).findings[0].rule == "driver-too-new"
    assert check("sm_70", "V100", "582.10").outcome == "native"


def test_placeholder_ptx_does_not_count_as_jit():
    for placeholder in ({"body": "ret;"}, {"kernels": []}):
        data = b.join_entries(b.entry("sm_80"), b.entry("compute_75", **placeholder))
        assert kernelscan.scan(data).check("T4").outcome == "fails"
    assert check("sm_80 compute_80", "H100", body="ret;").outcome == "jit"


archs = st.sampled_from(sorted(capabilities()))
targets = st.builds("{}_{}".format, st.sampled_from(["sm", "compute"]), archs)
target_lists = st.lists(targets, min_size=1, max_size=5)


@given(target_lists, archs, st.randoms())
def test_the_order_of_images_is_irrelevant(names, arch, random):
    shuffled = random.sample(names, len(names))
    assert check(" ".join(names), arch) == check(" ".join(shuffled), arch)


@given(target_lists, targets, archs)
def test_another_image_never_breaks_a_module_on_a_current_driver(names, extra, arch):
    before, after = (
        check(" ".join(n), arch, toolkit=110, isa=(7, 0)) for n in (names, [*names, extra])
    )
    assert bool(after) >= bool(before)


@given(target_lists, archs)
def test_exact_sass_is_always_native(names, arch):
    assert check(" ".join([*names, f"sm_{arch}"]), arch, toolkit=110).outcome == "native"


def test_without_a_driver_an_orin_has_jetpack_6():
    assert check("sm_80", "Jetson Orin").outcome == "fails"
    verdict = check("sm_80 compute_80", "Jetson Orin", isa=(8, 5))
    assert (verdict.outcome, verdict.findings[-1].rule) == ("jit", "assumed-driver")
    assert check("sm_80", "Jetson Orin", "595").outcome == "native"


def test_sass_whose_kernels_were_compiled_out_loads():
    data = b.join_entries(b.entry("sm_80"), b.entry("sm_75", kernels=[]))
    assert kernelscan.scan(data).check("T4").outcome == "native"


def test_a_driver_that_lacks_the_gpu_stands_for_a_failure():
    package = kernelscan.scan(b.fatbin("sm_120"))
    policies = (kernelscan.Policy(gpus="5090", driver="550", fail_on=f) for f in ("fails", "never"))
    assert [policy.check(package).passed for policy in policies] == [False, True]


def linked_for_90(*inputs):
    linked = kernelscan.scan(b.library("sm_90")).libraries[0].groups[0]
    members = kernelscan.scan(b.library(*inputs)).libraries[0].groups
    return Library("x.so", "binary", (replace(linked, device_linked=True),), members)


def test_a_device_link_can_take_an_inputs_ptx():
    h100 = Device.of(of_arch(90))
    assert not lacking_link_inputs(linked_for_90("sm_90", "compute_80"), h100)
    assert lacking_link_inputs(linked_for_90("sm_90", "compute_100"), h100)
    assert not lacking_link_inputs(linked_for_90("compute_100"), h100)


def test_a_relink_is_as_slow_as_its_slowest_input():
    library = linked_for_90("sm_120", "compute_80")
    assert decide(library.groups[0], library, Device.of(of_arch(120))).outcome == "jit"


def test_tile_ir_starts_at_ampere():
    package = kernelscan.scan(b.library(b.fatbin("tile_80", payload=b"tile")))
    assert [package.check(gpu).outcome for gpu in ("T4", "A100")] == ["fails", "jit"]


@pytest.mark.parametrize(("ptx_bytes", "outcome"), [(1000, "recompile"), (900_000, "jit")])
def test_an_installation_is_named_for_its_longer_stall(ptx_bytes, outcome):
    modules = b.fatbin("compute_90", ballast=ptx_bytes), b.fatbin("sm_100", ballast=2_000_000)
    packages = [
        kernelscan.scan(b.wheel({"x.so": b.library(m)}, n))
        for n, m in zip("ab", modules, strict=True)
    ]
    assert kernelscan.Installation(packages).check("B300").outcome == outcome
