"""Scan an installed environment. Nothing in it is imported or run."""

from __future__ import annotations

import os
from collections import defaultdict

from kernelscan.containers.base import Member
from kernelscan.containers.folder import DiskFile, Folder
from kernelscan.containers.identity import assemble_from_disk
from kernelscan.containers.walker import Walker
from kernelscan.containers.work import ScanOptions
from kernelscan.environments.conda_names import conda_prefix
from kernelscan.environments.distributions import (
    Distribution,
    conda_distributions,
    file_key,
    python_distributions,
)
from kernelscan.environments.layout import Layout, active_prefix, find_layout, own_layout
from kernelscan.environments.origin import describe_origin
from kernelscan.errors import ReadError, UsageError, reading
from kernelscan.formats.reader import FileFacts
from kernelscan.inventory.installation import InstalledSet, Unjudged
from kernelscan.inventory.model import Inventory, canonical_name

# Source files are nine in ten of an environment's files, and are not worth opening.
_SOURCE_SUFFIXES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh")
# A base conda prefix holds other environments and the package cache.
_NOT_PART_OF_A_PREFIX = ("envs", "pkgs")

# A distribution, or the top folder of files that none claims.
Owner = Distribution | str


def read_requested(path: str | None, conda_name: str | None, options: ScanOptions) -> InstalledSet:
    if path and conda_name:
        raise UsageError("give an environment's path or its name, not both")
    if chosen := (conda_prefix(conda_name) if conda_name else path or active_prefix()):
        return read_environment(find_layout(chosen), options)
    # With none active, kernelscan's own is meant only if it is the one with the GPU packages.
    own = read_environment(own_layout(), options)
    if own.errors or any(p.has_cuda_code or p.generates_code for p in own.packages):
        return own
    nearby = [folder for folder in (".venv", "venv") if os.path.isdir(folder)]
    example = nearby[0] if nearby else "PATH"
    raise UsageError(
        f"no environment is active, and kernelscan's own ({own.name}) has no CUDA code; activate "
        f"yours, or name it: 'kernelscan env {example}', or 'kernelscan env -n NAME' for conda"
    )


def read_environment(layout: Layout, options: ScanOptions) -> InstalledSet:
    folder = _list_files(layout)
    distributions = _distributions(layout)
    claims: dict[str, list[Distribution]] = defaultdict(list)
    for distribution in distributions:
        for path in distribution.files:
            claims[path].append(distribution)

    def read(file: Member) -> list[FileFacts] | ReadError:
        try:
            with reading(layout.name):
                return Walker(options).read(file)
        except ReadError as error:
            return error

    options.progress.expect(layout.name, sum(file.size for file in folder.members))
    owned: dict[Owner, list[tuple[Member, list[FileFacts]]]] = {d: [] for d in distributions}
    damaged: set[Owner] = set()
    errors = list(folder.errors)
    for file, result in zip(folder.members, folder.map(folder.members, read, options), strict=True):
        if isinstance(result, ReadError):
            errors.append(result)
            damaged.add(_owner(file, claims))
        elif result:
            owned.setdefault(_owner(file, claims), []).append((file, result))
    packages = []
    for owner, files in owned.items():
        if owner in damaged:
            continue
        if isinstance(owner, Distribution):
            packages.append(assemble_from_disk(owner.named, owner.location, files))
        else:
            stray = assemble_from_disk(Inventory(f"{owner} (no distribution)"), layout.name, files)
            packages += [stray] if stray.holds_gpu_files else []
    reason = "it is an editable install; scan its source folder"
    unjudged = [
        Unjudged(d.named.title, reason, may_hold_kernels=False) for d in distributions if d.editable
    ]
    return InstalledSet(
        layout.name,
        tuple(packages),
        tuple(unjudged),
        tuple(errors),
        origin=describe_origin(layout, distributions),
    )


def _list_files(layout: Layout) -> Folder:
    folder = Folder(_SOURCE_SUFFIXES)
    for site in layout.site_folders:
        folder.add(site, within=layout.prefix or site)
    if layout.prefix:
        folder.add(layout.prefix, leave_out=_NOT_PART_OF_A_PREFIX)
    return folder


def _distributions(layout: Layout) -> list[Distribution]:
    found = [
        d for folder in layout.site_folders for d in python_distributions(folder, _SOURCE_SUFFIXES)
    ]
    if layout.prefix:
        # conda's Python packages have a RECORD too, which may miss files outside site-packages.
        by_name = {canonical_name(d.named.name): d for d in found}
        for conda in conda_distributions(layout.prefix, _SOURCE_SUFFIXES):
            if same := by_name.get(canonical_name(conda.named.name)):
                same.files.update(conda.files)
            else:
                found.append(conda)
    return found


def _owner(file: DiskFile, claims: dict[str, list[Distribution]]) -> Owner:
    key = file_key(file.path)
    # When one distribution overwrote another's file, the recorded size tells whose it is.
    claimant = max(claims.get(key, ()), key=lambda d: d.files[key] == file.size, default=None)
    return claimant or file.name.partition("/")[0]
