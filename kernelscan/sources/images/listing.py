"""The files and the distributions that count as installed in an image."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from kernelscan.errors import ReadError
from kernelscan.model.inventory import Inventory
from kernelscan.sources.images.files import Entry
from kernelscan.sources.images.tree import ImageTree
from kernelscan.sources.installed.distributions import (
    PYTHON_RECORDS,
    Distribution,
    conda_distributions,
    debian_distributions,
    merge_conda,
    python_distributions,
)
from kernelscan.sources.installed.packages import ScannedFile

# Caches hold unpacked packages that no Python imports. uv's can be anywhere, and is known by the
# names of the folders inside it.
_IN_A_CACHE = re.compile(
    r"/(\.cache|\w*(conda|mamba|forge)\w*/pkgs|(archive|builds|git)-v0|sdists-v\d+)/"
)


class Listing(NamedTuple):
    """What an image holds, for all of its Pythons and its system."""

    distributions: list[Distribution]
    files: list[ScannedFile]


def list_image(tree: ImageTree, source: str) -> Listing:
    site_folders = []
    conda: list[Distribution] = []
    files = []
    for path, entry in tree.walk():
        if entry and (entry.facts or entry.error):
            files.append(_scanned(path, entry, source))
        if path.endswith(PYTHON_RECORDS) and _is_installed(path):
            site_folders.append(posixpath.dirname(path))
        elif path.endswith("/conda-meta"):
            conda += conda_distributions(tree, posixpath.dirname(path))
    python: list[Distribution] = []
    for folder in dict.fromkeys(site_folders):
        python += python_distributions(tree, folder)
    return Listing([*merge_conda(tree, python, conda), *debian_distributions(tree)], files)


def _is_installed(record: str) -> bool:
    """Whether a .dist-info or the like is neither in a cache nor vendored by another package."""
    is_vendored = "-packages/" in posixpath.dirname(record)
    return not is_vendored and not _IN_A_CACHE.search(record)


def _scanned(path: str, entry: Entry, source: str) -> ScannedFile:
    name = path.removeprefix("/")
    error = ReadError(entry.error, source, name) if entry.error else None
    fallback = None
    if not _IN_A_CACHE.search(path):
        fallback = Inventory(f"{posixpath.dirname(path)} (no distribution)", is_local=False)
    return ScannedFile(path, name, entry, entry.facts, error, fallback)
