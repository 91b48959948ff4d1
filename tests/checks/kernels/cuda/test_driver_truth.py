"""Each file was loaded and launched on an H200 with driver 580.178.04."""

import pytest

import kernelscan
from kernelscan.checks.kernels.decisions import Decision
from kernelscan.checks.kernels.stall import estimate
from tests.builders import TRUTH
from tests.corpus import rows


@pytest.mark.parametrize("row", rows(TRUTH / "results.csv"), ids=lambda row: row["file"])
def test_predicts_what_the_driver_did(row):
    verdict = kernelscan.scan(TRUTH / row["file"]).check("9.0", driver="580.178.04")
    assert verdict.modules == (int(row["native"]), 0, int(row["jit"]), int(row["fails"]))
    if row["rule"]:
        assert verdict.outcome == "fails"
        assert row["rule"] in [finding.rule for finding in verdict.findings]
    elif row["fails"] == "0":
        assert verdict.outcome == ("jit" if row["jit"] == "1" else "native")


@pytest.mark.parametrize("row", rows(TRUTH / "hidden/results.csv"), ids=lambda row: row["file"])
def test_predicts_what_the_driver_did_where_the_headers_mislead(row):
    verdict = kernelscan.scan(TRUTH / "hidden" / row["file"]).check("9.0", driver="580.178.04")
    assert verdict.outcome in row["outcome"].split("|")
    assert not row["rule"] or row["rule"] in [finding.rule for finding in verdict.findings]
    errors = {"209": "no kernel image", "218": "JIT", "222": "toolchain", "500": "named symbol"}
    if expected := errors.get(row["cuda_error_b"] or row["cuda_error_a"]):
        assert expected in verdict.findings[0].error


def test_stall_range_holds_most_of_the_measured_modules():
    measured = rows(TRUTH / "jit-times.csv")
    decisions = [
        Decision(kernelscan.Outcome.JIT, stall_bytes=int(r["ptx_bytes"])) for r in measured
    ]
    ranges = [estimate([decision]).seconds for decision in decisions]
    inside = [lo <= float(r["seconds"]) <= hi for r, (lo, hi) in zip(measured, ranges, strict=True)]
    assert sum(inside) >= 0.75 * len(measured)
    cached = sum(int(row["cache_bytes"]) for row in measured)
    assert estimate(decisions).cache_bytes == pytest.approx(cached, rel=0.15)
