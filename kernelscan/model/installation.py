"""Packages that are installed together, wherever the list came from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kernelscan.errors import ReadError
from kernelscan.model.inventory import Inventory


class Unjudged(NamedTuple):
    """Something that belongs to an installation, and has nothing to scan."""

    name: str
    reason: str = "it is distributed only as source"
    # Whether it is worth a warning, and not only a note.
    may_hold_kernels: bool = True


@dataclass(frozen=True, kw_only=True)
class Origin:
    """How an installation came about, and so how it can be changed."""

    is_installed: bool = False
    python: str | None = None
    python_version: str | None = None
    platform: str | None = None
    # The installer of most packages, and of each by its canonical name.
    tool: str = "pip"
    installers: Mapping[str, str] = field(default_factory=dict)
    # The requirements that were typed, by canonical name, and the files that were named.
    requested: Mapping[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = ()


class Compat(NamedTuple):
    """A driver library that an image brings, for forward compatibility."""

    folder: str
    version: str
    # The host branches that its note lists.
    branches: tuple[int, ...]
    # The image itself puts it on the library path.
    is_forced: bool


class Container(NamedTuple):
    variables: Mapping[str, str]
    compat: Compat | None = None


@dataclass(frozen=True)
class InstalledSet:
    name: str
    packages: tuple[Inventory, ...]
    unjudged: tuple[Unjudged, ...] = ()
    # What was not read in full is no package, so that it gets no verdict.
    errors: tuple[ReadError, ...] = ()
    # The canonical names that the user asked for. An environment or a lock file does not say.
    named: frozenset[str] = frozenset()
    origin: Origin = field(default_factory=Origin)
    # The extras and groups of a lock file that were not asked for.
    left_out: tuple[str, ...] = ()
    container: Container | None = None

    def with_packages(self, packages: Iterable[Inventory]) -> InstalledSet:
        return replace(self, packages=tuple(packages))
