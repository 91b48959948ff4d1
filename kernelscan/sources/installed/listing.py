"""The files that an environment would load, and the distribution that each belongs to."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import NamedTuple

from kernelscan.binary.sniff import SOURCE_SUFFIXES
from kernelscan.model.inventory import canonical_name, is_extension_path
from kernelscan.sources.files.folder import DiskFile, Folder
from kernelscan.sources.installed.distributions import (
    Distribution,
    conda_distributions,
    file_key,
    python_distributions,
)
from kernelscan.sources.installed.import_path import Importable, import_path
from kernelscan.sources.installed.layout import Layout

# A base conda prefix holds other environments and the package cache.
_NOT_PART_OF_A_PREFIX = ("envs", "pkgs")


class Listing(NamedTuple):
    folder: Folder
    files: list[DiskFile]
    distributions: list[Distribution]
    claims: dict[str, list[Distribution]]
    # Editable installs whose source was found.
    followed: set[Distribution]

    def owner(self, file: DiskFile) -> Distribution | str:
        """A distribution, or the top folder of a file that none claims."""
        key = file_key(file.path)
        # When one distribution overwrote another's file, the recorded size tells whose it is.
        claimants = self.claims.get(key, ())
        claimant = max(claimants, key=lambda d: d.files.get(key) == file.size, default=None)
        return claimant or file.name.partition("/")[0]


def list_environment(layout: Layout) -> Listing:
    folder = Folder(SOURCE_SUFFIXES)
    visible: list[Distribution] = []
    claims: dict[str, list[Distribution]] = defaultdict(list)
    followed = set()
    hidden: set[str] = set()
    # The import names that earlier folders have taken.
    taken: set[str] = set()
    for entry in import_path(layout):
        before = len(folder.members)
        if isinstance(entry, Importable):
            if entry.name in taken:
                continue
            folder.add(entry.path, name=entry.name)
            taken |= _regular_packages(os.path.dirname(entry.path), [entry.name])
            if owner := _source_owner(entry, visible):
                followed.add(owner)
                for file in folder.members[before:]:
                    claims[file_key(file.path)].append(owner)
            continue
        folder.add(entry.path, within=layout.prefix or entry.path)
        names = {canonical_name(distribution.named.name) for distribution in visible}
        for distribution in python_distributions(entry.path, SOURCE_SUFFIXES):
            is_shadowed = _is_shadowed(distribution, entry.path, taken)
            if is_shadowed or canonical_name(distribution.named.name) in names:
                hidden.update(distribution.files)
            else:
                visible.append(distribution)
        taken |= _regular_packages(entry.path, os.listdir(entry.path))
    if layout.prefix:
        folder.add(layout.prefix, leave_out=_NOT_PART_OF_A_PREFIX)
        _add_conda(layout.prefix, visible, hidden)
    for distribution in visible:
        for path in distribution.files:
            claims[path].append(distribution)
    hidden -= claims.keys()
    files = [file for file in folder.members if not hidden or file_key(file.path) not in hidden]
    return Listing(folder, files, visible, claims, followed)


def _regular_packages(folder: str, names: list[str]) -> set[str]:
    """A namespace package hides nothing: Python merges its folders."""
    return {name for name in names if os.path.isfile(os.path.join(folder, name, "__init__.py"))}


def _is_shadowed(distribution: Distribution, site: str, taken: set[str]) -> bool:
    """Whether its extension modules lie in packages that are imported from elsewhere."""
    start = len(os.path.join(file_key(site), ""))
    paths = (path[start:].replace(os.sep, "/") for path in distribution.files if taken)
    tops = {path.partition("/")[0] for path in paths if is_extension_path(path)}
    return bool(tops) and tops <= set(map(os.path.normcase, taken))


def _source_owner(entry: Importable, visible: list[Distribution]) -> Distribution | None:
    """By the .pth file that it recorded, or by the .egg-info that `setup.py develop` leaves."""
    for distribution in visible:
        if entry.through and file_key(entry.through) in distribution.files:
            return distribution
    for egg in python_distributions(os.path.dirname(entry.path), SOURCE_SUFFIXES):
        if known := next((d for d in visible if d.location == egg.location), None):
            return known
        visible.append(egg)
        return egg
    return None


def _add_conda(prefix: str, visible: list[Distribution], hidden: set[str]) -> None:
    # conda's Python packages have a RECORD too, which may miss files outside site-packages.
    by_name = {canonical_name(d.named.name): d for d in visible}
    for conda in conda_distributions(prefix, SOURCE_SUFFIXES):
        if not hidden.isdisjoint(conda.files):
            hidden.update(conda.files)
        elif same := by_name.get(canonical_name(conda.named.name)):
            same.files.update(conda.files)
        else:
            visible.append(conda)
