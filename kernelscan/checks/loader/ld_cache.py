"""The libraries that ldconfig knows: /etc/ld.so.cache, or else the folders of /etc/ld.so.conf."""

from __future__ import annotations

import posixpath
import struct
from fnmatch import fnmatchcase
from functools import cached_property

from kernelscan.model.file_tree import FileTree
from kernelscan.text_files import decode

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = struct.Struct("<20sI24x")
# Flags, the offsets of the name and the path, and the CPU features that the library needs.
_ENTRY = struct.Struct("<4xII4xQ")
_LONGEST_PATH = 4096
_MOST_FILES = 500


class LdCache:
    """A look-up of libraries by name. Nothing is read before the first question."""

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree

    def paths(self, name: str) -> list[str]:
        """The paths to try for a name, in order. They may be absent, or for another machine."""
        if self._cache is not None:
            return self._cache.get(name, [])
        return [posixpath.join(folder, name) for folder in self._folders]

    @cached_property
    def _cache(self) -> dict[str, list[str]] | None:
        return parse_cache(self._tree.read("/etc/ld.so.cache"))

    @cached_property
    def _folders(self) -> list[str]:
        return configured_folders(self._tree)


def parse_cache(data: bytes) -> dict[str, list[str]] | None:
    """The paths of each name in a cache, or None if it is absent or damaged."""
    # Before glibc 2.32, a table in an older format comes first.
    start = data.find(_MAGIC)
    if start < 0 or len(data) < start + _HEADER.size:
        return None
    data = data[start:]
    _, count = _HEADER.unpack_from(data)
    end = _HEADER.size + count * _ENTRY.size
    if end > len(data):
        return None
    paths: dict[str, list[str]] = {}
    for name, path, cpu_features in _ENTRY.iter_unpack(data[_HEADER.size : end]):
        if not cpu_features:
            paths.setdefault(_string(data, name), []).append(_string(data, path))
    return paths


def _string(data: bytes, offset: int) -> str:
    return data[offset : offset + _LONGEST_PATH].partition(b"\0")[0].decode(errors="replace")


def configured_folders(tree: FileTree) -> list[str]:
    """The folders in /etc/ld.so.conf, with those of each included file in its place."""
    return _folders_in(tree, "/etc/ld.so.conf", set())


def _folders_in(tree: FileTree, path: str, seen: set[str]) -> list[str]:
    if tree.real_path(path) in seen or len(seen) == _MOST_FILES:
        return []
    seen.add(tree.real_path(path))
    folders = []
    for line in decode(tree.read(path), "replace").splitlines():
        text = line.partition("#")[0].strip()
        if text.startswith("/"):
            folders.append(text)
        elif text.startswith(("include ", "include\t")):
            for pattern in text.split()[1:]:
                for included in _matching(tree, posixpath.join(posixpath.dirname(path), pattern)):
                    folders += _folders_in(tree, included, seen)
    return folders


def _matching(tree: FileTree, pattern: str) -> list[str]:
    """The paths that match a pattern with wildcards in its last part."""
    folder, wanted = posixpath.split(pattern)
    names = [name for name in tree.names(folder) if fnmatchcase(name, wanted)]
    return [posixpath.join(folder, name) for name in names]
