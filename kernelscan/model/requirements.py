"""What packages require of each other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from kernelscan.model.inventory import Inventory, canonical_name

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_NAME = re.compile(r"[\w.-]+")
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']*)""")
_OTHER_MARKER = re.compile(r"\b(python|platform|sys|os|implementation)_")
_PINS = ("==", "===", "~=", "<=")


class Edge(NamedTuple):
    """One package's need of another, both by their positions in a list."""

    source: int
    target: int
    requirement: Requirement
    extra: str | None

    @property
    def by_extra(self) -> bool:
        return self.extra is not None

    @property
    def pins(self) -> bool:
        """Whether the target cannot be upgraded alone."""
        return any(spec.operator in _PINS for spec in self.requirement.specifier)


@lru_cache(maxsize=8192)
def parsed(text: str) -> Requirement | None:
    from packaging.requirements import InvalidRequirement, Requirement

    with suppress(InvalidRequirement, RecursionError):
        return Requirement(text)
    return None


def name_of(text: str) -> str:
    match = _NAME.match(text)
    return canonical_name(match[0]) if match else ""


def required_names(package: Inventory) -> set[str]:
    """The canonical names of what it needs without any extra."""
    return {name_of(text) for text in package.requires if not _EXTRA.search(text)}


def edges(packages: Sequence[Inventory]) -> Iterator[Edge]:
    """Nothing records which extras or markers applied, so what is installed has to tell."""
    positions = {canonical_name(package.name): index for index, package in enumerate(packages)}
    for source, package in enumerate(packages):
        by_extra: dict[str | None, list[str]] = defaultdict(list)
        for text in package.requires:
            by_extra[match[1] if (match := _EXTRA.search(text)) else None].append(text)
        for extra, texts in by_extra.items():
            targets = {text: positions.get(name_of(text)) for text in texts}
            if extra and any(t is None and not _OTHER_MARKER.search(x) for x, t in targets.items()):
                continue
            for text, target in targets.items():
                if target is None or target == source or not (requirement := parsed(text)):
                    continue
                if not requirement.marker or allows(requirement, packages[target].version):
                    yield Edge(source, target, requirement, extra)


def allows(requirement: Requirement, version: str | None) -> bool:
    with suppress(ValueError):
        return version is None or requirement.specifier.contains(version, prereleases=True)
    return True
