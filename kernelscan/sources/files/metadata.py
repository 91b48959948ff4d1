"""A Python package's name, version, tag and requirements, read by importlib.metadata."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import Distribution
from typing import Any

from kernelscan.model.inventory import Inventory
from kernelscan.text_files import decode

_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")
_WITH_HEADERS = ("METADATA", "PKG-INFO")
_LONGEST_WORD = 200


class _Files(Distribution):
    """A distribution whose metadata files come from a function, in any encoding."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read

    def read_text(self, filename: str) -> str:
        data = self._read(filename) if filename else b""
        if filename in _WITH_HEADERS:
            # The description that follows is slow to parse.
            data = _END_OF_HEADERS.split(data, 1)[0]
        return decode(data, "replace")

    def locate_file(self, path: Any) -> Any:
        raise NotImplementedError


def describe(fallback: Inventory, read: Callable[[str], bytes]) -> Inventory:
    """`fallback`, with what the package's metadata says of it.

    `read` gives a file of the .dist-info or .egg-info folder, or no bytes.
    """
    files = _Files(read)
    # Installers go by the file name's tags, as we do.
    built_for = re.search(r"^Tag:(.*)", files.read_text("WHEEL"), re.MULTILINE)
    named = replace(fallback, tag=fallback.tag or _word(built_for[1] if built_for else None))
    if not any(map(files.read_text, _WITH_HEADERS)):
        return named
    headers: Any = files.metadata
    return replace(
        named,
        name=_word(headers.get("Name")) or named.name,
        version=_word(headers.get("Version")) or named.version,
        requires=tuple(" ".join(text.split()) for text in files.requires or ()),
    )


def _word(value: str | None) -> str | None:
    """The first word of a header."""
    words = (value or "").split()
    return words[0][:_LONGEST_WORD] if words else None
