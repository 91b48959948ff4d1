"""How long the driver compiles, and how much it caches. docs/accuracy.md has the measurements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kernelscan import wording
from kernelscan.checks.kernels.decisions import Decision, Judged, LibraryResult, count
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Library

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
# Two published cold starts of whole jobs come to 0.11 and 0.12 s per MB.
_COSTS_OF_A_JOB = _COSTS | {
    Outcome.RECOMPILE: _COSTS[Outcome.RECOMPILE]._replace(low_seconds_per_mb=0.10)
}


class _Job(NamedTuple):
    """What a job loads of a library."""

    modules: int
    share_of_bytes: float


# A training step of ResNet-18, and sampling from GPT-2, in libtorch_cuda.so.
_LIGHT_JOB, _HEAVY_JOB = _Job(13, 57.1 / 738), _Job(29, 177.1 / 738)
# Code from an earlier toolkit is loaded whole as the program starts.
_LAZY_LOADING_FROM = (11, 7)


class Stall(NamedTuple):
    seconds: tuple[float, float] = (0, 0)
    largest_module_seconds: tuple[float, float] = (0, 0)
    cache_bytes: int = 0
    typical_seconds: tuple[float, float] = (0, 0)


def estimate(decisions: Iterable[Decision], costs: dict[Outcome, _Cost] = _COSTS) -> Stall:
    """The cost if every one of these modules is used."""
    low = high = cache = 0.0
    largest: tuple[float, float] = (0, 0)
    for decision in decisions:
        if cost := costs.get(decision.outcome):
            low += cost.low_seconds_per_mb * decision.stall_bytes / _MB
            high += cost.high_seconds_per_mb * decision.stall_bytes / _MB
            cache += cost.cache_per_byte * decision.stall_bytes
            megabytes = decision.largest_bytes / _MB
            if cost.high_seconds_per_mb * megabytes > largest[1]:
                largest = cost.low_seconds_per_mb * megabytes, cost.high_seconds_per_mb * megabytes
    seconds = _rounded((low, high))
    return Stall(seconds, _rounded(largest), round(cache), seconds)


def is_eager(library: Library, device: Device) -> bool:
    is_old = (library.toolkit or (99, 0)) < _LAZY_LOADING_FROM
    return library.kind == "binary" and (is_old or device.jit.eager)


def of_library(
    items: Sequence[Judged], result: LibraryResult, device: Device, is_dependency: bool
) -> Stall:
    """As `estimate`, with the part that a job typically meets."""
    stalling = [item for item in items if item.decision.outcome in _COSTS]
    costs = _COSTS_OF_A_JOB if result.is_traced else _COSTS
    whole = estimate((item.decision for item in stalling), costs)
    if not stalling or result.is_traced or is_eager(result.library, device):
        return whole
    low, high = (
        min(job.share_of_bytes * everything, job.modules * largest)
        for job, everything, largest in zip(
            (_LIGHT_JOB, _HEAVY_JOB), whole.seconds, whole.largest_module_seconds, strict=True
        )
    )
    # A module is compiled whole. A dependency may not be called at all.
    at_least = 0 if is_dependency else whole.seconds[0] / count(stalling)
    typical = max(low, at_least), max(high, whole.largest_module_seconds[1])
    return whole._replace(typical_seconds=_rounded(typical))


def total(costs: Iterable[Stall | Verdict]) -> Stall:
    stalls = [cost if isinstance(cost, Stall) else _of_verdict(cost) for cost in costs]
    return Stall(
        seconds=_summed([stall.seconds for stall in stalls]),
        largest_module_seconds=max((s.largest_module_seconds for s in stalls), default=(0, 0)),
        cache_bytes=sum(stall.cache_bytes for stall in stalls),
        typical_seconds=_summed([stall.typical_seconds for stall in stalls]),
    )


def longer_kind(decisions: Iterable[Decision]) -> Outcome:
    """Of modules that all run: the kind of stall that takes longer, or else native."""
    stalling = [decision for decision in decisions if decision.outcome in _COSTS]
    costs = {
        kind: sum(estimate(d for d in stalling if d.outcome is kind).seconds)
        for kind in _COSTS
        if any(decision.outcome is kind for decision in stalling)
    }
    return max(costs, key=costs.__getitem__, default=Outcome.NATIVE)


def in_words(cost: Stall) -> str:
    if cost.typical_seconds[1] >= cost.seconds[1] or cost.seconds[1] < 1:
        return f"up to {wording.duration(cost.seconds[1])}"
    typical = wording.duration_range(cost.typical_seconds)
    return f"typically {typical} (at most {wording.duration(cost.seconds[1])})"


def _of_verdict(verdict: Verdict) -> Stall:
    return Stall(
        verdict.stall_seconds,
        verdict.largest_module_seconds,
        verdict.cache_bytes,
        verdict.typical_stall_seconds,
    )


def _summed(ranges: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return _rounded((sum(low for low, _ in ranges), sum(high for _, high in ranges)))


def _rounded(seconds: tuple[float, float]) -> tuple[float, float]:
    """Three significant digits, which never turns a stall into none."""
    low, high = (float(f"{value:.3g}") if value else 0 for value in seconds)
    return low, high
