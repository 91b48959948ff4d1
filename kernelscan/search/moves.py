"""A move: what an installation becomes when one of its packages changes to another release."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import InvalidVersion, Version

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.model import requirements
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory, canonical_name
from kernelscan.search.screening import RejectedError, Screening

if TYPE_CHECKING:
    from kernelscan.sources.index.client import Client


class Move(NamedTuple):
    """The installation after a change, and what to tell an installer in order to get it."""

    installation: InstalledSet
    # Requirements, by canonical name.
    pins: dict[str, str]


def version_of(package: Inventory) -> Version | None:
    try:
        return Version(package.version or "")
    except InvalidVersion:
        return None


def move(
    client: Client, screening: Screening, before: InstalledSet, culprit: int, version: Version
) -> Move:
    """Change the culprit to a version, and all that forbids that version by as little as it can."""
    graph, packages = DependencyGraph(before), before.packages
    names = [canonical_name(package.name) for package in packages]
    current = version_of(packages[culprit])
    is_downgrade = current is not None and Version(version.public) < Version(current.public)
    blockers = _blockers(graph, culprit, version)
    wanted = [f"{_with_extras(graph, culprit)}=={version}"]
    wanted += [_from_installed_version(graph, index, is_downgrade) for index in blockers]
    moving = {culprit, *blockers}
    affected = moving | set(graph.required_by(moving))
    unpinned = {names[index] for index in moving} | set(screening.failed_dependencies)
    installed = {
        f"{name}=={package.version}": name
        for name, package in zip(names, packages, strict=True)
        if version_of(package)
    }
    preferred = [pin for pin, name in installed.items() if name not in unpinned]
    constraints = _constraints(graph, affected)
    pins, without_wheel = client.resolve(wanted, constraints, preferred, lowest=not is_downgrade)
    for item in without_wheel:
        if item.name in unpinned:
            raise RejectedError(f"{item.name} has no wheel that allows it")
    changed = [pin for pin in pins if f"{canonical_name(pin.name)}{pin.specifier}" not in installed]
    added = screening.read(client, changed, names[culprit])
    removed = {canonical_name(package.name) for package in added}
    if not before.origin.is_installed:
        # A fresh install leaves out what nothing needs any more.
        resolved = {canonical_name(pin.name) for pin in pins}
        removed |= _needed_only_by(graph, affected) - resolved - before.named
    kept = [package for package in packages if canonical_name(package.name) not in removed]
    after = before.with_packages([*kept, *added])
    with_extras = {names[index]: _with_extras(graph, index) for index in moving}
    return Move(after, _pins_to_name(after, added, with_extras, unpinned))


def _blockers(graph: DependencyGraph, culprit: int, version: Version) -> list[int]:
    """The packages that forbid a version of the culprit, and those that pin them."""
    current = version_of(graph.packages[culprit])
    # A build for another CUDA does not mix with this one's extensions.
    is_other_build = version.local != (current.local if current else None)
    direct = []
    for edge in graph.requirers[culprit]:
        is_allowed = requirements.allows(edge.requirement, str(version))
        if not is_allowed or (edge.pins and is_other_build):
            direct.append(edge.source)
    return [i for i in dict.fromkeys([*direct, *graph.pinning(direct)]) if i != culprit]


def _from_installed_version(graph: DependencyGraph, index: int, is_downgrade: bool) -> str:
    """A requirement that lets a package move in the same direction as the culprit."""
    installed = version_of(graph.packages[index])
    if installed is None:
        raise RejectedError(f"{graph.packages[index].title} forbids it")
    operator = "<=" if is_downgrade else ">="
    return f"{_with_extras(graph, index)}{operator}{installed.public}"


def _constraints(graph: DependencyGraph, affected: set[int]) -> list[str]:
    """What the packages that stay require of those that may change."""
    constraints = []
    for index in affected:
        for edge in graph.requirers[index]:
            stays = edge.source not in affected and edge.source not in graph.left_over
            if stays and edge.requirement.specifier and not edge.by_extra:
                constraints.append(f"{edge.requirement.name}{edge.requirement.specifier}")
    return constraints


def _needed_only_by(graph: DependencyGraph, affected: set[int]) -> set[str]:
    """The names of the affected packages that no other package requires."""

    def names(indexes: Iterable[int]) -> set[str]:
        return {canonical_name(graph.packages[index].name) for index in indexes}

    staying = set(range(len(graph.packages))) - affected
    return names(affected) - names(graph.required_by(staying))


def _with_extras(graph: DependencyGraph, index: int) -> str:
    """A package's name with the extra that brought its GPU code, as in jax[cuda12]."""
    extras = set()
    for edge in graph.dependencies[index]:
        target = graph.packages[edge.target]
        if edge.extra and edge.pins and (target.has_cuda_code or target.has_rocm_code):
            extras.add(edge.extra)
    name = canonical_name(graph.packages[index].name)
    if not extras:
        return name
    # Several extras often bring the same packages.
    shortest = min(sorted(extras), key=len)
    return f"{name}[{shortest}]"


def _pins_to_name(
    after: InstalledSet, added: Sequence[Inventory], moved: dict[str, str], unpinned: set[str]
) -> dict[str, str]:
    """The pins of the moved packages, and of faulty dependencies that no pin would bring along.

    `moved` gives each moved package's name with its extras.
    """
    brought_along = set()
    for index, edges in DependencyGraph(after).requirers.items():
        if any(edge.pins for edge in edges):
            brought_along.add(canonical_name(after.packages[index].name))
    versions = {canonical_name(package.name): package.version for package in added}
    pins = {}
    for name in [*moved, *sorted(unpinned - brought_along - set(moved))]:
        if name in versions:
            pins[name] = f"{moved.get(name, name)}=={versions[name]}"
    return pins
