"""Decide every module of a package, and set aside those that nobody will load."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelscan.checks.kernels import embedded, stall, variants
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.cuda import usage, workload
from kernelscan.checks.kernels.cuda.compilers import ToolChoice, choose_tools
from kernelscan.checks.kernels.cuda.loading import decide, lacking_link_inputs
from kernelscan.checks.kernels.decisions import Cause, Decision, Judged, LibraryResult, count
from kernelscan.checks.kernels.roles import Component
from kernelscan.checks.kernels.rollup import outcome_of
from kernelscan.checks.verdict import Outcome
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Inventory, Library, Version


@dataclass(frozen=True)
class Assessment:
    outcome: Outcome
    libraries: tuple[LibraryResult, ...]
    tools: tuple[ToolChoice, ...]

    @property
    def faults(self) -> int:
        gaps = sum(count(result.gaps) for result in self.libraries)
        return gaps + sum(tool.blocks for tool in self.tools)


def assess(
    inventory: Inventory,
    units: Sequence[Component],
    device: Device,
    around: PackageContext,
    strict: bool,
) -> Assessment:
    tools = choose_tools(inventory, device, around, strict)
    if strict:
        results = [_decided(library, unit, device) for unit in units for library in unit.builds]
    else:
        limit = embedded.helper_limit(inventory)
        results = [_loaded_build(unit, device, around, limit) for unit in units]
        results = usage.within_package(results, bool(inventory.compilers))
    if use := inventory.workload:
        results = [workload.narrowed(result, use, device) for result in results]
        tools = [tool for tool in tools if workload.is_called(tool, use)]
    return Assessment(
        outcome_of(results, [not tool.blocks for tool in tools]), tuple(results), tuple(tools)
    )


def _decided(library: Library, unit: Component, device: Device) -> LibraryResult:
    judged = [Judged(group, decide(group, library, device)) for group in library.judged_groups]
    dropped = Decision(Outcome.FAILS, Cause.LINK_GAP)
    judged += (Judged(group, dropped) for group in lacking_link_inputs(library, device))
    return LibraryResult(library, unit, tuple(judged))


def _loaded_build(
    unit: Component, device: Device, around: PackageContext, helper_limit: int
) -> LibraryResult:
    """The best of the builds that the package could load."""

    def badness(result: LibraryResult) -> tuple[float, bool, float, Version]:
        major, minor = result.library.toolkit or (0, 0)
        return (
            count(result.gaps) / result.modules,
            # A newer driver is the easier fix, so name the build that needs only that.
            any(item.decision.cause is Cause.NO_IMAGE for item in result.gaps),
            stall.estimate(item.decision for item in result.running).seconds[1],
            (-major, -minor),
        )

    results = [
        usage.within_library(
            _decided(build, unit, device), device.gpu.arch, around.is_dependency, helper_limit
        )
        for build in variants.builds_for(unit.builds, around.framework)
    ]
    return results[0] if len(results) == 1 else min(results, key=badness)
