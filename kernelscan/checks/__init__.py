"""The checks: pure functions from facts and a device to findings and verdicts."""
