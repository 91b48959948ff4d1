"""How long the driver compiles, and how much it caches. docs/accuracy.md has the measurements."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from kernelscan.predict.loading import Decision
from kernelscan.predict.verdict import Outcome

_MB = 1e6


class _Cost(NamedTuple):
    low_seconds_per_mb: float
    high_seconds_per_mb: float
    cache_per_byte: float


_COSTS = {
    # The first and ninth deciles of 42 modules from seven wheels.
    Outcome.JIT: _Cost(1.3, 8.0, 1.55),
    # Two published B300 measurements give 0.16 and 0.19 s per MB.
    Outcome.RECOMPILE: _Cost(0.12, 0.20, 2.1),
}


class Stall(NamedTuple):
    seconds: tuple[float, float] = (0, 0)
    largest_module_seconds: tuple[float, float] = (0, 0)
    cache_bytes: int = 0


def estimate(decisions: Iterable[Decision]) -> Stall:
    """The cost if every one of these modules is used."""
    low = high = cache = 0.0
    largest: tuple[float, float] = (0, 0)
    for decision in decisions:
        if cost := _COSTS.get(decision.outcome):
            low += cost.low_seconds_per_mb * decision.stall_bytes / _MB
            high += cost.high_seconds_per_mb * decision.stall_bytes / _MB
            cache += cost.cache_per_byte * decision.stall_bytes
            megabytes = decision.largest_bytes / _MB
            if cost.high_seconds_per_mb * megabytes > largest[1]:
                largest = cost.low_seconds_per_mb * megabytes, cost.high_seconds_per_mb * megabytes
    return Stall(_rounded((low, high)), _rounded(largest), round(cache))


def _rounded(seconds: tuple[float, float]) -> tuple[float, float]:
    """Three significant digits, which never turns a stall into none."""
    low, high = (float(f"{value:.3g}") if value else 0 for value in seconds)
    return low, high
