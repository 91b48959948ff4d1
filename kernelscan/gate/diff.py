"""What changed between two builds of a package."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelscan import wording
from kernelscan.devices.device import Device
from kernelscan.devices.drivers import Driver, newest_for
from kernelscan.gate.matching import pair_libraries
from kernelscan.inventory.model import Inventory, Library, bytes_per_target, targets_of
from kernelscan.inventory.targets import SASS, Target, in_order
from kernelscan.predict import advice, structure
from kernelscan.predict.judge import Judge, every_gpu, installs_on
from kernelscan.predict.verdict import Finding, Outcome, Rule, Severity, Verdict

# A report by an earlier reader is compared only on what that reader could see.
_READER_WITH_LINKS = 2


class GpuChange(NamedTuple):
    old: Verdict
    new: Verdict
    worse: bool
    # With an unchanged outcome: the libraries that broke.
    only_in: frozenset[str | None] | None = None


class LibraryChange(NamedTuple):
    old_path: str | None
    new_path: str | None
    gained: tuple[Target, ...]
    lost: tuple[Target, ...]

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""


class SizeChange(NamedTuple):
    target: str
    old: int
    new: int


@dataclass(frozen=True)
class Diff:
    old: Inventory
    gpus: tuple[GpuChange, ...]
    libraries: tuple[LibraryChange, ...]
    sizes: tuple[SizeChange, ...]
    findings: tuple[Finding, ...]


def compare(
    old: Inventory,
    new: Inventory,
    *,
    driver: Driver | None = None,
    strict: bool = False,
    only: Sequence[Device] = (),
) -> Diff:
    if old.reader_version < _READER_WITH_LINKS:
        new = replace(new, binaries=(), ptx_callers=())

    def verdicts(inventory: Inventory) -> list[Verdict]:
        judge = Judge(inventory, strict=strict)
        return [judge.verdict(device) for device in devices]

    devices = only or _every_device(driver, old, new)
    pairs = pair_libraries(structure.judged_libraries(old), structure.judged_libraries(new))
    old_path = {after.path: before.path for before, after in pairs if before and after}
    both = list(zip(verdicts(old), verdicts(new), strict=True))
    gpus = []
    for before, after in both:
        was_broken = _broken(before)
        broke = frozenset(p for p in _broken(after) if old_path.get(p or "", p) not in was_broken)
        if step := after.outcome.badness - before.outcome.badness:
            gpus.append(GpuChange(before, after, worse=step > 0))
        elif after.outcome is Outcome.PARTIAL and broke:
            gpus.append(GpuChange(before, after, worse=True, only_in=broke))
    changes = [_library_change(before, after) for before, after in pairs]
    changes = [change for change in changes if change.gained or change.lost]
    findings = (
        *_regressions(gpus, old),
        *_raised_drivers(both, old, "warning" if driver else "error"),
        *(_lost_targets(change) for change in changes if change.lost),
    )
    return Diff(old, tuple(gpus), tuple(changes), _sizes(old, new), findings)


def _every_device(driver: Driver | None, old: Inventory, new: Inventory) -> list[Device]:
    """A Jetson that is assumed to have an old driver is also compared on the newest."""
    devices = [device for device in every_gpu(driver) if installs_on(device.gpu, (old, new))]
    newest = [Device(device.gpu, driver or newest_for(device.gpu.arch)) for device in devices]
    return list(dict.fromkeys([*devices, *newest]))


def describe_gpus(verdicts: Sequence[Verdict]) -> str:
    return wording.listed(dict.fromkeys(verdict.gpu.by_example for verdict in verdicts), 24)


def _broken(verdict: Verdict) -> set[str | None]:
    return {finding.library for finding in verdict.findings if finding.severity == "error"}


def _library_change(old: Library | None, new: Library | None) -> LibraryChange:
    def targets(library: Library | None) -> list[Target]:
        return targets_of([*library.judged_groups, *library.relocatable]) if library else []

    before, after = targets(old), targets(new)
    return LibraryChange(
        old.path if old else None,
        new.path if new else None,
        gained=tuple(target for target in after if target not in before),
        lost=tuple(target for target in before if target not in after),
    )


def _lost_targets(change: LibraryChange) -> Finding:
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


def _sizes(old: Inventory, new: Inventory) -> tuple[SizeChange, ...]:
    before, after = (
        bytes_per_target(g for lib in package.libraries for g in lib.groups + lib.relocatable)
        for package in (old, new)
    )
    targets = in_order(before | after)
    return tuple(SizeChange(str(t), before.get(t, 0), after.get(t, 0)) for t in targets)


def _regressions(changes: Sequence[GpuChange], old: Inventory) -> Iterator[Finding]:
    alike: dict[tuple[Outcome, Outcome, Rule, str | None], list[Verdict]] = defaultdict(list)
    for change in changes:
        if change.worse:
            # One finding for each library at fault, so that ignoring one cannot hide another.
            outcome = change.new.outcome
            causes = [f for f in change.new.findings if f.outcome is outcome]
            causes = [f for f in causes if not change.only_in or f.library in change.only_in]
            for rule, library in dict.fromkeys((f.rule, f.library) for f in causes):
                alike[change.old.outcome, outcome, rule, library].append(change.new)
    for (before, after, rule, library), verdicts in alike.items():
        cause = next(f for f in verdicts[0].findings if (f.rule, f.library) == (rule, library))
        fix = cause.maintainer_advice
        if rule in (Rule.NO_KERNEL_IMAGE, Rule.PTX_JIT, Rule.SASS_RECOMPILE):
            fix = "restore the lost targets, or " + advice.add_targets(
                [Target(SASS, verdict.gpu.arch) for verdict in verdicts]
            )
        change_text = (
            f"{before} in {old.title}, now {after}" if before != after else "more is broken"
        )
        yield Finding(
            rule=Rule.REGRESSION,
            severity="error",
            library=library,
            message=f"{describe_gpus(verdicts)}: {change_text} ({rule}).",
            maintainer_advice=fix,
            error=cause.error,
        )


def _raised_drivers(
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
            f"{describe_gpus(verdicts)}.",
            maintainer_advice="build with the earlier toolkit, or state the oldest driver that "
            "you support with --driver.",
        )
