"""Compare two builds of a package, for each vendor that either has code for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelscan.checks.kernels import variants
from kernelscan.checks.kernels.package import PackageCheck, backend_of
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.model.inventory import Inventory, Library, as_filed, bytes_per_target, targets_of
from kernelscan.model.targets import Target, in_order
from kernelscan.model.vendors import VENDORS, Vendor
from kernelscan.policy import diff_findings
from kernelscan.policy.changes import Diff, GpuChange, LibraryChange, SizeChange
from kernelscan.policy.matching import pair_libraries
from kernelscan.policy.settings import Settings

_READER_WITH_LINKS = 2
_READER_WITH_EMBEDDED_CODE = 4


def compare(
    old: Inventory,
    new: Inventory,
    settings: Settings,
    vendors: Sequence[Vendor],
    only: Sequence[AnyDevice] = (),
) -> Diff:
    """On the devices in `only`, or else on every GPU of these vendors."""
    new = _as_seen_by(old.reader_version, new)
    asked = {device.gpu.vendor for device in only} or set(settings.asked_vendors)
    parts = []
    for vendor in [vendor for vendor in VENDORS if vendor in asked] if only else vendors:
        is_wanted = vendor in asked or asked.isdisjoint(vendors)
        is_subject = vendor in asked or vendor is vendors[0]
        if unaware := [p for p in (old, new) if p.reader_version < vendor.read_from]:
            parts.append(
                Diff(old, findings=(diff_findings.not_compared(unaware[0], vendor),) * is_subject)
            )
            continue
        devices = [device for device in only if device.gpu.vendor is vendor]
        part = _of_vendor(old, new, vendor, settings, devices)
        # A gate that names one vendor's GPUs or targets is not stopped by the other's.
        findings = part.findings if is_wanted else tuple(f.without_effect() for f in part.findings)
        is_shown = part.libraries or is_subject
        parts.append(replace(part, findings=findings, sizes=part.sizes if is_shown else ()))
    return Diff(
        old,
        tuple(change for part in parts for change in part.gpus),
        tuple(change for part in parts for change in part.libraries),
        tuple(change for part in parts for change in part.sizes),
        tuple(finding for part in parts for finding in part.findings),
    )


def _of_vendor(
    old: Inventory, new: Inventory, vendor: Vendor, settings: Settings, only: Sequence[AnyDevice]
) -> Diff:
    backend, driver = backend_of(vendor), settings.parsed_driver
    devices = only or [
        device
        for device in backend.compared_devices(driver)
        if backend.installs_on(device.gpu, (old, new))
    ]
    judges = PackageCheck(old, strict=settings.strict), PackageCheck(new, strict=settings.strict)
    both = [(judges[0].verdict(device), judges[1].verdict(device)) for device in devices]
    old, new = old.seen_by(vendor), new.seen_by(vendor)
    pairs = pair_libraries(variants.judged_libraries(old), variants.judged_libraries(new))
    old_path = {after.path: before.path for before, after in pairs if before and after}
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
        *diff_findings.regressions(gpus, old),
        *diff_findings.lost_kernels(old, new, devices, gpus),
        *diff_findings.raised_drivers(both, old, "warning" if driver else "error"),
        *diff_findings.raised_releases(both, old),
        *(diff_findings.lost_targets(change) for change in changes if change.lost),
    )
    return Diff(old, tuple(gpus), tuple(changes), _sizes(old, new), findings)


def _as_seen_by(reader_version: int, package: Inventory) -> Inventory:
    """A report by an earlier reader is compared only on what that reader could see."""
    if reader_version < _READER_WITH_LINKS:
        package = replace(package, binaries=(), ptx_callers=())
    if reader_version < _READER_WITH_EMBEDDED_CODE:
        visible = (
            replace(
                lib, groups=as_filed(lib.groups), relocatable=as_filed(lib.relocatable), embedded=()
            )
            for lib in package.libraries
            if not lib.in_archive
        )
        package = replace(package, libraries=tuple(visible))
    return package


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


def _sizes(old: Inventory, new: Inventory) -> tuple[SizeChange, ...]:
    before, after = (
        bytes_per_target(g for lib in package.libraries for g in lib.groups + lib.relocatable)
        for package in (old, new)
    )
    targets = in_order(before | after)
    return tuple(SizeChange(str(t), before.get(t, 0), after.get(t, 0)) for t in targets)
