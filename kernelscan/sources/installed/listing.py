"""The files and the distributions that an environment's Python would load, in its import order."""

from __future__ import annotations

import os
import posixpath

from kernelscan.binary.sniff import SOURCE_SUFFIXES
from kernelscan.model.file_tree import with_real_folder
from kernelscan.model.inventory import canonical_name, is_extension_path
from kernelscan.sources.files.folder import DiskFile, Folder
from kernelscan.sources.installed.disk import DiskTree
from kernelscan.sources.installed.distributions import (
    NAME_ONLY,
    Distribution,
    conda_distributions,
    merge_conda,
    python_distributions,
)
from kernelscan.sources.installed.import_path import Importable, import_path
from kernelscan.sources.installed.layout import Layout

# A base conda prefix holds other environments and the package cache.
_NOT_PART_OF_A_PREFIX = ("envs", "pkgs")


class Listing:
    """What an environment holds, without the packages that earlier ones shadow."""

    def __init__(self, layout: Layout) -> None:
        self.tree = DiskTree()
        self.folder = Folder(SOURCE_SUFFIXES)
        self.distributions: list[Distribution] = []
        # The editable installs whose source was found.
        self.with_source: set[Distribution] = set()
        # The paths that shadowed distributions list.
        self._shadowed: set[str] = set()
        # The import names that earlier folders have taken.
        self._taken: set[str] = set()
        for entry in import_path(layout):
            if isinstance(entry, Importable):
                self._add_importable(entry)
            else:
                self._add_site(entry.path, layout.prefix)
        if layout.prefix:
            self._add_prefix(layout.prefix)

    def path_of(self, file: DiskFile) -> str:
        """A file's path in the tree."""
        return self._tree_path(file.path)

    def files(self) -> dict[DiskFile, list[DiskFile]]:
        """Each file to read, with those of its names that are not shadowed."""
        hidden = self._hidden_paths()
        files = {}
        for file in self.folder.members:
            names = [file, *self.folder.other_names.get(file, ())]
            if hidden:
                names = [name for name in names if self.path_of(name) not in hidden]
            if names:
                files[file] = names
        return files

    def _hidden_paths(self) -> set[str]:
        paths = set(self._shadowed)
        for distribution in self.distributions:
            paths.difference_update(distribution.files)
        return {with_real_folder(self.tree, path) for path in paths}

    def _tree_path(self, path: str) -> str:
        return with_real_folder(self.tree, path.replace(os.sep, "/"))

    def _add_site(self, site: str, prefix: str | None) -> None:
        self.folder.add(site, within=prefix or site)
        earlier = {canonical_name(each.named.name) for each in self.distributions}
        for distribution in python_distributions(self.tree, site):
            if (
                self._is_shadowed(distribution)
                or canonical_name(distribution.named.name) in earlier
            ):
                self._shadowed.update(distribution.files)
            else:
                self.distributions.append(distribution)
        self._take(site, self.tree.names(site))

    def _add_importable(self, entry: Importable) -> None:
        if entry.name in self._taken:
            return
        known = len(self.folder.members)
        self.folder.add(entry.path, name=entry.name)
        self._take(os.path.dirname(entry.path), [entry.name])
        if owner := self._source_owner(entry):
            self.with_source.add(owner)
            for file in self.folder.members[known:]:
                owner.files.setdefault(self.path_of(file), NAME_ONLY)

    def _add_prefix(self, prefix: str) -> None:
        self.folder.add(prefix, leave_out=_NOT_PART_OF_A_PREFIX)
        visible = []
        for package in conda_distributions(self.tree, prefix):
            if self._shadowed.isdisjoint(package.files):
                visible.append(package)
            else:
                self._shadowed.update(package.files)
        self.distributions = merge_conda(self.tree, self.distributions, visible)

    def _take(self, folder: str, names: list[str]) -> None:
        """Note the import names of regular packages. Python merges namespace packages instead."""
        for name in names:
            if os.path.isfile(os.path.join(folder, name, "__init__.py")):
                self._taken.add(name)

    def _is_shadowed(self, distribution: Distribution) -> bool:
        """Whether its extension modules lie in packages that are imported from elsewhere."""
        if not self._taken:
            return False
        inside = posixpath.join(distribution.base, "")
        paths = [path.removeprefix(inside) for path in distribution.files]
        tops = {os.path.normcase(p.partition("/")[0]) for p in paths if is_extension_path(p)}
        return bool(tops) and tops <= set(map(os.path.normcase, self._taken))

    def _source_owner(self, entry: Importable) -> Distribution | None:
        """The distribution whose editable source this is.

        That is the one that recorded the .pth file, or the .egg-info that `setup.py develop` left.
        """
        if entry.through:
            pth_file = self._tree_path(entry.through)
            for distribution in self.distributions:
                if pth_file in distribution.files:
                    return distribution
        egg = next(python_distributions(self.tree, os.path.dirname(entry.path) or "."), None)
        if egg is None:
            return None
        for distribution in self.distributions:
            if distribution.metadata_path == egg.metadata_path:
                return distribution
        self.distributions.append(egg)
        return egg
