"""What an installation becomes when one of its packages moves to another release."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import InvalidVersion, Version

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.model import requirements
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory, canonical_name
from kernelscan.search.trials import RejectedError, Trials

if TYPE_CHECKING:
    from kernelscan.sources.index.client import Client


class Move(NamedTuple):
    result: InstalledSet
    # By canonical name: the pins that an installer has to be told.
    pins: dict[str, str]


def version_of(package: Inventory) -> Version | None:
    try:
        return Version(package.version or "")
    except InvalidVersion:
        return None


def move(
    client: Client, trials: Trials, before: InstalledSet, culprit: int, version: Version
) -> Move:
    """Everything that forbids the new release moves with it, by as little as it can."""
    ownership, packages = DependencyGraph(before), before.packages
    names = [canonical_name(package.name) for package in packages]
    current = version_of(packages[culprit])
    is_downgrade = current is not None and Version(version.public) < Version(current.public)
    in_the_way = [
        edge.source
        for edge in ownership.requirers[culprit]
        if not requirements.allows(edge.requirement, str(version))
        # A build for another CUDA does not mix with this one's extensions.
        or (edge.pins and version.local != (current and current.local))
    ]
    movers = list(dict.fromkeys([*in_the_way, *ownership.pinning(in_the_way)]))
    movers = [index for index in movers if index != culprit]
    moving = {culprit, *movers}
    wanted = [f"{_with_extras(ownership, culprit)}=={version}"]
    for index in movers:
        if (installed := version_of(packages[index])) is None:
            raise RejectedError(f"{packages[index].title} forbids it")
        bound = "<=" if is_downgrade else ">="
        wanted.append(f"{_with_extras(ownership, index)}{bound}{installed.public}")
    carried = moving | set(ownership.required_by(moving))
    constraints = [
        f"{edge.requirement.name}{edge.requirement.specifier}"
        for index in carried
        for edge in ownership.requirers[index]
        if edge.source not in carried and edge.source not in ownership.left_over
        if edge.requirement.specifier and not edge.by_extra
    ]
    free = {*(names[index] for index in moving), *trials.suspects}
    kept = [
        f"{name}=={package.version}"
        for name, package in zip(names, packages, strict=True)
        if name not in free and version_of(package)
    ]
    pins, unjudged = client.resolve(wanted, constraints, kept, lowest=not is_downgrade)
    if unbuilt := [item.name for item in unjudged if item.name in free]:
        raise RejectedError(f"{unbuilt[0]} has no wheel that allows it")
    present = {f"{name}=={package.version}" for name, package in zip(names, packages, strict=True)}
    changed = [pin for pin in pins if f"{canonical_name(pin.name)}{pin.specifier}" not in present]
    arrived = trials.read(client, changed, names[culprit])
    gone = {canonical_name(package.name) for package in arrived}
    if not before.origin.is_installed:
        staying = set(range(len(packages))) - carried
        still_needed = {names[index] for index in ownership.required_by(staying)}
        still_needed |= {canonical_name(pin.name) for pin in pins} | before.named
        gone |= {names[index] for index in carried} - still_needed
    after = before.with_packages(
        [*(p for name, p in zip(names, packages, strict=True) if name not in gone), *arrived]
    )
    extras = {names[index]: _with_extras(ownership, index) for index in moving}
    return Move(after, _to_name(after, arrived, extras, free))


def _has_kernels(package: Inventory) -> bool:
    return package.has_cuda_code or package.has_rocm_code


def _with_extras(ownership: DependencyGraph, index: int) -> str:
    """Its name with the extras that brought its GPU code, as in jax[cuda12]."""
    extras = {
        edge.extra
        for edge in ownership.dependencies[index]
        if edge.extra and edge.pins and _has_kernels(ownership.packages[edge.target])
    }
    name = canonical_name(ownership.packages[index].name)
    # Several extras often bring the same packages.
    return f"{name}[{min(extras, key=lambda extra: (len(extra), extra))}]" if extras else name


def _to_name(
    after: InstalledSet, arrived: Iterable[Inventory], movers: dict[str, str], free: set[str]
) -> dict[str, str]:
    """The movers, and the faulty dependencies that no pin would bring along."""
    ownership = DependencyGraph(after)
    pinned = {
        canonical_name(after.packages[index].name)
        for index, edges in ownership.requirers.items()
        if any(edge.pins for edge in edges)
    }
    versions = {canonical_name(package.name): package.version for package in arrived}
    named = [*movers, *sorted(free - pinned - set(movers))]
    return {n: f"{movers.get(n, n)}=={versions[n]}" for n in named if n in versions}
