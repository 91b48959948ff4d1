"""NVIDIA's drivers as people type them."""

import pytest

from kernelscan import UsageError
from kernelscan.devices.nvidia.drivers import parse_driver


@pytest.mark.parametrize(
    ("text", "cuda"),
    [
        ("570.133.20", (12, 8)),
        ("576.02", (12, 9)),
        ("535", (12, 2)),
        ("396.26", (9, 2)),
        ("384.130", (9, 0)),
        ("375.66", (8, 0)),
        ("R580", (13, 0)),
        ("cuda12.8", (12, 8)),
        ("cu126", (12, 6)),
        ("621.01", (13, 5)),
        ("cuda13.7", (13, 7)),
    ],
)
def test_drivers(text, cuda):
    assert parse_driver(text).cuda == cuda


@pytest.mark.parametrize("text", ["", "latest", "57", "5700", "cuda12.80"])
def test_an_unknown_driver_is_a_usage_error(text):
    with pytest.raises(UsageError):
        parse_driver(text)
