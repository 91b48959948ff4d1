"""What an image does to the driver that its programs see."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from kernelscan.model.installation import Compat, Container
from kernelscan.sources.images.tree import Tree

_USUAL_FOLDER = "/usr/local/cuda/compat"
_LIBRARY = re.compile(r"libcuda\.so\.(\d{3}\.\d+(?:\.\d+)?)")


def container_of(tree: Tree, variables: Mapping[str, str]) -> Container:
    searched = [*filter(None, variables.get("LD_LIBRARY_PATH", "").split(":")), *_configured(tree)]
    for folder in (*searched, _USUAL_FOLDER):
        for name in tree.names(folder):
            if (match := _LIBRARY.fullmatch(name)) and (entry := tree.entry(f"{folder}/{name}")):
                compat = Compat(folder, match[1], _branches(entry.text), folder in searched)
                return Container(variables, compat)
    return Container(variables)


def _configured(tree: Tree) -> Iterator[str]:
    """Only compat folders: what the host mounts takes the place of any other libcuda."""
    for name in ("../ld.so.conf", *tree.names("etc/ld.so.conf.d")):
        if entry := tree.entry(f"etc/ld.so.conf.d/{name}"):
            lines = map(str.strip, entry.text.splitlines())
            yield from (line for line in lines if line.startswith("/") and "compat" in line)


def _branches(note: str) -> tuple[int, ...]:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return tuple(map(int, json.loads(note)["driver"]))
    return ()
