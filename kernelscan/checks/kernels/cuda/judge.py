"""Judge one package on NVIDIA GPUs."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import partial

from kernelscan.checks.kernels import roles, stall, variants
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.cuda import library_findings, package_findings, workload
from kernelscan.checks.kernels.cuda.assessment import Assessment, assess
from kernelscan.checks.kernels.cuda.compiler_findings import compiler_findings
from kernelscan.checks.kernels.cuda.loading import decide
from kernelscan.checks.kernels.cuda.summary import summarise
from kernelscan.checks.kernels.cuda.usage_findings import chosen_build, usage_findings
from kernelscan.checks.kernels.decisions import LibraryResult
from kernelscan.checks.verdict import Finding, ModuleCounts, Outcome, Verdict, gravest_first
from kernelscan.devices.nvidia import drivers, tables
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Inventory
from kernelscan.model.targets import SASS


class CudaJudge:
    def __init__(self, inventory: Inventory, around: PackageContext, strict: bool) -> None:
        self.inventory = inventory
        self._around = around
        self._strict = strict
        self._units = roles.components(inventory, self._around.python)
        # A wheel can hold a thousand libraries that were all built alike.
        alike = {(variants.shape(unit.builds), unit.role): unit for unit in self._units}
        self._distinct_units = list(alike.values())
        self._counted = roles.counted(self._units, inventory)
        self.not_judged = tuple(package_findings.not_judged(inventory, self._around))

    def assess(self, device: Device) -> Assessment:
        return assess(self.inventory, self._units, device, self._around, self._strict)

    def verdict(self, device: Device, most_kernels: int | None) -> Verdict:
        inventory = self.inventory
        notes = [*self.not_judged, *package_findings.unknown_gpu(device)]
        verdict = partial(
            Verdict,
            package=inventory.title,
            gpu=device.gpu,
            driver=device.driver.name,
            local=device.local,
            nodes=device.nodes,
        )
        assessment = self.assess(device)
        if not inventory.has_cuda_code and not assessment.faults:
            return verdict(
                outcome=Outcome.NO_CUDA_CODE,
                summary=_without_code(inventory),
                findings=(*package_findings.no_cuda_code(inventory), *notes),
            )
        counts = self._counts(device)
        minimum = self._minimum_driver(device, assessment)
        if unsupported := package_findings.unsupported_gpu(device):
            return verdict(
                outcome=Outcome.FAILS,
                summary="the driver does not support this GPU",
                modules=ModuleCounts(fails=sum(counts)),
                findings=(unsupported, *notes),
                minimum_driver=minimum,
            )
        cost = stall.total(self._stall(result, device) for result in assessment.libraries)
        explained = [
            *self._findings(assessment, device, most_kernels),
            *package_findings.cache_overflow(cost, device),
            *package_findings.assumed_driver(device, assessment.outcome),
            *notes,
        ]
        return verdict(
            outcome=assessment.outcome,
            summary="not used by the workload"
            if inventory.is_unused and not assessment.tools
            else summarise(assessment, explained, cost, device),
            modules=counts,
            findings=gravest_first(explained),
            stall_seconds=cost.seconds,
            typical_stall_seconds=cost.typical_seconds,
            largest_module_seconds=cost.largest_module_seconds,
            cache_bytes=cost.cache_bytes,
            minimum_driver=minimum,
        )

    def _stall(self, result: LibraryResult, device: Device) -> stall.Stall:
        return stall.of_library(result.running, result, device, self._around.is_dependency)

    def _counts(self, device: Device) -> ModuleCounts:
        counts: Counter[str] = Counter()
        for library in self._counted:
            for group in library.used if self.inventory.workload else library.judged_groups:
                counts[decide(group, library, device).outcome.value] += group.count
        return ModuleCounts(**counts)

    def _minimum_driver(self, device: Device, assessment: Assessment) -> str | None:
        """The oldest branch that adds no fault to those on the newest driver."""

        def faults(candidate: Device) -> int:
            units = self._distinct_units
            return assess(self.inventory, units, candidate, self._around, self._strict).faults

        newest = Device(device.gpu, drivers.newest_for(device.gpu.arch))
        best = assessment if device == newest else self.assess(newest)
        if best.outcome is Outcome.FAILS or device.gpu.arch not in tables.capabilities():
            return None
        unavoidable = faults(newest)
        branches = [Device(device.gpu, drivers.of_toolkit(row)) for row in tables.toolkits()]
        supported = [old for old in branches if not package_findings.unsupported_gpu(old)]
        index = bisect_left(supported, True, key=lambda old: faults(old) <= unavoidable)
        return supported[index].driver.name if index < len(supported) else None

    def _findings(
        self, assessment: Assessment, device: Device, most_kernels: int | None
    ) -> Iterator[Finding]:
        sass = [
            tables.current_number(target.arch)
            for result in assessment.libraries
            for item in result.judged
            for target in item.group.targets
            if target.kind == SASS
        ]
        is_newer = device.gpu.arch // 10 > max(sass, default=0) // 10
        outcome = assessment.outcome
        for result in assessment.libraries:
            yield from library_findings.gap_findings(result, device, outcome, most_kernels)
            yield from library_findings.stall_findings(result, device, self._around.is_dependency)
            yield from usage_findings(result, self.inventory, device, is_newer, most_kernels)
            yield from workload.counted_in_full(result, device)
            if result.judged and not self._strict:
                yield from chosen_build(result, self._around.framework)
        for tool in assessment.tools:
            yield from compiler_findings(tool, device, outcome)


def _without_code(inventory: Inventory) -> str:
    if inventory.generates_code:
        return "not judged"
    return "a ROCm build, for AMD GPUs only" if inventory.is_for_amd else "nothing to judge"
