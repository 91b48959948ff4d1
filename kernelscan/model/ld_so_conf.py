"""The folders that /etc/ld.so.conf lists, in the order in which ldconfig takes them."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from fnmatch import fnmatchcase

from kernelscan.model.file_tree import FileTree
from kernelscan.text_files import decode

MAIN_FILE = "/etc/ld.so.conf"
_MOST_FILES = 500


def configured_folders(tree: FileTree, added: Mapping[str, str] | None = None) -> list[str]:
    """The folders in /etc/ld.so.conf, with those of each included file in its place.

    `added` gives the path and the text of files that count as if the tree had them.
    """
    return _folders_in(tree, added or {}, MAIN_FILE, set())


def _folders_in(tree: FileTree, added: Mapping[str, str], path: str, seen: set[str]) -> list[str]:
    if tree.real_path(path) in seen or len(seen) == _MOST_FILES:
        return []
    seen.add(tree.real_path(path))
    text = decode(tree.read(path), "replace") or added.get(path, "")
    folders = []
    for written in text.splitlines():
        line = written.partition("#")[0].strip()
        if line.startswith("/"):
            folders.append(line)
        elif line.startswith(("include ", "include\t")):
            for pattern in line.split()[1:]:
                absolute = posixpath.join(posixpath.dirname(path), pattern)
                for included in _matching(tree, added, absolute):
                    folders += _folders_in(tree, added, included, seen)
    return folders


def _matching(tree: FileTree, added: Mapping[str, str], pattern: str) -> list[str]:
    """The paths that match a pattern with wildcards in its last part, in order."""
    folder = posixpath.dirname(pattern)
    paths = [posixpath.join(folder, name) for name in tree.names(folder)]
    return sorted(path for path in (*paths, *added) if fnmatchcase(path, pattern))
