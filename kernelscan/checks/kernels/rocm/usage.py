"""Which bundles a package does not use on a GPU. Every such inference is a rule here."""

from __future__ import annotations

import re

from kernelscan.checks.kernels.decisions import Cause, Excuse, Judged, LibraryResult, excuse_for
from kernelscan.checks.kernels.kernel_families import families
from kernelscan.checks.kernels.rocm.loading import processors_of
from kernelscan.devices.amd import tables
from kernelscan.model.inventory import Library, ModuleGroup

# Composable Kernel's namespaces, which PyTorch builds for gfx942 and gfx950 alone.
_FOR_INSTINCT = re.compile(r"_ZN(2ck|7ck_tile)|.*gfx9")


def within_library(result: LibraryResult) -> LibraryResult:
    if not result.running:
        return result
    lacking = _without_image(result)
    result = result.excusing([i for i in lacking if is_picked_by_name(i.group)], Excuse.PER_GPU)
    result = result.excusing([i for i in lacking if is_for_instinct(i.group)], Excuse.INSTINCT)
    return result.excusing([i for i in lacking if _has_a_sibling(i, result)], Excuse.SIBLINGS)


def within_package(results: list[LibraryResult]) -> list[LibraryResult]:
    main_runs = any(result.running for result in results if result.unit.is_main)
    excused = []
    for result in results:
        if excuse := excuse_for(result.unit):
            result = result.excusing(result.judged, excuse)
        elif main_runs and not result.unit.is_main and is_optional(result.library):
            result = result.excusing(_without_image(result), Excuse.OPTIONAL)
        excused.append(result)
    return excused


def is_picked_by_name(group: ModuleGroup) -> bool:
    """Code for one processor that the runtime does not register, so its library chooses it."""
    return not group.registered and len(processors_of(group)) == 1


def is_for_instinct(group: ModuleGroup) -> bool:
    built = {tables.described(name).architecture for name in processors_of(group)}
    named = sum(bool(_FOR_INSTINCT.match(name)) for name in group.kernels)
    return built == {"CDNA"} and 2 * named > len(group.kernels)


def is_specialised(group: ModuleGroup) -> bool:
    return is_picked_by_name(group) or is_for_instinct(group)


def is_optional(library: Library) -> bool:
    return all(map(is_picked_by_name, library.judged_groups))


def _without_image(result: LibraryResult) -> list[Judged]:
    return [item for item in result.gaps if item.decision.cause in (Cause.NO_IMAGE, Cause.FEATURE)]


def _has_a_sibling(item: Judged, result: LibraryResult) -> bool:
    """A template that every bundle instantiates proves nothing, so the targets must not overlap."""
    own, wanted = processors_of(item.group), families(item.group)
    homes = (home.group for home in result.running if own.isdisjoint(processors_of(home.group)))
    return bool(wanted) and not wanted.difference(*map(families, homes))
