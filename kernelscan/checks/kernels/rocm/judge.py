"""Judge one package on AMD GPUs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from kernelscan.checks.kernels import roles
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.findings import file_name
from kernelscan.checks.kernels.rocm import (
    device_findings,
    library_findings,
    overrides,
    package_findings,
)
from kernelscan.checks.kernels.rocm.assessment import Assessment, Setting, assess
from kernelscan.checks.kernels.rocm.loading import decide
from kernelscan.checks.verdict import Finding, ModuleCounts, Outcome, Rule, Verdict, gravest_first
from kernelscan.devices.amd.device import OVERRIDE, AmdDevice
from kernelscan.devices.amd.gpus import AmdGpu, of_processor
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import AMD


class RocmJudge:
    def __init__(self, package: Inventory, around: PackageContext, strict: bool) -> None:
        self._package = package
        self._around = around
        self._strict = strict
        self._units = roles.components(package.seen_by(AMD), around.python)
        self._counted = roles.counted(self._units, package.seen_by(AMD))
        self.not_judged = tuple(package_findings.not_judged(package, strict))

    def verdict(self, device: AmdDevice, most_kernels: int | None) -> Verdict:
        package = self._package
        # Windows ignores the variable.
        device = device._replace(override=None) if self._is_for_windows else device
        gpu = device.taken_for or device.gpu
        notes = [
            *package_findings.not_judged(package, self._strict, gpu),
            *device_findings.unknown_gpu(device.gpu),
        ]
        verdict = partial(
            Verdict,
            package=package.title,
            gpu=device.gpu,
            driver=device.driver_name,
            local=device.local,
            nodes=device.nodes,
        )
        if not self._units and not package.rocm_damage:
            why = list(package_findings.no_rocm_code(package))
            summary = _without_code(package)
            return verdict(outcome=Outcome.NO_CUDA_CODE, summary=summary, findings=(*why, *notes))
        counts, about_override = self._counts(gpu), list(overrides.findings(device))
        if device.taken_for is None:
            return verdict(
                outcome=Outcome.FAILS,
                summary=about_override[0].brief,
                modules=ModuleCounts(fails=sum(counts)),
                findings=(*about_override, *notes),
            )
        host = None if package.ships_hip or self._around.has_runtime else device.release
        setting = Setting(gpu, host, self._around.framework or device.release)
        assessment = self._assess(setting)
        explained = self._findings(assessment, setting, device, most_kernels)
        findings = gravest_first([*explained, *about_override, *notes])
        return verdict(
            outcome=assessment.outcome,
            summary=self._summary(assessment, findings, gpu),
            modules=counts,
            findings=findings,
            rocm=assessment.needs,
        )

    @cached_property
    def _is_for_windows(self) -> bool:
        binaries = (lib.path.lower() for lib in self._package.rocm_libraries)
        is_tagged = (self._package.platform or "").startswith("win")
        return is_tagged or any(path.endswith((".dll", ".pyd", ".exe")) for path in binaries)

    def _assess(self, setting: Setting) -> Assessment:
        assessment = assess(self._package, self._units, setting, self._strict)
        is_damaged = bool(self._package.rocm_damage)
        return assessment._replace(outcome=Outcome.FAILS) if is_damaged else assessment

    def _counts(self, gpu: AmdGpu) -> ModuleCounts:
        counts: Counter[str] = Counter()
        for library in self._counted:
            for group in library.judged_groups:
                counts[decide(group, gpu).outcome.value] += group.count
        return ModuleCounts(**counts)

    def _findings(
        self, assessment: Assessment, setting: Setting, device: AmdDevice, most_kernels: int | None
    ) -> Iterator[Finding]:
        def outcome_on(other: AmdGpu) -> Outcome:
            return self._assess(setting._replace(gpu=other)).outcome

        outcome, gpu = assessment.outcome, setting.gpu
        way_out = "" if outcome.runs else self._way_out(setting, device)
        yield from package_findings.damage(self._package)
        for choice in assessment.choices:
            gaps = library_findings.gap_findings(
                choice, self._package, setting, outcome, most_kernels
            )
            for gap in gaps:
                lead = way_out * (gap.rule is Rule.NO_KERNEL_IMAGE)
                yield replace(gap, installer_advice=lead + gap.installer_advice)
            yield from library_findings.fallback_findings(choice.result, gpu)
            yield from library_findings.usage_findings(choice.result, self._package, gpu)
            if not self._strict:
                yield from library_findings.chosen_build(choice, setting)
        yield from device_findings.assumed_features(gpu, outcome, outcome_on)
        overridden = (device._replace(gpu=idle).taken_for or idle for idle in device.idle)
        yield from device_findings.integrated(
            device._replace(idle=tuple(overridden)), outcome, outcome_on
        )

    def _way_out(self, setting: Setting, device: AmdDevice) -> str:
        """What would make these very files work, as the start of a sentence."""
        if device.override and self._assess(setting._replace(gpu=device.gpu)).outcome.runs:
            return f"unset {OVERRIDE}, or "
        ways = ""
        if setting.chooses_by and (free := self._assess(Setting(setting.gpu))).outcome.runs:
            ways = f"use ROCm {free.needs}, whose build has code for this GPU, or "
        report = None if self._is_for_windows else overrides.known_to_work(device.gpu.processor)
        if (
            report
            and self._assess(setting._replace(gpu=of_processor(report.processor))).outcome.runs
        ):
            ways += f"set {report.setting} ({report.experience}), or "
        return ways

    def _summary(self, assessment: Assessment, findings: Sequence[Finding], gpu: AmdGpu) -> str:
        if not assessment.outcome.runs:
            return _why_not(assessment, findings)
        doubts = {finding.rule for finding in findings if finding.severity != "note"}
        rules, data = {finding.rule for finding in findings}, self._package.rocm_data
        tensile = [place for place in data if place.kind == "Tensile"]
        remarks = {
            AMD.pass_means: assessment.outcome is Outcome.NATIVE,
            "compiles SPIR-V on first use (not measured)": assessment.outcome is Outcome.JIT,
            f"only with ROCm {assessment.needs}": Rule.ALTERNATIVE_LIBRARIES in doubts,
            "by a generic target (not measured)": Rule.GENERIC_TARGET in rules,
            f"as {gpu.processor}, by an override": Rule.GFX_OVERRIDE in rules,
            "some of it is not judged": bool(data),
            "Tensile's files do not name it": any(
                package_findings.is_left_out(d, gpu) for d in tensile
            ),
        }
        return "; ".join(remark for remark, holds in remarks.items() if holds)


def _why_not(assessment: Assessment, findings: Sequence[Finding]) -> str:
    cause = next(finding for finding in findings if finding.outcome is assessment.outcome)
    if cause.rule is not Rule.NO_KERNEL_IMAGE:
        return cause.brief
    if assessment.outcome is Outcome.FAILS:
        return "no code for this GPU"
    result = next(result for result in assessment.libraries if result.library.path == cause.library)
    return f"no code for this GPU in {'part of ' * bool(result.running)}{file_name(result.library)}"


def _without_code(package: Inventory) -> str:
    if package.rocm_data or package_findings.makes_code(package):
        return "not judged"
    is_cuda_only = package_findings.is_cuda_only(package)
    return "a CUDA build, for NVIDIA GPUs only" if is_cuda_only else "nothing to judge"
