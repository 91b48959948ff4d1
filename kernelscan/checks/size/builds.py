"""A wheel as it would be if it were built with fewer targets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from kernelscan.checks.kernels.package import PackageCheck, backend_of
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.devices.naming import AnyDevice
from kernelscan.model.inventory import Inventory, Library, ModuleGroup
from kernelscan.model.targets import Target


class Build:
    """The wheel without some targets, judged by the same check as any other."""

    def __init__(self, wheel: Inventory, dropped: frozenset[Target], strict: bool) -> None:
        self.package = replace(
            wheel,
            libraries=tuple(_library(each, dropped) for each in wheel.libraries),
            rocm_libraries=tuple(_library(each, dropped) for each in wheel.rocm_libraries),
        )
        self._check = PackageCheck(self.package, strict=strict)
        self._verdicts: dict[AnyDevice, Verdict] = {}

    def verdict(self, device: AnyDevice) -> Verdict:
        if device not in self._verdicts:
            self._verdicts[device] = self._check.verdict(device)
        return self._verdicts[device]

    def choices(self, device: AnyDevice) -> list[tuple[Target | None, int]]:
        """For each group of modules: the target that the driver loads, if any, and their number.

        The groups have the same order in every build of a wheel.
        """
        backend = backend_of(device.gpu.vendor)
        found = []
        for library in self.package.seen_by(device.gpu.vendor).libraries:
            for group in library.judged_groups:
                decision = backend.decide(group, library, device)
                image = decision.image if decision.outcome.runs else None
                found.append((image.target if image else None, group.count))
        return found

    def loaded_targets(self, device: AnyDevice) -> frozenset[Target]:
        return frozenset(target for target, _ in self.choices(device) if target)


def still_serves(before: Verdict, after: Verdict) -> bool:
    """Whether a GPU runs all that it ran before, with or without a stall."""
    if after.outcome.runs or before.outcome >= Outcome.FAILS:
        return True
    return after.outcome is before.outcome and _gaps(after) <= _gaps(before)


def _gaps(verdict: Verdict) -> int:
    return sum(each.modules for each in verdict.findings if each.outcome and not each.outcome.runs)


def _library(library: Library, dropped: frozenset[Target]) -> Library:
    def groups(old: Iterable[ModuleGroup]) -> tuple[ModuleGroup, ...]:
        return tuple(_group(group, dropped) for group in old)

    every = (*library.groups, *library.relocatable, *library.embedded)
    if all(dropped.isdisjoint(group.targets) for group in every):
        return library
    return replace(
        library,
        groups=groups(library.groups),
        relocatable=groups(library.relocatable),
        embedded=groups(library.embedded),
    )


def _group(group: ModuleGroup, dropped: frozenset[Target]) -> ModuleGroup:
    rows = zip(group.images, group.sizes, strict=True)
    kept = [(image, size) for image, size in rows if image.target not in dropped]
    if not kept:
        # Its kernels are still called, so it stays as a module that holds no code.
        return replace(group, images=tuple(image._replace(empty=True) for image in group.images))
    images, sizes = zip(*kept, strict=True)
    return replace(group, images=images, sizes=sizes)
