"""Facts about a package in an installed environment."""

from __future__ import annotations

from typing import NamedTuple

from kernelscan.inventory.model import Inventory


class Binary(NamedTuple):
    path: str
    # The file names of the libraries that it links to.
    needed: tuple[str, ...]


class Installed(NamedTuple):
    inventory: Inventory
    binaries: tuple[Binary, ...] = ()
    # The canonical names of its dependencies.
    requires: frozenset[str] = frozenset()
    editable: bool = False
