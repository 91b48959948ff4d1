"""Judge packages that are installed together as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.devices.device import Device
from kernelscan.devices.drivers import Driver
from kernelscan.inventory.installation import InstalledSet
from kernelscan.predict import package_findings, stall
from kernelscan.predict.judge import Judge, every_gpu, installs_on
from kernelscan.predict.verdict import Finding, InstallationVerdict, Outcome, Verdict


class InstallationJudge:
    def __init__(
        self, installation: InstalledSet, *, strict: bool = False, all_kernels: bool = False
    ) -> None:
        self._installation = installation
        packages = installation.packages
        if any(compiler.tool == "nvrtc" for package in packages for compiler in package.compilers):
            # It is judged in the package that ships it.
            packages = tuple(replace(package, nvrtc_users=()) for package in packages)
        self.judges = [Judge(p, strict=strict, all_kernels=all_kernels) for p in packages]

    def matrix(self, driver: Driver | None = None) -> list[InstallationVerdict]:
        """A verdict for each capability on which the packages can be installed."""
        rows = zip(every_gpu(driver), *(j.matrix(driver) for j in self.judges), strict=True)
        return [
            self._combine(device, parts)
            for device, *parts in rows
            if installs_on(device.gpu, self._installation.packages)
        ]

    def verdict(self, device: Device) -> InstallationVerdict:
        return self._combine(device, [judge.verdict(device) for judge in self.judges])

    def _combine(self, device: Device, parts: Sequence[Verdict]) -> InstallationVerdict:
        """The worst outcome; among stalls, the kind that costs longer."""
        verdicts = [part for part in parts if part.outcome is not Outcome.NO_CUDA_CODE]
        ordered = sorted(verdicts, key=severity, reverse=True)
        outcome = ordered[0].outcome if ordered else Outcome.NO_CUDA_CODE
        if outcome in (Outcome.JIT, Outcome.RECOMPILE):
            outcome = max(
                (Outcome.JIT, Outcome.RECOMPILE),
                key=lambda kind: sum(sum(v.stall_seconds) for v in verdicts if v.outcome is kind),
            )
        at_fault = [
            verdict.package
            for verdict in ordered
            if verdict.outcome is not Outcome.NATIVE and verdict.outcome.runs == outcome.runs
        ]
        low, high = (round(sum(v.stall_seconds[end] for v in verdicts), 3) for end in (0, 1))
        cache_bytes = sum(verdict.cache_bytes for verdict in verdicts)
        shared: list[Finding] = []
        if sum(bool(verdict.cache_bytes) for verdict in verdicts) > 1:
            shared += package_findings.cache_overflow(stall.Stall(cache_bytes=cache_bytes), device)
        needed = [verdict.minimum_driver for verdict in verdicts if verdict.minimum_driver]
        hopeless = any(v.outcome is Outcome.FAILS and not v.minimum_driver for v in verdicts)
        summary = ", ".join(at_fault) if len(at_fault) < 3 else f"{len(at_fault)} packages"
        if outcome.runs and at_fault:
            summary = f"up to {wording.duration(high)}, in {summary}"
        return InstallationVerdict(
            package=self._installation.name,
            gpu=device.gpu,
            driver=device.driver.name,
            outcome=outcome,
            summary=summary,
            findings=(*(f for verdict in ordered for f in verdict.findings), *shared),
            stall_seconds=(low, high),
            cache_bytes=cache_bytes,
            minimum_driver=max(needed) if needed and not hopeless else None,
            local=device.local,
            at_fault=tuple(at_fault),
            parts=tuple(parts),
            shared_findings=tuple(shared),
        )


def severity(verdict: Verdict) -> tuple[int, float]:
    return (0 if verdict.outcome.runs else verdict.outcome.badness), verdict.stall_seconds[1]
