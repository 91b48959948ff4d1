"""Text files as editors and shells save them."""

from __future__ import annotations

import sys
from typing import Any, Literal

from kernelscan.errors import ReadError, reading


def decode(data: bytes, errors: Literal["strict", "replace"] = "strict") -> str:
    """The text of a file in UTF-8, or in the UTF-16 that PowerShell writes, with Unix newlines.

    "replace" is for a package's own metadata, where one bad byte must not hide the package.
    """
    # Imported late, because a scan of a bare library reads no text.
    import webencodings

    try:
        text: str = webencodings.decode(data, "utf-8", errors)[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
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
