"""Whose each package of an installation is: the user's, or that of a package that brought it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from kernelscan.checks.kernels import roles
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.package import backend_of
from kernelscan.model import library_names
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import (
    Compiler,
    Inventory,
    Version,
    canonical_name,
    is_extension_path,
)
from kernelscan.model.requirements import Edge, edges
from kernelscan.model.vendors import NVIDIA, Vendor


class DependencyGraph:
    """Packages are given by their position in the installation, and as one vendor sees them."""

    def __init__(self, installation: InstalledSet, vendor: Vendor = NVIDIA) -> None:
        self.packages = packages = tuple(p.seen_by(vendor) for p in installation.packages)
        self._backend = backend_of(vendor)
        self._named = installation.named
        self.requirers: dict[int, list[Edge]] = defaultdict(list)
        self.dependencies: dict[int, list[Edge]] = defaultdict(list)
        for edge in edges(packages):
            self.requirers[edge.target].append(edge)
            self.dependencies[edge.source].append(edge)
        self._python = installation.origin.python_version
        self.units = [roles.components(package, self._python) for package in packages]

    def is_named(self, index: int) -> bool:
        return canonical_name(self.packages[index].name) in self._named

    def is_top_level(self, index: int) -> bool:
        """Named, or required by nothing. Where none was named, a framework is theirs too."""
        if self.is_named(index) or not self.requirers[index]:
            return True
        brought_by_extra = any(edge.pins and edge.by_extra for edge in self.requirers[index])
        return not self._named and index in self.frameworks and not brought_by_extra

    def owner(self, index: int) -> int:
        """The package to change: the nearest of the user's that pins it, or the last pinner."""
        seen = [index]
        for candidate in seen:
            if self.is_top_level(candidate):
                return candidate
            pinners = [edge.source for edge in self.requirers[candidate] if edge.pins]
            pinners.sort(key=lambda pinner: pinner not in self.frameworks)
            seen += [pinner for pinner in pinners if pinner not in seen]
        return seen[-1]

    def pinned_by(self, index: int) -> list[int]:
        return self._closure([index], upwards=False, only_pins=True)

    def pinning(self, indexes: Iterable[int]) -> list[int]:
        return self._closure(indexes, upwards=True, only_pins=True)

    def required_by(self, indexes: Iterable[int]) -> list[int]:
        return self._closure(indexes, upwards=False, only_pins=False)

    @cached_property
    def frameworks(self) -> set[int]:
        """Packages such as torch, on which the others build, and that people import themselves."""
        candidates = set(filter(self._could_be_framework, range(len(self.packages))))
        return {i for i in candidates if candidates.isdisjoint(self._needed_by(i))}

    @cached_property
    def left_over(self) -> set[int]:
        """Libraries of another CUDA version that nothing uses, as pip leaves after an upgrade."""
        everyone = range(len(self.packages))
        plain = {i for i in everyone if self._is_plain_library(i)}
        used = {i for i in everyone if self.is_named(i) or not (i in plain or self.requirers[i])}
        used.update(self.required_by(used), set(everyone) - plain)
        linked = {n.lower() for i in used for b in self.packages[i].binaries for n in b.needed}
        offered = {stem for i in used for stem in self._stems(i)}
        return {
            i
            for i in plain - used
            if self._stems(i) & offered
            and not any(binary.names & linked for binary in self.packages[i].binaries)
        }

    def context_of(self, index: int) -> PackageContext:
        package = self.packages[index]
        if not package.holds_gpu_files and not package.nvrtc_users:
            return PackageContext()
        return PackageContext(
            is_dependency=not self.is_top_level(index),
            python=self._python,
            framework=self._framework_version(index),
            has_runtime=self._has_runtime,
            nvrtc=self._nvrtc_for(package) if package.nvrtc_users else None,
        )

    def _closure(self, start: Iterable[int], *, upwards: bool, only_pins: bool) -> list[int]:
        seen = list(start)
        count, known = len(seen), set(seen)
        for index in seen:
            for edge in (self.requirers if upwards else self.dependencies)[index]:
                other = edge.source if upwards else edge.target
                if (edge.pins or not only_pins) and other not in known:
                    known.add(other)
                    seen.append(other)
        return seen[count:]

    def _needed_by(self, index: int) -> list[int]:
        """Its direct dependencies without its extras, which often name its own extensions."""
        return [edge.target for edge in self.dependencies[index] if not edge.by_extra]

    @cached_property
    def _has_runtime(self) -> bool:
        return any(package.ships_hip for package in self.packages)

    def has_extension(self, index: int) -> bool:
        return any(is_extension_path(binary.path) for binary in self.packages[index].binaries)

    def _could_be_framework(self, index: int) -> bool:
        own = (roles.Role.CORE, roles.Role.FEATURE)
        paths = {build.path for u in self.units[index] if u.role in own for build in u.builds}
        if not paths:
            return False
        if any(self.packages[other].has_code for other in self.pinned_by(index)):
            return True
        names = {n for b in self.packages[index].binaries if b.path in paths for n in b.names}
        return self.has_extension(index) and not names.isdisjoint(self._all_needed)

    @cached_property
    def _all_needed(self) -> set[str]:
        return {n.lower() for p in self.packages for binary in p.binaries for n in binary.needed}

    def _is_plain_library(self, index: int) -> bool:
        return self.packages[index].has_code and not self.has_extension(index)

    def _stems(self, index: int) -> set[str]:
        package = self.packages[index]
        paths = {item.path for item in package.libraries} | {c.path for c in package.compilers}
        # A soname without a version says nothing of which CUDA it is for.
        versioned = (b for b in package.binaries if b.path in paths and not b.path.endswith(".so"))
        return {library_names.stem(binary.path) for binary in versioned}

    def _framework_version(self, index: int) -> Version | None:
        def toolkits(indexes: Iterable[int]) -> set[Version]:
            versions = (
                self._backend.framework_version(self.packages[other], unit.builds[0])
                for other in indexes
                for unit in self.units[other]
                if unit.is_main
            )
            return set(filter(None, versions))

        if all(len(unit.builds) == 1 for unit in self.units[index]):
            return None
        others = self.frameworks - {index}
        needed = self._needed_by(index)
        chosen = toolkits(others.intersection(needed)) or toolkits(others) or toolkits(needed)
        return max(chosen) if len({major for major, _ in chosen}) == 1 else None

    def _nvrtc_for(self, package: Inventory) -> Compiler | None:
        linked = {name.lower() for binary in package.binaries for name in binary.needed}
        majors = {major for major, _ in package.toolkits}

        def fit(item: tuple[int, Compiler]) -> tuple[bool, bool, bool]:
            index, compiler = item
            binary = self.packages[index].binary_at.get(compiler.path)
            return (
                bool(binary and binary.names & linked),
                bool(compiler.version and compiler.version[0] in majors),
                index not in self.left_over,
            )

        shipped = [
            (index, compiler)
            for index, other in enumerate(self.packages)
            for compiler in other.compilers
            if compiler.tool == "nvrtc" and "nvrtc" in compiler.path.lower()
        ]
        return max(shipped, key=fit)[1] if shipped else None
