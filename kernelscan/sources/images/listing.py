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

# uv's cache can be anywhere, and is known by the names of the folders inside it.
_IN_UV_CACHE = re.compile(r"/(archive|builds|environments|git|sdists)-v\d+/")
_IN_CONDA_CACHE = re.compile(r"/\.?\w*(conda|mamba|forge)\w*/pkgs/")
# Every unpacked conda package has this file, wherever the cache is.
_CONDA_INDEX = "/info/index.json"


class Listing(NamedTuple):
    """What an image holds, for all of its Pythons and its system."""

    distributions: list[Distribution]
    files: list[ScannedFile]


def list_image(tree: ImageTree, source: str) -> Listing:
    entries = list(tree.walk())
    unpacked = {
        path.removesuffix(_CONDA_INDEX) for path, _ in entries if path.endswith(_CONDA_INDEX)
    }
    downloads = tuple(f"{folder}/" for folder in unpacked if _is_conda_download(tree, folder))
    site_folders = []
    conda: list[Distribution] = []
    files = []
    for path, entry in entries:
        if entry and (entry.facts or entry.error):
            files.append(_scanned(path, entry, source, _is_in_a_cache(path, downloads)))
        if path.endswith(PYTHON_RECORDS):
            is_vendored = "-packages/" in posixpath.dirname(path)
            if not is_vendored and not _is_in_a_cache(path, downloads):
                site_folders.append(posixpath.dirname(path))
        elif path.endswith("/conda-meta"):
            conda += conda_distributions(tree, posixpath.dirname(path))
    python: list[Distribution] = []
    for folder in dict.fromkeys(site_folders):
        python += python_distributions(tree, folder)
    return Listing([*merge_conda(tree, python, conda), *debian_distributions(tree)], files)


def _is_conda_download(tree: ImageTree, folder: str) -> bool:
    """Whether a folder is named as conda names a package, and has its list of files."""
    is_named_so = posixpath.basename(folder).count("-") >= 2
    return is_named_so and not {"paths.json", "files"}.isdisjoint(tree.names(f"{folder}/info"))


def _is_in_a_cache(path: str, conda_downloads: tuple[str, ...]) -> bool:
    """Whether a path belongs to a download, which no program loads from there."""
    if _IN_UV_CACHE.search(path) or _IN_CONDA_CACHE.search(path):
        return True
    # Poetry keeps its environments in ~/.cache.
    if "/.cache/" in path and "/site-packages/" not in path:
        return True
    return path.startswith(conda_downloads)


def _scanned(path: str, entry: Entry, source: str, is_in_a_cache: bool) -> ScannedFile:
    name = path.removeprefix("/")
    error = ReadError(entry.error, source, name) if entry.error else None
    fallback = None
    if not is_in_a_cache:
        fallback = Inventory(f"{posixpath.dirname(path)} (no distribution)", is_local=False)
    return ScannedFile(path, name, entry, entry.facts, error, fallback)
