"""Scan an installed environment. Nothing in it is imported or run."""

from __future__ import annotations

import os
from collections import defaultdict

from kernelscan.errors import ReadError, reading
from kernelscan.formats.reader import FileFacts
from kernelscan.inventory.installed import Binary, Installed
from kernelscan.inventory.model import canonical_name
from kernelscan.sources.distributions import (
    Distribution,
    conda_distributions,
    file_key,
    python_distributions,
)
from kernelscan.sources.environment_layout import Layout
from kernelscan.sources.files import FoundFile, Walker, read_binary
from kernelscan.sources.identity import Identity, assemble
from kernelscan.sources.processes import map_files
from kernelscan.sources.work import ScanOptions

# Source files are nine in ten of an environment's files, and are not worth opening.
_SOURCE_SUFFIXES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh")
# A base conda prefix holds other environments and the package cache.
_NOT_PART_OF_A_PREFIX = ("envs", "pkgs")


def read_environment(
    layout: Layout, options: ScanOptions
) -> tuple[list[Installed], list[ReadError]]:
    errors: list[ReadError] = []
    files = _list_files(layout, errors)
    distributions = _distributions(layout)
    claims: dict[str, list[Distribution]] = defaultdict(list)
    for distribution in distributions:
        for path in distribution.files:
            claims[path].append(distribution)

    owned: dict[Distribution, list[FileFacts]] = {d: [] for d in distributions}
    unowned: dict[str, list[FileFacts]] = defaultdict(list)
    # What was not read in full gets no verdict.
    damaged: set[Distribution | str] = set()

    def read(file: FoundFile) -> FileFacts | ReadError | None:
        try:
            with reading(layout.name):
                return read_binary(file, options, with_links=True)
        except ReadError as error:
            return error

    options.progress.expect(layout.name, sum(file.size for file in files))
    for file, result in zip(files, map_files(files, read, options), strict=True):
        owner = _owner(file, claims) if result else None
        if isinstance(result, ReadError):
            errors.append(result)
            damaged.add(owner or _top_folder(file))
        elif result:
            (owned[owner] if owner else unowned[_top_folder(file)]).append(result)
    installed = [
        _installed(owner.identity, owner.location, facts)._replace(
            requires=owner.requires, editable=owner.editable
        )
        for owner, facts in owned.items()
        if owner not in damaged
    ]
    for folder, facts in unowned.items():
        stray = _installed(Identity(f"{folder} (no distribution)"), layout.name, facts)
        if folder not in damaged and (stray.inventory.libraries or stray.inventory.compilers):
            installed.append(stray)
    return installed, errors


def _list_files(layout: Layout, errors: list[ReadError]) -> list[FoundFile]:
    # Outside Windows, the only .exe files are the launchers in pip and setuptools.
    is_windows = any(
        os.path.basename(os.path.dirname(os.path.abspath(folder))).lower() == "lib"
        for folder in layout.site_folders
    )
    walker = Walker(errors, _SOURCE_SUFFIXES + (() if is_windows else (".exe",)))
    files = [file for folder in layout.site_folders for file in walker.walk(folder)]
    if layout.prefix:
        files += walker.walk(layout.prefix, leave_out=_NOT_PART_OF_A_PREFIX)
    return files


def _distributions(layout: Layout) -> list[Distribution]:
    found = [
        d for folder in layout.site_folders for d in python_distributions(folder, _SOURCE_SUFFIXES)
    ]
    if layout.prefix:
        # conda's Python packages have a RECORD too, which may miss files outside site-packages.
        by_name = {canonical_name(d.identity.name): d for d in found}
        for conda in conda_distributions(layout.prefix, _SOURCE_SUFFIXES):
            if same := by_name.get(canonical_name(conda.identity.name)):
                same.files.update(conda.files)
            else:
                found.append(conda)
    return found


def _owner(file: FoundFile, claims: dict[str, list[Distribution]]) -> Distribution | None:
    key = file_key(file.path)
    # When one distribution overwrote another's file, the recorded size tells whose it is.
    return max(claims.get(key, ()), key=lambda d: d.files[key] == file.size, default=None)


def _top_folder(file: FoundFile) -> str:
    return file.name.partition("/")[0]


def _installed(identity: Identity, source: str, facts: list[FileFacts]) -> Installed:
    binaries = tuple(Binary(file.path, file.needed) for file in facts)
    return Installed(assemble(identity, source, facts), binaries)
