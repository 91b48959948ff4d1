"""What each library is to its package, by its links and its place. This is inference."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from kernelscan.checks.kernels import embedded, on_demand, variants
from kernelscan.model.inventory import Inventory, Library

_TEST = re.compile(r"(^|/)tests?/|[_-]tests?(\.exe)?$", re.IGNORECASE)


class Role(Enum):
    # The package's other binaries link to it.
    CORE = "core"
    # An extension, a plug-in, or a library that only another GPU library links to.
    FEATURE = "feature"
    VENDORED = "vendored"
    DATA = "data"
    ON_DEMAND = "on demand"
    TEST = "test"
    LINK_INPUT = "link input"
    HELPER = "helper"


# A package is what the first of these that it has can do.
_PRECEDENCE = (
    (Role.CORE, Role.FEATURE),
    (Role.VENDORED,),
    (Role.DATA,),
    (Role.ON_DEMAND,),
    (Role.TEST, Role.LINK_INPUT),
)


class Component(NamedTuple):
    """A library with its alternative builds."""

    builds: variants.Alternatives
    role: Role
    # It is what the package is for, so its running means that the package does.
    is_main: bool


def components(package: Inventory, python: str | None = None) -> list[Component]:
    found = variants.group_builds(package, python)
    limit = embedded.helper_limit(package)
    core = _core_names(package, limit) if len(found) > 1 or package.binaries[1:] else set()
    parts = [_part(builds, package, core, limit) for builds in found]
    # A trace is better evidence than a name or a place.
    parts = [
        Role.FEATURE if part is not Role.CORE and any(b.is_used for b in builds) else part
        for builds, part in zip(found, parts, strict=True)
    ]
    tiers = _PRECEDENCE[:3] if package.compilers else _PRECEDENCE
    main = next((tier for tier in tiers if set(tier) & set(parts)), ())
    return [
        Component(builds, part, part in main) for builds, part in zip(found, parts, strict=True)
    ]


def counted(found: Sequence[Component], package: Inventory) -> list[Library]:
    """The libraries whose modules a verdict counts. Copies are judged once, but all count."""
    loose = [unit.builds[0] for unit in found if unit.builds[0].kind == "loose"]
    return loose + [library for library in package.libraries if library.kind == "binary"]


def has_own_kernels(package: Inventory) -> bool:
    """As opposed to compilers, and libraries that are used on demand."""
    return any(unit.role in (Role.CORE, Role.FEATURE, Role.DATA) for unit in components(package))


def _part(builds: Sequence[Library], package: Inventory, core: set[str], helper_limit: int) -> Role:
    library = builds[0]
    if embedded.has_only_helpers(library, helper_limit):
        return Role.HELPER
    if _TEST.search(library.path):
        return Role.TEST
    if all(map(variants.is_link_input, library.judged_groups)):
        return Role.LINK_INPUT
    if library.kind == "loose":
        return Role.DATA
    if on_demand.feature_of(library, package):
        return Role.ON_DEMAND
    if variants.is_vendored(library):
        return Role.VENDORED
    binaries = (package.binary_at.get(build.path) for build in builds)
    return Role.CORE if any(binary and binary.names & core for binary in binaries) else Role.FEATURE


def _core_names(package: Inventory, helper_limit: int) -> set[str]:
    """The GPU libraries that host code links to; failing that, those that any binary does."""
    with_kernels = {
        lib.path for lib in package.libraries if not embedded.has_only_helpers(lib, helper_limit)
    }
    offered = {name for b in package.binaries if b.path in with_kernels for name in b.names}
    by_host: set[str] = set()
    by_any: set[str] = set()
    for binary in package.binaries:
        if not _TEST.search(binary.path):
            needed = offered & {name.lower() for name in binary.needed}
            by_any |= needed
            by_host |= set() if binary.path in with_kernels else needed
    return by_host or by_any
