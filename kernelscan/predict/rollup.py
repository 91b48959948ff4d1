"""From decisions about modules to one outcome for a package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from kernelscan.devices.device import Device
from kernelscan.inventory.model import Inventory, Library, ModuleGroup
from kernelscan.inventory.targets import SASS
from kernelscan.predict import stall, structure
from kernelscan.predict.compilers import ToolChoice, choose_tools
from kernelscan.predict.loading import Cause, Decision, decide
from kernelscan.predict.structure import Alternatives
from kernelscan.predict.verdict import Outcome

# With fewer of its modules built for a GPU, a library does not support it: they are strays.
_SUPPORTED_SHARE = 0.25


class Role(Enum):
    """What a group of modules means for the package on this device."""

    RUNS = "runs"
    GAP = "gap"
    FOR_OTHER_GPUS = "for other GPUs"
    ON_DEMAND = "on demand"
    LINK_TIME = "link time"


class Judged(NamedTuple):
    group: ModuleGroup
    decision: Decision
    role: Role


@dataclass(frozen=True)
class LibraryResult:
    library: Library
    judged: tuple[Judged, ...]
    passed_over: tuple[Library, ...] = ()

    def having(self, role: Role) -> list[Judged]:
        return [item for item in self.judged if item.role is role]

    def weight(self, role: Role) -> int:
        return sum(item.group.weight for item in self.having(role))

    @property
    def modules(self) -> int:
        return count(self.judged)

    def with_role(self, cause: Cause, role: Role) -> LibraryResult:
        judged = (i._replace(role=role) if i.decision.cause is cause else i for i in self.judged)
        return replace(self, judged=tuple(judged))


@dataclass(frozen=True)
class Assessment:
    outcome: Outcome
    libraries: tuple[LibraryResult, ...]
    tools: tuple[ToolChoice, ...]

    @property
    def running(self) -> list[Decision]:
        return [item.decision for result in self.libraries for item in result.having(Role.RUNS)]

    @property
    def faults(self) -> int:
        gaps = sum(count(result.having(Role.GAP)) for result in self.libraries)
        return gaps + sum(tool.blocks for tool in self.tools)


def count(items: Sequence[Judged]) -> int:
    return sum(item.group.count for item in items)


def assess(
    inventory: Inventory, units: Sequence[Alternatives], device: Device, strict: bool
) -> Assessment:
    tools = choose_tools(inventory, device)
    if strict:
        results = [_judge(library, device) for unit in units for library in unit]
    else:
        results = [_best_alternative(unit, device) for unit in units]
        results = _excuse_optional(results, tools)
    return Assessment(_outcome(results, tools), tuple(results), tuple(tools))


def _judge(library: Library, device: Device) -> LibraryResult:
    judged = []
    for group in library.judged_groups:
        decision = decide(group, library, device)
        role = Role.GAP if decision.outcome is Outcome.FAILS else Role.RUNS
        judged.append(Judged(group, decision, role))
    return LibraryResult(library, tuple(judged))


def _best_alternative(unit: Alternatives, device: Device) -> LibraryResult:
    def badness(result: LibraryResult) -> tuple[float, bool, float, int]:
        gaps = result.having(Role.GAP)
        major, minor = result.library.toolkit or (0, 0)
        return (
            count(gaps) / result.modules,
            # A newer driver is the easier fix, so name the build that needs only that.
            any(item.decision.cause is Cause.NO_IMAGE for item in gaps),
            stall.estimate(item.decision for item in result.having(Role.RUNS)).seconds[1],
            -(major * 100 + minor),
        )

    results = [_allow_dispatch(_judge(library, device)) for library in unit]
    if len(results) == 1:
        return results[0]
    best = min(results, key=badness)
    return replace(best, passed_over=tuple(lib for lib in unit if lib is not best.library))


def _allow_dispatch(result: LibraryResult) -> LibraryResult:
    """Excuse what a library holds for other GPUs, provided that it supports this one."""
    if not structure.picks_kernels_per_gpu(result.library):
        return result
    with_sass = [
        item
        for item in result.having(Role.RUNS)
        if item.decision.image and item.decision.image.target.kind == SASS
    ]
    if not (core_runs(result) or count(with_sass) >= _SUPPORTED_SHARE * result.modules):
        return result
    result = result.with_role(Cause.NO_IMAGE, Role.FOR_OTHER_GPUS)
    judged = (
        item._replace(role=Role.ON_DEMAND)
        if with_sass
        and item.decision.cause in (None, Cause.PTX_TOO_NEW)
        and structure.is_on_demand_ptx(item.group, result.library)
        else item
        for item in result.judged
    )
    return replace(result, judged=tuple(judged))


def core_runs(result: LibraryResult) -> bool:
    """Whether the modules built for the most generations, which are the common code, load."""

    def has_image(item: Judged) -> bool:
        return item.decision.cause not in (Cause.NO_IMAGE, Cause.ONLY_LTO, Cause.UNKNOWN_KIND)

    general = [
        item
        for item in result.judged
        if structure.generations(item.group) and not structure.is_specialised(item.group)
    ]
    if not general:
        return any(map(has_image, result.judged))
    widest = max(structure.generations(item.group) for item in general)
    core = [item for item in general if structure.generations(item.group) == widest]
    return 2 * count(list(filter(has_image, core))) >= count(core)


def _excuse_optional(results: list[LibraryResult], tools: list[ToolChoice]) -> list[LibraryResult]:
    all_link_time = all(structure.is_link_time_code(i.group) for r in results for i in r.judged)
    if tools or not all_link_time:
        results = [result.with_role(Cause.ONLY_LTO, Role.LINK_TIME) for result in results]
    rest_runs = any(result.having(Role.RUNS) for result in _own(results)) or any(
        not tool.blocks and not tool.embedded for tool in tools
    )
    return [
        result.with_role(Cause.NO_IMAGE, Role.FOR_OTHER_GPUS)
        if rest_runs and structure.is_optional(result.library)
        else result
        for result in results
    ]


def _own(results: Sequence[LibraryResult]) -> Sequence[LibraryResult]:
    return [result for result in results if not structure.is_vendored(result.library)] or results


def _outcome(results: Sequence[LibraryResult], tools: Sequence[ToolChoice]) -> Outcome:
    if any(result.having(Role.GAP) for result in results) or any(tool.blocks for tool in tools):
        broken = sum(result.weight(Role.GAP) for result in _own(results))
        working = sum(result.weight(Role.RUNS) for result in _own(results))
        # A compiler stands for the code that it will produce; a working one excuses nothing
        # that is not tiny beside it.
        for tool in tools:
            if tool.blocks:
                broken += tool.compiler.size
            elif not tool.embedded and tool.compiler.size > 20 * (broken + working):
                working += tool.compiler.size
        return Outcome.FAILS if broken > working or not working else Outcome.PARTIAL
    running = [item.decision for result in results for item in result.having(Role.RUNS)]
    costs = {
        kind: sum(stall.estimate(d for d in running if d.outcome is kind).seconds)
        for kind in (Outcome.JIT, Outcome.RECOMPILE)
        if any(decision.outcome is kind for decision in running)
    }
    return max(costs, key=costs.__getitem__, default=Outcome.NATIVE)
