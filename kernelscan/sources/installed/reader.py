"""Scan an installed environment. Nothing in it is imported or run."""

from __future__ import annotations

import os

from kernelscan.binary.reader import FileFacts
from kernelscan.errors import ReadError, UsageError, reading
from kernelscan.model.installation import InstalledSet, Unjudged
from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.identity import assemble_from_disk
from kernelscan.sources.files.members import Member
from kernelscan.sources.files.walker import Walker
from kernelscan.sources.files.work import ScanOptions
from kernelscan.sources.installed.conda_names import conda_prefix
from kernelscan.sources.installed.distributions import Distribution
from kernelscan.sources.installed.layout import (
    Layout,
    active_prefix,
    find_layout,
    own_layout,
    with_python_path,
)
from kernelscan.sources.installed.listing import list_environment
from kernelscan.sources.installed.origin import describe_origin

# A distribution, or the top folder of files that none claims.
Owner = Distribution | str


def read_requested(path: str | None, conda_name: str | None, options: ScanOptions) -> InstalledSet:
    if path and conda_name:
        raise UsageError("give an environment's path or its name, not both")
    if named := (conda_prefix(conda_name) if conda_name else path):
        return read_environment(find_layout(named), options)
    if active := active_prefix():
        return read_environment(with_python_path(find_layout(active)), options)
    # With none active, kernelscan's own is meant only if it is the one with the GPU packages.
    own = read_environment(with_python_path(own_layout()), options)
    if own.errors or any(package.vendors for package in own.packages):
        return own
    nearby = [folder for folder in (".venv", "venv") if os.path.isdir(folder)]
    example = nearby[0] if nearby else "PATH"
    raise UsageError(
        f"no environment is active, and kernelscan's own ({own.name}) has no GPU code; activate "
        f"yours, or name it: 'kernelscan env {example}', or 'kernelscan env -n NAME' for conda"
    )


def read_environment(layout: Layout, options: ScanOptions) -> InstalledSet:
    listing = list_environment(layout)
    folder, distributions = listing.folder, listing.distributions

    def read(file: Member) -> list[FileFacts] | ReadError:
        try:
            with reading(layout.name):
                return Walker(options).read(file)
        except ReadError as error:
            return error

    options.progress.expect(layout.name, sum(file.size for file in listing.files))
    owned: dict[Owner, list[tuple[Member, list[FileFacts]]]] = {d: [] for d in distributions}
    damaged: set[Owner] = set()
    errors = list(folder.errors)
    for file, result in zip(listing.files, folder.map(listing.files, read, options), strict=True):
        if isinstance(result, ReadError):
            errors.append(result)
            damaged.add(listing.owner(file))
        elif result:
            owned.setdefault(listing.owner(file), []).append((file, result))
    packages = []
    for owner, files in owned.items():
        if owner in damaged:
            continue
        if isinstance(owner, Distribution):
            packages.append(assemble_from_disk(owner.named, owner.location, files))
        else:
            stray = assemble_from_disk(Inventory(f"{owner} (no distribution)"), layout.name, files)
            packages += [stray] if stray.holds_gpu_files else []
    reason = "it is an editable install whose source folder was not found; scan that folder"
    unjudged = [
        Unjudged(d.named.title, reason, may_hold_kernels=False)
        for d in distributions
        if d.editable and d not in listing.followed
    ]
    return InstalledSet(
        layout.name,
        tuple(packages),
        tuple(unjudged),
        tuple(errors),
        origin=describe_origin(layout, distributions),
    )
