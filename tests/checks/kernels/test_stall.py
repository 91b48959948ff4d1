"""The time and the cache that compiling on first use takes."""

import pytest

from tests import builders as b
from tests.checks.wheels import scan


def test_copies_of_a_library_stall_once():
    library = b.library(b.fatbin("compute_80", ballast=100_000))
    one, three = (
        scan(dict.fromkeys(n, library)) for n in (["x.so"], ["x.so", "x.so.1", "x.so.1.2"])
    )
    assert one.check("H100").stall_seconds == three.check("H100").stall_seconds


@pytest.mark.parametrize(("ptx_bytes", "outcome"), [(1000, "recompile"), (500_000, "jit")])
def test_the_longer_stall_names_the_outcome(ptx_bytes, outcome):
    sass, ptx = (
        b.fatbin("sm_90 sm_100", ballast=2_000_000),
        b.fatbin("sm_80 compute_90", ballast=ptx_bytes),
    )
    assert scan({"x.so": b.library(sass, ptx)}).check("B300").outcome == outcome


def test_stall_and_cache_are_sized_from_the_inflated_bytes():
    module = b.fatbin("sm_90 sm_100", ballast=100_000_000, packing="zstd")
    verdict = scan({"x.so": b.library(*[module] * 9)}).check("B300")
    assert verdict.stall_seconds[0] < 144.5 < verdict.stall_seconds[1]
    assert verdict.largest_module_seconds[1] == pytest.approx(
        verdict.stall_seconds[1] / 9, rel=0.01
    )
    assert verdict.cache_bytes == pytest.approx(1.9e9, rel=0.05)
    assert [finding.rule for finding in verdict.findings] == ["sass-recompile", "cache-overflow"]


def typical(*modules, **options):
    built = (b.fatbin("sm_100", ballast=size, packing="zstd", **options) for size in modules)
    verdict = scan({"x.so": b.library(*built)}).check("B300")
    return [
        round(t / s, 2)
        for t, s in zip(verdict.typical_stall_seconds, verdict.stall_seconds, strict=True)
    ]


def test_a_typical_job_loads_a_part_of_a_library():
    assert typical(*[1_000_000] * 100) == [0.08, 0.24]
    assert typical(*[20_000] * 1000) == [0.01, 0.03]
    assert typical(1_000_000) == [1, 1]
    assert typical(*[1_000_000] * 100, toolkit=116) == [1, 1]
