"""Judge one package on any number of devices."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from kernelscan import wording
from kernelscan.devices import drivers, gpus, tables
from kernelscan.devices.device import Device
from kernelscan.inventory.model import Inventory, dotted
from kernelscan.inventory.targets import SASS
from kernelscan.predict import library_findings, package_findings, stall, structure
from kernelscan.predict.loading import Cause, decide
from kernelscan.predict.rollup import Assessment, Role, assess
from kernelscan.predict.verdict import SEVERITIES, Finding, ModuleCounts, Outcome, Rule, Verdict

_SAMPLED_KERNELS = 6


class Judge:
    def __init__(
        self, inventory: Inventory, *, strict: bool = False, all_kernels: bool = False
    ) -> None:
        self.inventory = inventory
        self._strict = strict
        self._matrices: dict[drivers.Driver | None, list[Verdict]] = {}
        self._most_kernels = None if all_kernels else _SAMPLED_KERNELS
        self._units = structure.units(inventory)
        # A wheel can hold a thousand libraries that were all built alike.
        self._distinct_units = list({structure.shape(unit): unit for unit in self._units}.values())
        # Copies are judged once, but they are counted.
        self._counted = [unit[0] for unit in self._units if unit[0].kind == "loose"]
        self._counted += [library for library in inventory.libraries if library.kind == "binary"]

    def matrix(self, driver: drivers.Driver | None = None) -> list[Verdict]:
        """One verdict for each capability that has a product, without kernel names."""
        if driver not in self._matrices:
            self._matrices[driver] = [self._verdict(device, 0) for device in every_gpu(driver)]
        return self._matrices[driver]

    def verdict(self, device: Device) -> Verdict:
        return self._verdict(device, self._most_kernels)

    def _verdict(self, device: Device, most_kernels: int | None) -> Verdict:
        inventory = self.inventory
        notes = [*package_findings.not_judged(inventory), *package_findings.unknown_gpu(device)]
        verdict = partial(
            Verdict,
            package=inventory.title,
            gpu=device.gpu,
            driver=device.driver.name,
            local=device.local,
        )
        if not inventory.has_cuda_code:
            findings = (package_findings.no_cuda_code(inventory), *notes)
            return verdict(
                outcome=Outcome.NO_CUDA_CODE, summary="nothing to judge", findings=findings
            )
        counts = self._counts(device)
        assessment = self._assess(device)
        minimum = self._minimum_driver(device, assessment)
        if unsupported := package_findings.unsupported_gpu(device):
            return verdict(
                outcome=Outcome.FAILS,
                summary="the driver does not support this GPU",
                modules=ModuleCounts(fails=sum(counts)),
                findings=(unsupported, *notes),
                minimum_driver=minimum,
            )
        cost = stall.estimate(assessment.running)
        explained = [
            *self._findings(assessment, device, most_kernels),
            *package_findings.cache_overflow(cost, device),
            *notes,
        ]
        explained.sort(
            key=lambda f: (SEVERITIES.index(f.severity), -f.stall_seconds[1], -f.modules)
        )
        return verdict(
            outcome=assessment.outcome,
            summary=_summary(assessment, explained, cost, device),
            modules=counts,
            findings=tuple(explained),
            stall_seconds=cost.seconds,
            largest_module_seconds=cost.largest_module_seconds,
            cache_bytes=cost.cache_bytes,
            minimum_driver=minimum,
        )

    def _assess(self, device: Device) -> Assessment:
        return assess(self.inventory, self._units, device, self._strict)

    def _counts(self, device: Device) -> ModuleCounts:
        counts: Counter[str] = Counter()
        for library in self._counted:
            for group in library.judged_groups:
                counts[decide(group, library, device).outcome.value] += group.count
        return ModuleCounts(**counts)

    def _minimum_driver(self, device: Device, assessment: Assessment) -> str | None:
        """The oldest branch that adds no fault to those on the newest driver."""

        def faults(candidate: Device) -> int:
            return assess(self.inventory, self._distinct_units, candidate, self._strict).faults

        newest = Device.of(device.gpu)
        best = assessment if device == newest else self._assess(newest)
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
        is_newer = device.gpu.arch > max(sass, default=0)
        for result in assessment.libraries:
            yield from library_findings.gap_findings(
                result, device, assessment.outcome, most_kernels
            )
            yield from library_findings.stall_findings(result, device)
            yield from library_findings.inference_findings(result, device, is_newer, most_kernels)
        for tool in assessment.tools:
            yield from package_findings.compiler_findings(tool, device, assessment.outcome)


def every_gpu(driver: drivers.Driver | None) -> list[Device]:
    """A device for each capability that has a product."""
    archs = [known.arch for known in tables.capabilities().values() if known.examples]
    return [Device.of(gpus.of_arch(arch), driver) for arch in archs]


def installs_on(gpu: gpus.Gpu, packages: Iterable[Inventory]) -> bool:
    """A Jetson takes only wheels for Arm."""
    platforms = (package.platform or "any" for package in packages)
    return not tables.is_jetson(gpu.arch) or all(p == "any" or "aarch64" in p for p in platforms)


def installable(verdicts: Iterable[Verdict], *packages: Inventory) -> list[Verdict]:
    return [verdict for verdict in verdicts if installs_on(verdict.gpu, packages)]


def _summary(
    assessment: Assessment, findings: list[Finding], cost: stall.Stall, device: Device
) -> str:
    """The reason for an outcome, in a few words."""
    rules = {finding.rule for finding in findings if finding.severity != "note"}
    if assessment.outcome.runs:
        parts = []
        if assessment.outcome is not Outcome.NATIVE:
            parts.append(f"up to {wording.duration(cost.seconds[1])} on first use")
        if Rule.CACHE_OVERFLOW in rules:
            parts.append("overflows the cache")
        if Rule.SPECIALIZED_CODE in rules:
            parts.append("some code may not run")
        return "; ".join(parts)
    broken = [result for result in assessment.libraries if result.having(Role.GAP)]
    if not broken:
        compiler = next(tool.compiler for tool in assessment.tools if tool.blocks)
        age = "old" if Rule.COMPILER_TOO_OLD in rules else "new"
        return f"its {compiler.tool} {dotted(compiler.version or ())} is too {age}"
    worst = max(broken, key=lambda result: result.weight(Role.GAP))
    gaps = worst.having(Role.GAP)
    decision = max(gaps, key=lambda item: item.group.weight).decision
    if decision.needs:
        return f"needs {drivers.requirement(decision.needs)}"
    if decision.cause is Cause.JIT_DISABLED:
        return "PTX JIT is disabled"
    if decision.cause is Cause.UNKNOWN_KIND:
        return "code of an unknown kind"
    if assessment.outcome is Outcome.FAILS:
        return "no kernel image"
    name = library_findings.file_name(worst.library)
    first = min((t for item in worst.judged for t in item.group.targets), key=lambda t: t.arch)
    if first.arch > device.gpu.arch:
        return f"{name} starts at sm_{first.arch}"
    return f"no kernel image in {'part of ' if worst.having(Role.RUNS) else ''}{name}"
