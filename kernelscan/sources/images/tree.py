"""The files that a container sees, once its layers lie on one another."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kernelscan.errors import ReadError
from kernelscan.sources.images.files import Entry

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
# As in Linux.
_MOST_LINKS = 40


@dataclass
class _Node:
    # None for a folder.
    entry: Entry | None = None
    layer: int = 0
    children: dict[str, _Node] = field(default_factory=dict)


class Tree:
    def __init__(self, layers: Sequence[Sequence[Entry]]) -> None:
        self._root = _Node()
        for number, entries in enumerate(layers):
            self._apply(entries, number)

    def files(self) -> Iterator[tuple[str, Entry, int]]:
        """Each regular file with its layer. Names for the same bytes share their entry."""
        waiting = [("", self._root)]
        while waiting:
            path, node = waiting.pop()
            if node.entry is None:
                below = sorted(node.children.items(), key=lambda item: item[0], reverse=True)
                waiting += ((posixpath.join(path, name), child) for name, child in below)
            elif node.entry.kind == "file":
                yield path, node.entry, node.layer
            else:
                self.real(path)  # A loop is an error.

    def real(self, path: str) -> str:
        """Without links, with the image's root as /. It need not exist."""
        names: list[str] = []
        nodes: list[_Node | None] = [self._root]
        waiting, followed = path.split("/")[::-1], 0
        while waiting:
            name = waiting.pop()
            if name == ".." and names:
                del names[-1], nodes[-1]
            elif name not in ("", ".", ".."):
                node = nodes[-1].children.get(name) if nodes[-1] else None
                if node and node.entry and node.entry.kind == "symlink":
                    if (followed := followed + 1) > _MOST_LINKS:
                        raise ReadError("a loop of symbolic links", member=path)
                    if node.entry.target.startswith("/"):
                        names, nodes = [], [self._root]
                    waiting += node.entry.target.split("/")[::-1]
                else:
                    names.append(name)
                    nodes.append(node)
        return "/".join(names)

    def entry(self, path: str) -> Entry | None:
        node = self._node(self.real(path))
        return node.entry if node else None

    def names(self, folder: str) -> list[str]:
        node = self._node(self.real(folder))
        return sorted(node.children) if node else []

    def _node(self, real: str) -> _Node | None:
        node: _Node | None = self._root
        for name in filter(None, real.split("/")):
            node = node.children.get(name) if node else None
        return node

    def _apply(self, entries: Sequence[Entry], layer: int) -> None:
        # A whiteout acts on the layers below, wherever it stands in its own.
        for entry in entries:
            folder, name = posixpath.split(entry.path)
            if name.startswith(_WHITEOUT) and (parent := self._node(self.real(folder))):
                if name == _OPAQUE:
                    parent.children.clear()
                parent.children.pop(name.removeprefix(_WHITEOUT), None)
        for entry in entries:
            folder, name = posixpath.split(entry.path)
            if not name.startswith(_WHITEOUT) and name != ".":
                self._add(self._folder(folder), name, entry, layer)

    def _add(self, parent: _Node, name: str, entry: Entry, layer: int) -> None:
        if entry.kind == "hardlink":
            folder, other = posixpath.split(entry.target)
            node = self._node(posixpath.join(self.real(folder), other))
            if node is None or node.entry is None:
                raise ReadError(
                    f"a hard link to {entry.target}, which is missing", member=entry.path
                )
            parent.children[name] = _Node(node.entry, layer)
        elif entry.kind != "folder":
            parent.children[name] = _Node(entry, layer)
        elif name not in parent.children or parent.children[name].entry:
            parent.children[name] = _Node()

    def _folder(self, path: str) -> _Node:
        node = self._root
        for name in filter(None, self.real(path).split("/")):
            if name not in node.children or node.children[name].entry:
                node.children[name] = _Node()
            node = node.children[name]
        return node
