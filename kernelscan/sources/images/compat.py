"""The cuda-compat library of an image, and its place in the loader's search."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import takewhile

from kernelscan.model.compat import Compat, Switch
from kernelscan.model.ld_so_conf import MAIN_FILE, configured_folders
from kernelscan.sources.images.tree import ImageTree

_USUAL_FOLDER = "/usr/local/cuda/compat"
_LIBRARY = re.compile(r"libcuda\.so\.(\d{3}\.\d+(?:\.\d+)?)")
# Where the container toolkit mounts the host's driver, and where GKE does.
_SYSTEM_FOLDER = re.compile(r"(/usr)?/(lib64|lib/(x86_64|aarch64)-linux-gnu)/?")
_GKE_FOLDER = "/usr/local/nvidia/lib64"
# The toolkit adds a file to ld.so.conf.d that lists the host's folders.
_HOST_FOLDER = "/folder of the host"
_ADDED_FILES = {
    "/etc/ld.so.conf.d/00-nvcr-.conf": _HOST_FOLDER,
    MAIN_FILE: "include /etc/ld.so.conf.d/*.conf",
}


def compat_of(tree: ImageTree, variables: Mapping[str, str]) -> Compat | None:
    """The first driver library of an image that a program can get in place of the host's."""
    whole_path = variables.get("LD_LIBRARY_PATH", "").split(":")
    library_path = _before_system(filter(None, whole_path))
    for index, folder in enumerate(library_path):
        if compat := _in_folder(tree, folder, Switch.LIBRARY_PATH):
            earlier = [each.rstrip("/") for each in library_path[:index]]
            return compat._replace(precedes_gke_driver=_GKE_FOLDER not in earlier)
        # NGC's script links compat/lib, which is on the path, to compat/lib.real.
        if compat := _in_folder(tree, f"{folder.rstrip('/')}.real", Switch.START_SCRIPT):
            return compat._replace(precedes_gke_driver=True)
    configured = _before_system(configured_folders(tree, _ADDED_FILES))
    # LD_LIBRARY_PATH beats ld.so.conf.
    if any(map(_SYSTEM_FOLDER.fullmatch, whole_path)):
        configured = []
    for folder in takewhile(lambda each: each != _HOST_FOLDER, configured):
        if compat := _in_folder(tree, folder, Switch.LIBRARY_PATH):
            return compat
    compat = _in_folder(tree, _USUAL_FOLDER, Switch.TOOLKIT)
    if compat and tree.real_path(_USUAL_FOLDER) in map(tree.real_path, configured):
        return compat._replace(precedes_system=True)
    return compat


def _before_system(folders: Iterable[str]) -> list[str]:
    return list(takewhile(lambda folder: not _SYSTEM_FOLDER.fullmatch(folder), folders))


def _in_folder(tree: ImageTree, folder: str, switch: Switch) -> Compat | None:
    for name in tree.names(folder):
        match = _LIBRARY.fullmatch(name)
        if match and (entry := tree.entry(f"{folder}/{name}")):
            return Compat(match[1], switch, folder, _branches(entry.note))
    return None


def _branches(note: str) -> tuple[int, ...]:
    """The host drivers that a compat library's note lists."""
    with suppress(ValueError, KeyError, TypeError, RecursionError, OverflowError):
        return tuple(map(int, json.loads(note)["driver"]))
    return ()
