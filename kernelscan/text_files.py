"""Text files as editors and shells save them."""

from __future__ import annotations

import codecs
import sys
from typing import Any

from kernelscan.errors import ReadError, reading


def decode(data: bytes) -> str:
    """UTF-8, with or without a BOM, or the UTF-16 that PowerShell's `>` writes."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ReadError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str) -> str:
    with reading(path), open(path, "rb") as file:
        return decode(file.read())


def parse_toml(text: str, path: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return dict(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ReadError(f"not valid TOML: {error}", path) from None
