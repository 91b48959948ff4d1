"""--keep and --limit."""

from itertools import combinations

import pytest

import kernelscan
from tests import builders as b
from tests import rocm_builders as r
from tests.size.wheels import TARGETS, saved, wheel

SIZES = kernelscan.size(wheel())
GPUS = ["T4", "A100", "A10", "H100"]


def outcomes(plan):
    return [verdict.outcome.value for verdict in plan.verdicts]


def test_the_table_says_who_a_target_serves(cli):
    text = " ".join(cli("size", saved()).stdout.split())
    assert "T4 and RTX 2080 fail" in text
    assert "RTX 3090, A10, RTX 4090 and L4 fall back to sm_80, native" in text
    assert "H100 and H200 fall back to compute_80, jit" in text


@pytest.mark.parametrize("kept", ["sm_75", "sm_86 sm_90", "compute_80", "sm_80 compute_80"])
def test_a_plan_has_the_verdicts_of_a_rebuild(kept):
    rebuilt = kernelscan.scan(wheel(kept))
    assert outcomes(SIZES.keep(kept, GPUS)) == [rebuilt.check(gpu).outcome for gpu in GPUS]


def test_a_library_that_loses_every_target_still_counts():
    side = b.library(b.fatbin("sm_75 sm_80 sm_90", kernels=["other"]))
    files = {"_C.so": b.library("sm_80 compute_80"), "libside.so": side}
    plan = kernelscan.size(b.wheel(files)).keep("80-virtual", "H100")
    assert (outcomes(plan), plan.loses_a_gpu) == (["partial"], True)


EVERY_PLAN = [
    SIZES.keep(list(kept), GPUS)
    for count in range(1, 6)
    for kept in combinations(TARGETS.split(), count)
]


@pytest.mark.parametrize("limit", range(100_000, 480_000, 20_000))
def test_no_set_that_fits_stalls_less_than_the_best(limit):
    def stall(plan):
        return sum(verdict.stall_seconds[1] for verdict in plan.verdicts)

    rivals = [plan for plan in EVERY_PLAN if plan.bytes <= limit and all(plan.verdicts)]
    best = SIZES.fit(limit, GPUS)
    assert (best is None) == (not rivals)
    if best:
        assert (best.bytes <= limit, all(best.verdicts)) == (True, True)
        assert stall(best) == pytest.approx(min(map(stall, rivals)))


def test_the_nearest_sass_comes_next_and_then_the_smallest_set():
    assert SIZES.fit("1GB", ["A10"]).targets == ("sm_86",)
    assert SIZES.fit(SIZES.keep("8.6").bytes - 1, ["A10"]).targets == ("sm_80",)


def test_without_named_gpus_a_wheel_that_fits_keeps_everything():
    assert SIZES.fit(SIZES.bytes).bytes == SIZES.bytes


@pytest.mark.parametrize(
    ("kept", "arch_list", "variables"),
    [
        ("90-real 80", "8.0+PTX;9.0", ["8.0+PTX;9.0", "80-real;90-real;80-virtual"]),
        ("7.5 80-virtual", "7.5;compute_80", ["75-real;80-virtual"]),
    ],
)
def test_a_plan_is_ready_to_paste(kept, arch_list, variables):
    plan = SIZES.keep(kept)
    assert (plan.arch_list, [value for _, value in plan.variables]) == (arch_list, variables)
    assert SIZES.keep(plan.arch_list) == plan


def test_if_nothing_fits_the_report_says_how_near_it_gets(cli, report):
    smallest = SIZES.keep("7.5;compute_80").bytes
    arguments = "size", saved(), "--limit", smallest - 1000
    result = cli(*arguments)
    assert (result.exit_code, "1.0 kB too much" in " ".join(result.stdout.split())) == (1, True)
    assert "Give up T4 first" in result.stdout
    document = report(*arguments, exit_code=1)
    assert (document["plan"], document["smallest_plan"]["bytes"]) == (None, smallest)
    assert "Not even one GPU's code fits" in cli("size", saved(), "--limit=1kB").stdout


def test_a_fleet_gives_up_its_fewest_machines(report):
    b.write("fleet", "NODELIST GRES\nold[1-9] gpu:t4:1\nnew gpu:a100:1\n")
    limit = SIZES.keep("7.5").bytes
    document = report("size", saved(), "--fleet=fleet", "--limit", limit, exit_code=1)
    assert document["compromise"]["targets"] == ["sm_75"]


@pytest.mark.parametrize(
    ("flags", "exit_code"),
    [
        (["--keep=8.0"], 0),
        (["--keep=8.0", "--gpu=T4"], 1),
        (["--keep=8.0+PTX", "--gpu=H100"], 0),
        (["--keep=8.0+PTX", "--gpu=H100", "--fail-on=jit"], 1),
        (["--keep=8.0", "--limit=100kB"], 1),
        (["--limit=1MB", "--gpu=H100", "--gpu=V100"], 1),
    ],
)
def test_the_exit_code(report, flags, exit_code):
    assert report("size", saved(), *flags, exit_code=exit_code)["plan"]["bytes"] < SIZES.bytes


def test_a_list_for_one_vendor_leaves_the_others_code():
    files = {"cuda.so": b.library("sm_80 sm_90"), "hip.so": r.library(r.bundle("gfx90a gfx1100"))}
    sizes = kernelscan.size(b.wheel(files))
    assert sizes.keep("gfx1100").arch_list == "8.0;9.0;gfx1100"
    assert set(sizes.fit("1GB", "H100").targets) == {"sm_90", "gfx90a", "gfx1100"}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--limit=lots", "must be a size such as 100MB"),
        ("--limit=100M", "must be a size such as 100MB"),
        ("--limit=-5MB", "must be a size such as 100MB"),
        ("--limit=0MB", "more than zero"),
        ("--keep=", "empty"),
        ("--keep=9.9x", "unknown target"),
        ("--keep=7.0", "has no sm_70 to keep; it has sm_75"),
        ("--keep=9.0+PTX", "has no compute_90"),
    ],
)
def test_what_makes_no_sense_gets_one_line(cli, flag, cause):
    result = cli("size", saved(), flag)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_size_takes_one_wheel(cli):
    b.write("k.so", b.library("sm_80"))
    assert "is not a wheel" in cli("size", "k.so").stderr
    assert "takes one wheel" in cli("size", saved(), saved(name="b-1-py3-none-any.whl")).stderr


@pytest.mark.parametrize("name", ["html", "markdown", "github", "sarif", "junit"])
def test_every_format_tells_a_failure(cli, name):
    result = cli("size", saved(), "--keep=8.0", "--gpu=T4", f"--format={name}")
    assert (result.exit_code, "no kernel image" in result.stdout) == (1, True)


def test_the_loss_of_kernels_that_the_check_lets_pass_is_still_said(cli, make_wheel):
    files = {"_C.so": b.library("sm_80 sm_90"), "libfa3.so": b.library("sm_90a")}
    result = cli("size", make_wheel(files), "--keep=8.0;9.0", "--gpu=H100")
    assert "native  native  loses kernels that it loads today" in result.stdout


def test_no_plan_gives_up_kernels_that_a_gpu_loads_unless_it_has_them_twice():
    def smallest(kernel):
        special = b.fatbin("sm_90a", kernels=[kernel]), b.fatbin("compute_80", kernels=["gemm"])
        sizes = kernelscan.size(b.wheel({"_C.so": b.library("sm_80 sm_90", *special)}, method=0))
        return sizes.fit(sizes.keep("9.0;80-virtual").bytes, "H100")

    assert smallest("attention") is None
    assert smallest("gemm") is not None


def test_a_device_link_keeps_the_targets_of_its_inputs():
    inputs = b.fatbin("sm_80 sm_90", kernels=["a"]) + b.fatbin("sm_86 sm_90", kernels=["b"])
    linked = b.fatbin("sm_86 sm_90", kernels=["a", "b"])
    sizes = kernelscan.size(
        b.wheel({"_C.so": b.elf({".nv_fatbin": linked, "__nv_relfatbin": inputs})})
    )
    assert sizes.fit("1GB", "A10").targets == ("sm_80", "sm_86")
