"""Scan an installed environment. Nothing in it is imported or run."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

from kernelscan.binary.reader import FileFacts
from kernelscan.errors import ReadError, UsageError, reading
from kernelscan.model.installation import InstalledFiles, InstalledSet, Unjudged
from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.members import Member
from kernelscan.sources.files.walker import Walker
from kernelscan.sources.files.work import ScanOptions
from kernelscan.sources.installed.conda_names import conda_prefix
from kernelscan.sources.installed.disk import sha256_of
from kernelscan.sources.installed.layout import (
    Layout,
    active_prefix,
    find_layout,
    is_conda_base_active,
    nearest_venv,
    own_layout,
    with_python_path,
)
from kernelscan.sources.installed.listing import Listing
from kernelscan.sources.installed.origin import describe_origin
from kernelscan.sources.installed.ownership import Evidence
from kernelscan.sources.installed.packages import ScannedFile, read_packages

_SOURCE_NOT_FOUND = "it is an editable install whose source folder was not found; scan that folder"


def read_requested(path: str | None, conda_name: str | None, options: ScanOptions) -> InstalledSet:
    """Read the environment with this path or conda name, or else the default one."""
    if path and conda_name:
        raise UsageError("give an environment's path or its name, not both")
    if conda_name:
        path = conda_prefix(conda_name)
    if path:
        return read_environment(find_layout(path), options)
    return _read_default(options)


def _read_default(options: ScanOptions) -> InstalledSet:
    """Read the environment that the user most likely means, in uv's order."""
    active, project = active_prefix(), nearest_venv()
    if active and not (project and is_conda_base_active()):
        return read_environment(with_python_path(find_layout(active)), options)
    # Nobody chose conda's base or kernelscan's own, so they count only if they have GPU packages.
    at_hand = find_layout(active) if active else own_layout()
    found = read_environment(with_python_path(at_hand), options)
    if found.errors or any(package.vendors for package in found.packages):
        return found
    if project:
        return read_environment(with_python_path(find_layout(project)), options)
    nearby = [folder for folder in (".venv", "venv") if os.path.isdir(folder)]
    example = nearby[0] if nearby else "PATH"
    raise UsageError(
        f"no environment is active, and kernelscan's own ({found.name}) has no GPU code; activate "
        f"yours, or name it: 'kernelscan env {example}', or 'kernelscan env -n NAME' for conda"
    )


def read_environment(layout: Layout, options: ScanOptions) -> InstalledSet:
    listing = Listing(layout)
    tree, distributions = listing.tree, listing.distributions
    files = _scan(listing, layout.name, options)
    errors = list(listing.folder.errors)
    placed = []
    for package in read_packages(tree, distributions, files, Evidence(sha256_of)):
        if package.errors:
            errors += package.errors
        elif package.distribution:
            source = package.distribution.location.replace("/", os.sep)
            placed.append((replace(package.inventory, source=source), package.placement))
        elif package.inventory.holds_gpu_files:
            placed.append((replace(package.inventory, source=layout.name), package.placement))
    unjudged = [
        Unjudged(distribution.named.title, _SOURCE_NOT_FOUND, may_hold_kernels=False)
        for distribution in distributions
        if distribution.is_editable and distribution not in listing.with_source
    ]
    site_packages = tree.real_path(layout.own_site) if layout.own_site else None
    return InstalledSet(
        layout.name,
        tuple(inventory for inventory, _ in placed),
        tuple(unjudged),
        tuple(dict.fromkeys(errors)),
        origin=describe_origin(layout, distributions),
        installed=InstalledFiles(tree, tuple(placed), site_packages),
    )


def _scan(listing: Listing, source: str, options: ScanOptions) -> list[ScannedFile]:
    """Read each file once, and keep every name of those that hold compiled code."""
    files = listing.files()
    options.progress.expect(source, sum(file.size for file in files))
    results = listing.folder.map(list(files), partial(_read, source, options), options)
    scanned = []
    for (file, names), (facts, error) in zip(files.items(), results, strict=True):
        if not facts and not error:
            continue
        for each in names:
            path = listing.path_of(each)
            fallback = Inventory(f"{each.name.partition('/')[0]} (no distribution)")
            scanned.append(ScannedFile(path, each.name, file, facts, error, fallback, each.outside))
            if facts:
                listing.tree.remember(path, facts)
    return scanned


def _read(
    source: str, options: ScanOptions, file: Member
) -> tuple[list[FileFacts], ReadError | None]:
    try:
        with reading(source):
            return [facts.moved(file.name, "") for facts in Walker(options).read(file)], None
    except ReadError as error:
        return [], error
