"""PTX text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from kernelscan.errors import ReadError
from kernelscan.inventory.model import Image
from kernelscan.inventory.targets import PTX, Target

_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_VERSION = re.compile(rb"\.version\s+(\d{1,2})\.(\d{1,2})")
_TARGET = re.compile(rb"\.target\s[^\n]{0,80}?(?:sm|compute)_(\d{2,3})([af]?)")
_ENTRY = re.compile(rb"\.entry\s+([\w$%]+)")
_IDLE_BODY = re.compile(rb"\{\s*ret;\s*\}")


def without_comments(text: bytes) -> bytes:
    return _COMMENT.sub(b"", text)


def image(head: bytes) -> Image:
    code = without_comments(head)
    version, target = _VERSION.search(code), _TARGET.search(code)
    if not version or not target:
        raise ReadError("cut short or damaged: the PTX has no .version or no .target")
    return Image(
        Target(PTX, int(target[1]), target[2].decode()), (int(version[1]), int(version[2]))
    )


def kernels(text: bytes) -> Iterator[str]:
    return (match[1].decode() for match in _ENTRY.finditer(text))


def is_idle(text: bytes) -> bool:
    """Whether every function in it does nothing but return."""
    return b"{" not in _IDLE_BODY.sub(b"", without_comments(text))
