"""The search for the best sets of targets.

A GPU can load only a few of a wheel's targets. So the ways to serve each GPU are listed first, and
are then combined one GPU at a time, keeping only the sets that no smaller set beats.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from kernelscan.checks.size.builds import Build, still_serves
from kernelscan.checks.verdict import Outcome
from kernelscan.devices.host_lists import machines
from kernelscan.devices.naming import AnyDevice
from kernelscan.model.targets import Target

Targets = frozenset[Target]

# Real wheels need fewer than 40 for a GPU.
_MOST_TRIALS = 200
# The distance of a module that has no image, or only one of another kind.
_FARTHEST = 100


class Cost(NamedTuple):
    """What GPUs pay for a smaller wheel. Costs compare field by field, from the first."""

    lost_machines: int = 0
    # Of two GPUs, the older is given up first.
    lost_architectures: int = 0
    stall_seconds: float = 0
    # SPIR-V has no estimate of its stall.
    stalling_machines: int = 0
    # How far the loaded targets are from today's, on average over the modules.
    distance: float = 0

    def plus(self, other: Cost) -> Cost:
        return Cost._make(mine + theirs for mine, theirs in zip(self, other, strict=True))


class Choice(NamedTuple):
    """A set of targets, with what it costs some GPUs."""

    targets: Targets
    cost: Cost


def best_sets(
    build_without: Callable[[Targets], Build],
    devices: Sequence[AnyDevice],
    sizes: Mapping[Target, int],
) -> list[Choice]:
    """The best set for each size, from the smallest and worst to the largest and best."""
    ordered = sorted(devices, key=lambda device: device.gpu.target.order, reverse=True)
    options = [_options(build_without, device) for device in ordered]
    sets = [Choice(frozenset(), Cost())]
    for position, own in enumerate(options):
        combined = (Choice(a.targets | b.targets, a.cost.plus(b.cost)) for a in sets for b in own)
        useful_later = {t for later in options[position + 1 :] for o in later for t in o.targets}
        # Two sets compete only if they are of the same use to the GPUs that are still to come.
        rivals: dict[Targets, list[Choice]] = defaultdict(list)
        for choice in combined:
            rivals[choice.targets & useful_later].append(choice)
        sets = [choice for group in rivals.values() for choice in _unbeaten(group, sizes)]
    return sets


def _unbeaten(choices: Iterable[Choice], sizes: Mapping[Target, int]) -> list[Choice]:
    """The choices that are better than every smaller one, from the smallest."""
    found: list[Choice] = []
    for choice in sorted(choices, key=lambda c: (sum(sizes[t] for t in c.targets), c.cost)):
        if not found or choice.cost < found[-1].cost:
            found.append(choice)
    return found


def _options(build_without: Callable[[Targets], Build], device: AnyDevice) -> list[Choice]:
    """Giving a GPU up, and each set that it comes to load as its targets are dropped in turn."""
    today = build_without(frozenset())
    weight = len(machines(device.nodes)) or 1
    options = {frozenset[Target](): Cost(weight, device.gpu.target.arch)}
    waiting = [frozenset[Target]()]
    tried: set[Targets] = set()
    while waiting and len(tried) < _MOST_TRIALS:
        dropped = waiting.pop()
        if dropped in tried:
            continue
        tried.add(dropped)
        build = build_without(dropped)
        if still_serves(today.verdict(device), build.verdict(device)):
            loaded = build.loaded_targets(device)
            options[loaded] = _cost(today, build, device, weight)
            waiting += [dropped | {target} for target in sorted(loaded)]
    return [Choice(targets, cost) for targets, cost in options.items()]


def _cost(today: Build, build: Build, device: AnyDevice, weight: int) -> Cost:
    verdict = build.verdict(device)
    distance = modules = 0
    for (old, count), (new, _) in zip(today.choices(device), build.choices(device), strict=True):
        distance += count * _distance(old, new)
        modules += count
    return Cost(
        stall_seconds=weight * verdict.stall_seconds[1],
        stalling_machines=weight if verdict.outcome in (Outcome.RECOMPILE, Outcome.JIT) else 0,
        distance=weight * distance / max(modules, 1),
    )


def _distance(old: Target | None, new: Target | None) -> int:
    if old is None or old == new:
        return 0
    if new is None or new.kind != old.kind:
        return _FARTHEST
    return min(1 + abs(old.arch - new.arch), _FARTHEST)
