"""AMD's GPUs as people type them."""

import pytest

import kernelscan
from kernelscan.devices.amd import gpus, tables
from kernelscan.devices.naming import parse_gpu
from tests import builders as b

SAMPLE, CUDA = b.sample("rocm_build"), b.sample("runs_everywhere")


def test_every_product_is_found_by_its_name():
    for product in tables.products():
        for name in (product.name, f"AMD {product.name}", gpus.short_name(product).lower()):
            assert parse_gpu(name).processor == product.processor, name


@pytest.mark.parametrize(
    ("typed", "isa"),
    [
        ("GFX1100", "gfx1100"),
        ("gfx90a:xnack+", "gfx90a:sramecc+:xnack+"),
        ("amdgcn-amd-amdhsa--gfx906:sramecc-:xnack-", "gfx906:sramecc-:xnack-"),
        ("7900 XTX", "gfx1100"),
        ("rx7900xtx", "gfx1100"),
        ("RX 7900", "gfx1100"),
        ("9070xt", "gfx1201"),
        ("RX 580 8GB", "gfx803"),
        ("8xMI300X", "gfx942:sramecc+:xnack-"),
        ("mi250:4", "gfx90a:sramecc+:xnack-"),
        ("AMD_Instinct_MI300X_OAM", "gfx942:sramecc+:xnack-"),
        ("AMD Radeon(TM) 8060S Graphics", "gfx1151"),
        ("AMD Ryzen 7 PRO 7840U w/ Radeon 780M Graphics", "gfx1103"),
        ("Radeon RX 6750 GRE 10GB", "gfx1032"),
        ("Standard_ND96isr_MI300X_v5", "gfx942:sramecc+:xnack-"),
    ],
)
def test_names_as_people_type_them(typed, isa):
    assert parse_gpu(typed).isa == isa


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("gfx110", "did you mean gfx110"),
        ("gfx9999", "unknown GPU"),
        ("gfx11-generic", "unknown GPU"),
        ("RX 7900 XTZ", "RX 7900 XT"),
        ("RX 6750 GRE", "could be"),
        ("Radeon", "unknown GPU"),
        ("gfx1100:xnack+", "no xnack setting"),
        ("gfx90a:xnack", "write it as"),
        ("MI300X@535", "unknown ROCm release"),
    ],
)
def test_a_wrong_name_gets_a_hint(cli, typed, hint):
    result = cli(SAMPLE, "--gpu", typed)
    assert (result.exit_code, hint in result.stderr) == (2, True), result.stderr


def test_a_name_of_both_vendors_stays_nvidias():
    assert [parse_gpu(name).vendor.name for name in ("780M", "Radeon 780M")] == ["NVIDIA", "AMD"]


@pytest.mark.parametrize("name", ["gfx1310", "gfx1399", "Radeon 610M"])
def test_a_gpu_that_no_source_lists_is_judged(name):
    verdict = kernelscan.scan(SAMPLE).check(name)
    notes = [finding.rule for finding in verdict.findings if finding.severity == "note"]
    assert (verdict.outcome, notes) == ("fails", [] if name == "gfx1310" else ["unknown-gpu"])


def test_the_gpus_command_lists_amd(cli):
    assert cli("gpus", "7900", "xtx").stdout.split()[3:] == [
        "Radeon",
        "RX",
        "7900",
        "XTX",
        "gfx1100",
        "RDNA",
    ]
    assert "MI300X" in cli("gpus", "gfx942").stdout


def test_a_driver_flag_is_for_nvidia_alone(report):
    verdicts = report(SAMPLE, "--gpu=MI300X", "--driver=470", "--compat=cuda13.0")["packages"][0][
        "verdicts"
    ]
    assert verdicts[0]["driver"] is None
    assert verdicts[0]["gpu"] == {
        "name": "MI300X",
        "compute_capability": "9.4",
        "vendor": "amd",
        "target": "gfx942:sramecc+:xnack-",
    }


@pytest.fixture
def verdicts(report):
    def run(*arguments, exit_code=0):
        return report(*arguments, exit_code=exit_code)["packages"][0]["verdicts"]

    return run
