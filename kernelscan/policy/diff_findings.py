"""Which of the changes between two builds are faults."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernelscan import wording
from kernelscan.checks.kernels.kernel_names import readable
from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.verdict import Finding, Outcome, Rule, Severity, Verdict
from kernelscan.devices.naming import AnyDevice, AnyGpu
from kernelscan.model import library_names
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import Vendor
from kernelscan.policy.changes import GpuChange, LibraryChange
from kernelscan.policy.kernels import KernelComparison, Lost

_KERNELS_SHOWN = 6


def not_compared(report: Inventory, vendor: Vendor) -> Finding:
    return Finding(
        rule=Rule.NOT_JUDGED,
        severity="warning",
        message=f"the report of {report.title} is from a release that did not read "
        f"{vendor.platform} code, so that code was not compared.",
        maintainer_advice="save the report again.",
    )


def lost_kernels(
    old: Inventory, new: Inventory, devices: Sequence[AnyDevice], reported: Sequence[GpuChange]
) -> Iterator[Finding]:
    """Those of libraries that no worse outcome has been blamed on, in any of their builds."""
    blamed = {
        (c.new.gpu, library_names.variant_key(path or ""))
        for c in reported
        if c.worse
        for path in c.blamed
    }
    comparison = KernelComparison(old, new)
    alike: dict[Lost, dict[AnyGpu, None]] = defaultdict(dict)
    for device in devices:
        if backend_of(device.gpu.vendor).is_supported(device):
            for lost in comparison.lost_on(device):
                if (device.gpu, library_names.variant_key(lost.library)) not in blamed:
                    alike[lost][device.gpu] = None
    for lost, gpus in alike.items():
        names = wording.listed((gpu.by_example for gpu in gpus), 24)
        yield Finding(
            rule=Rule.REGRESSION,
            severity="error",
            library=lost.library,
            message=f"{names}: {wording.counted(len(lost.kernels), 'kernel')} ran in {old.title}, "
            "and can no longer.",
            maintainer_advice=_restore(gpus),
            error=backend_of(next(iter(gpus)).vendor).no_image_error,
            kernels=tuple(dict.fromkeys(map(readable, lost.kernels[:_KERNELS_SHOWN]))),
        )


def _restore(gpus: Iterable[AnyGpu]) -> str:
    targets = list(dict.fromkeys(gpu.target for gpu in gpus))
    return f"restore the lost targets, or {backend_of(targets[0].vendor).add_targets(targets)}"


def _named(verdicts: Sequence[Verdict]) -> str:
    return wording.listed(dict.fromkeys(verdict.gpu.by_example for verdict in verdicts), 24)


def lost_targets(change: LibraryChange) -> Finding:
    lost = wording.listed(change.lost, 16)
    message = f"no longer has {lost}." if change.new_path else f"is gone; it had {lost}."
    fix = "restore what was lost, or save a new baseline if this is intended."
    return Finding(
        rule=Rule.TARGET_LOST,
        severity="warning",
        library=change.path,
        message=message,
        maintainer_advice=fix,
    )


def regressions(changes: Sequence[GpuChange], old: Inventory) -> Iterator[Finding]:
    alike: dict[tuple[str, str, Rule, str | None], list[Verdict]] = defaultdict(list)
    for change in changes:
        if change.worse:
            # One finding for each library at fault, so that ignoring one cannot hide another.
            for rule, library in dict.fromkeys((f.rule, f.library) for f in change.causes):
                alike[change.old.label, change.new.label, rule, library].append(change.new)
    for (before, after, rule, library), verdicts in alike.items():
        cause = next(f for f in verdicts[0].findings if (f.rule, f.library) == (rule, library))
        fix = cause.maintainer_advice
        if rule in (Rule.NO_KERNEL_IMAGE, Rule.PTX_JIT, Rule.SASS_RECOMPILE, Rule.SPIRV_JIT):
            fix = _restore(verdict.gpu for verdict in verdicts)
        change_text = (
            f"{before} in {old.title}, now {after}" if before != after else "more is broken"
        )
        yield Finding(
            rule=Rule.REGRESSION,
            severity="error",
            library=library,
            message=f"{_named(verdicts)}: {change_text} ({rule}).",
            maintainer_advice=fix,
            error=cause.error,
        )


def raised_drivers(
    both: Sequence[tuple[Verdict, Verdict]], old: Inventory, severity: Severity
) -> Iterator[Finding]:
    raised: dict[tuple[int, int], list[Verdict]] = defaultdict(list)
    for before, after in both:
        if before.minimum_driver and after.minimum_driver and after.outcome is not Outcome.FAILS:
            branches = int(before.minimum_driver), int(after.minimum_driver)
            if branches[1] > branches[0]:
                raised[branches].append(after)
    for (was, now), verdicts in raised.items():
        yield Finding(
            rule=Rule.DRIVER_RAISED,
            severity=severity,
            message=f"the oldest driver rose from {was} in {old.title} to {now} for "
            f"{_named(verdicts)}.",
            maintainer_advice="build with the earlier toolkit, or state the oldest driver that "
            "you support with --driver.",
        )


def raised_releases(both: Sequence[tuple[Verdict, Verdict]], old: Inventory) -> Iterator[Finding]:
    """Only a warning, because the first release for some formats is not known."""
    raised: dict[tuple[str | None, str | None], list[Verdict]] = defaultdict(list)
    for before, after in both:
        both_run = before.outcome.runs and after.outcome.runs
        if both_run and before.rocm and after.rocm and after.rocm.oldest > before.rocm.oldest:
            raised[before.minimum_rocm, after.minimum_rocm].append(after)
    for (was, now), verdicts in raised.items():
        yield Finding(
            rule=Rule.DRIVER_RAISED,
            severity="warning",
            message=f"the oldest ROCm rose from {was} in {old.title} to {now} for "
            f"{_named(verdicts)}.",
            maintainer_advice="build with the earlier release too, if you support it.",
            inferred=True,
        )
