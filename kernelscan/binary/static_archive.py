"""Static archives in `ar` format (.a, .lib)."""

from __future__ import annotations

from collections.abc import Iterator

from kernelscan.binary.sniff import ARCHIVE_MAGIC
from kernelscan.binary.window import Window
from kernelscan.errors import ReadError

_HEADER_BYTES = 60


def member_ranges(window: Window) -> Iterator[tuple[int, int]]:
    """The offsets at which each member begins and ends."""
    position = len(ARCHIVE_MAGIC)
    while position + 1 < window.size:
        header = window.read(position, _HEADER_BYTES, "an archive member's header")
        digits = header[48:58].strip()
        if not header.endswith(b"`\n") or not digits.isdigit():
            raise ReadError(f"damaged static archive: no member header at offset {position}")
        begin, size = position + _HEADER_BYTES, int(digits)
        window.check(begin, size, "an archive member")
        yield begin, begin + size
        position = begin + size + size % 2
