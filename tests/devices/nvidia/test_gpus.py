"""NVIDIA's GPUs as people type them."""

import pytest

from kernelscan.devices.nvidia.gpus import parse_gpu
from kernelscan.devices.nvidia.tables import capabilities, products
from tests.builders import sample

TYPED = {
    "12.0": ["12.0", "sm_120", "120", "5090", "rtx 5070ti", "RTX5070Ti", "RTX PRO 6000"],
    "8.0": ["NVIDIA A100-SXM4-80GB", "GRID A100D-40C", "A100-SXM4-40GB MIG 1g.5gb", "A100:2"],
    "8.6": ["NVIDIA A10-4Q", "a10g", "RTX 3090 24GB", "3050", "NVIDIA RTXA6000-48Q"],
    "8.9": ["4xL4", "L4 x4", "RTX 4090D", "RTX 6000 Ada", "4070tisuper"],
    "9.0": ["8x H100", "H100 SXM5", "nvidia-h100-80gb", "sm_90a", "Hopper", "H100XM-80C"],
    "7.5": ["T4", "GRID T4-16Q", "GRID RTX6000P-6Q"],
    "12.1": ["DGX Spark"],
    "8.7": ["Jetson Orin", "Jetson Orin Nano Super"],
    "11.0": ["sm_101", "Thor"],
    "3.5": ["K40"],
}


@pytest.mark.parametrize(
    ("text", "expected"), [(t, c) for c, texts in TYPED.items() for t in texts]
)
def test_gpus_as_people_type_them(text, expected):
    assert parse_gpu(text).compute_capability == expected


def test_every_listed_name_and_example_resolves_to_itself():
    named = [(f"NVIDIA {product.name}", product.arch) for product in products()]
    named += [(name, known.arch) for known in capabilities().values() for name in known.examples]
    assert [name for name, arch in named if parse_gpu(name).arch != arch] == []


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("RTX 6000", "Ada"),
        ("Blackwell", "B300"),
        ("RTX 5009", "RTX 5090"),
        ("8.5", "8.6"),
        ("", ""),
    ],
)
def test_an_ambiguous_or_unknown_gpu_is_a_usage_error(cli, text, hint):
    result = cli(sample("ptx_jit"), "--gpu", text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert hint in result.stderr


def test_a_capability_newer_than_the_table_is_judged_with_a_note(report):
    (verdict,) = report(sample("ptx_jit"), "--gpu", "13.0")["packages"][0]["verdicts"]
    assert verdict["outcome"] == "jit"
    assert verdict["findings"][-1]["rule"] == "unknown-gpu"


def test_the_gpus_command(cli):
    assert cli("gpus", "5070", "ti").stdout.count("12.0") == 2
    nvidia, amd = cli("gpus").stdout.split("\n\n")
    assert (len(nvidia.splitlines()), "MI300X" in amd) == (len(products()) + 1, True)
    assert cli("gpus", "banana").exit_code == 2
