"""Packages that are installed together, wherever the list came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelscan.errors import ReadError
from kernelscan.inventory.model import Inventory


class Unjudged(NamedTuple):
    """Something that belongs to an installation, and has nothing to scan."""

    name: str
    reason: str = "it is distributed only as source"
    # Whether it is worth a warning, and not only a note.
    may_hold_kernels: bool = True


@dataclass(frozen=True)
class InstalledSet:
    name: str
    packages: tuple[Inventory, ...]
    unjudged: tuple[Unjudged, ...] = ()
    # What was not read in full is no package, so that it gets no verdict.
    errors: tuple[ReadError, ...] = ()

    def with_packages(self, packages: Iterable[Inventory]) -> InstalledSet:
        return replace(self, packages=tuple(packages))
