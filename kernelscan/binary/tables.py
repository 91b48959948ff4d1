"""Access to a binary's link tables by their addresses, after the pass has gone by them."""

from __future__ import annotations

import io
import sys
from array import array
from collections.abc import Iterable, Sequence

from kernelscan import limits
from kernelscan.binary.host import Mapping
from kernelscan.binary.window import Window
from kernelscan.errors import LimitError, ReadError

# Ranges are kept in blocks, so that those which overlap are held once.
_BLOCK = 256 * limits.KIB


class TableReader:
    """A reader of the loaded parts of a file, which can keep ranges of a stream for later."""

    def __init__(self, window: Window, mappings: Sequence[Mapping] = ()) -> None:
        self.mappings = mappings
        self._window = window
        self._kept: set[int] = set()

    def keep(self, begin: int, end: int) -> None:
        """Announce a range of the file. What exceeds the limit costs a second reading instead."""
        for start in range(max(begin, 0) // _BLOCK * _BLOCK, min(end, self._window.size), _BLOCK):
            if len(self._kept) * _BLOCK >= limits.LINK_TABLE_BYTES:
                return
            if start not in self._kept:
                self._kept.add(start)
                self._window.keep(start, start + _BLOCK)

    def locate(self, address: int, what: str) -> tuple[int, int]:
        """The offset of an address, and the number of bytes that are loaded from there on."""
        for mapping in self.mappings:
            into = address - mapping.address
            if 0 <= into < mapping.size:
                return mapping.offset + into, mapping.size - into
        raise ReadError(f"damaged link tables: the address of {what} points nowhere")

    def read(self, address: int, length: int, what: str) -> bytes:
        """Exactly these bytes."""
        if length > limits.LINK_TABLE_BYTES:
            raise LimitError(f"{what} is above the limit of {limits.LINK_TABLE_BYTES} bytes")
        if length == 0:
            return b""
        offset, available = self.locate(address, what)
        if length > available:
            raise ReadError(f"damaged link tables: {what} is cut short")
        return self.read_at(offset, length, what)

    def read_up_to(self, address: int, most: int, what: str) -> bytes:
        """The start of a table whose size is not given."""
        _, available = self.locate(address, what)
        return self.read(address, min(most, available), what)

    def read_at(self, offset: int, length: int, what: str) -> bytes:
        """The bytes at an offset of the file."""
        self._window.check(offset, length, what)
        # Unlike joining the blocks, this never holds a big table twice.
        table = io.BytesIO()
        end = offset + length
        while offset < end:
            stop = min(end, offset - offset % _BLOCK + _BLOCK)
            table.write(self._window.read(offset, stop - offset))
            offset = stop
        return table.getvalue()


def numbers(type_code: str, data: bytes, byte_order: str = "little") -> array[int]:
    """A table of integers."""
    values = array(type_code)
    values.frombytes(data[: len(data) - len(data) % values.itemsize])
    if byte_order != sys.byteorder:
        values.byteswap()
    return values


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"more than the limit of {limit} {what}")


def check_names(strings: bytes, offsets: Iterable[int]) -> None:
    """Make sure that these names end, and that overlapping ones cannot fill the memory."""
    total = 0
    for offset in offsets:
        end = strings.find(0, offset)
        if end < 0:
            raise ReadError("damaged link tables: a name lies outside the string table")
        total += end - offset
        if total > limits.SYMBOL_NAME_BYTES:
            raise LimitError(f"symbol names above the limit of {limits.SYMBOL_NAME_BYTES} bytes")
