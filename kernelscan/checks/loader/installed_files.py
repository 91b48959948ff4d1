"""Which package of an installation holds which library, and which files were lost to others."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from kernelscan.checks.loader import gpu_libraries
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Binary, canonical_name
from kernelscan.model.requirements import name_of, required_names


class InstalledFile(NamedTuple):
    """A binary of the package at a position, and its path in the installation's tree."""

    package: int
    binary: Binary
    path: str


class LibraryIndex:
    """Look-ups over the binaries of an installation. A package is given by its position."""

    def __init__(self, installation: InstalledSet) -> None:
        self.installation = installation
        self.packages = installation.packages
        self._by_name: dict[str, list[InstalledFile]] = defaultdict(list)
        for index, package in enumerate(self.packages):
            for binary in package.binaries:
                for name in binary.names:
                    self._by_name[name].append(self.file_of(index, binary))
        self._positions = {canonical_name(p.name): i for i, p in enumerate(self.packages)}

    def file_of(self, index: int, binary: Binary) -> InstalledFile:
        return InstalledFile(
            index, binary, self.installation.placements[index].path_of(binary.path)
        )

    def named(self, name: str) -> list[InstalledFile]:
        """The files that a soname or a DLL's name stands for, wherever they lie."""
        return self._by_name.get(name.lower(), [])

    def at(self, real_path: str) -> InstalledFile | None:
        """The file at a path without links, if a package holds it."""
        real = self.installation.tree.real_path
        for file in self.named(posixpath.basename(real_path)):
            if real(file.path) == real_path:
                return file
        return None

    def position_of(self, name: str) -> int | None:
        return self._positions.get(canonical_name(name))

    @cached_property
    def torch(self) -> int | None:
        """The package that holds PyTorch's libraries."""
        index = self.position_of("torch")
        return self.position_of("pytorch") if index is None else index

    def requirements_of(self, index: int, *, with_extras: bool) -> set[int]:
        """The installed packages that one requires, directly or not, whatever their versions."""
        found = [index]
        for each in found:
            package = self.packages[each]
            names = set(map(name_of, package.requires)) if with_extras else required_names(package)
            positions = {self._positions[name] for name in names & self._positions.keys()}
            found += positions.difference(found)
        return set(found[1:])

    def requirers_of(self, index: int) -> list[int]:
        """The packages that require one directly, without any extra."""
        name = canonical_name(self.packages[index].name)
        return [i for i, package in enumerate(self.packages) if name in required_names(package)]

    def other_versions(self, name: str) -> list[InstalledFile]:
        """The installed files of a vendor's library in other major versions than this name's."""
        wanted = gpu_libraries.identify(name)
        found = []
        for other_name, files in self._by_name.items():
            other = gpu_libraries.identify(other_name)
            if wanted and other and other.name == wanted.name and other.major != wanted.major:
                found += files
        return found

    def who_lost(self, name: str) -> int | None:
        """The package whose record lists a file of this name that is gone."""
        for index, placement in enumerate(self.installation.placements):
            if any(posixpath.basename(path).lower() == name.lower() for path in placement.missing):
                return index
        return None

    def who_was_overwritten(self, real_path: str) -> int | None:
        """The package whose own file lay at this path before another's replaced it."""
        real = self.installation.tree.real_path
        for index, placement in enumerate(self.installation.placements):
            if any(real(each.path) == real_path for each in placement.overwritten):
                return index
        return None
