"""What the last run read in an environment, kept in the cache with the stamps that prove it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from kernelscan.binary.reader import FileFacts
from kernelscan.model.installation import Placement, Unjudged
from kernelscan.model.inventory import Inventory
from kernelscan.sources.installed.layout import Layout
from kernelscan.sources.stamps import Stamp

# A file's facts depend on its name as well as on its bytes.
FileKey = tuple[str, Stamp]


class Contents(NamedTuple):
    """The packages of an environment."""

    packages: tuple[tuple[Inventory, Placement], ...]
    unjudged: tuple[Unjudged, ...]
    # Each package as its record names it, with its installer.
    installed_by: tuple[tuple[Inventory, str], ...]
    # The facts of each file that has any, by its path in the tree.
    binaries: Mapping[str, list[FileFacts]]


class Snapshot(NamedTuple):
    """`files` spares reading what has not changed, and `contents` all else if nothing has."""

    files: Mapping[FileKey, list[FileFacts]] = {}
    contents: Contents | None = None
    # What `contents` holds for: how the environment was named, and every path that was looked at.
    view: str = ""
    stamps: Mapping[str, Stamp] = {}
    # A random name, under which results that follow from `contents` are cached.
    name: str = ""


def key_of(layout: Layout, all_kernels: bool) -> str:
    """The key of an environment's snapshot, whichever path leads to it."""
    folders = [os.path.realpath(each) for each in (*layout.site_folders, layout.prefix) if each]
    return f"environment {(folders, all_kernels)!a}"
