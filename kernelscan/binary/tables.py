"""Access to a binary's link tables by their addresses, after the pass has gone by them."""

from __future__ import annotations

import io
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence

from kernelscan import limits
from kernelscan.binary.host import Mapping
from kernelscan.binary.window import Buffer, Window, find
from kernelscan.errors import LimitError, ReadError

# Ranges are kept in blocks, so that those which overlap are held once.
_BLOCK = 256 * limits.KIB
_PARTS_OF_NAMES = (b".so", b"$ORIGIN", b"/lib")
_AROUND_NAME = 4 * limits.KIB
_STRING_STEP = 256


class TableReader:
    """A reader of the loaded parts of a file, which can keep ranges of a stream for later."""

    def __init__(self, window: Window, mappings: Sequence[Mapping] = ()) -> None:
        self.mappings = mappings
        self._window = window
        self._kept: set[int] = set()

    def keep(self, begin: int, end: int) -> None:
        """Announce a range of the file. What exceeds the limit costs a second reading instead."""
        for start in _blocks(begin, min(end, self._window.size)):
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
                return mapping.offset + into, self._size_with_adjacent(mapping) - into
        raise ReadError(f"damaged link tables: the address of {what} points nowhere")

    def _size_with_adjacent(self, first: Mapping) -> int:
        """The size of a mapping with those that continue it, both in memory and in the file.

        In an executable that patchelf has grown, a table can lie across two of them.
        """
        size = first.size
        for other in self.mappings:
            if other.address == first.address + size and other.offset == first.offset + size:
                size += other.size
        return size

    def read(self, address: int, length: int, what: str) -> bytes:
        """Exactly these bytes."""
        return self.read_at(self.offset_of(address, length, what), length, what)

    def read_in_steps(self, address: int, length: int, step: int, what: str) -> Iterator[bytes]:
        """Exactly these bytes, so many at a time."""
        offset = self.offset_of(address, length, what)
        for done in range(0, length, step):
            yield self.read_at(offset + done, min(step, length - done), what)

    def read_string(self, address: int, most: int, what: str) -> bytes:
        """The bytes up to and with the next NUL, or `most` bytes if there is none among them."""
        text = b""
        for piece in self.read_in_steps(address, most, _STRING_STEP, what):
            before, terminator, _ = piece.partition(b"\0")
            text += before + terminator
            if terminator:
                break
        return text

    def offset_of(self, address: int, length: int, what: str) -> int:
        """The offset of a table. Raises ReadError unless all of it is loaded from the file."""
        if length > limits.LINK_TABLE_BYTES:
            raise LimitError(f"{what} is above the limit of {limits.LINK_TABLE_BYTES} bytes")
        if length == 0:
            return 0
        offset, available = self.locate(address, what)
        if length > available:
            raise ReadError(f"damaged link tables: {what} is cut short")
        return offset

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


class NameKeeper:
    """A detector that keeps, of some ranges of a stream, only library names and run paths.

    They lie among the names of symbols. One that it misses costs a second reading.
    """

    def __init__(self, reader: TableReader) -> None:
        self._reader = reader
        self._wanted_blocks: set[int] = set()

    def keep(self, begin: int, end: int) -> None:
        """Announce a range of the file that may hold the string table."""
        end = min(end, begin + limits.LINK_TABLE_BYTES)
        self._wanted_blocks.update(_blocks(begin, end))

    def search(self, data: Buffer, begin: int, end: int, base: int) -> None:
        if self._wanted_blocks.isdisjoint(_blocks(base + begin, base + end)):
            return
        for part in _PARTS_OF_NAMES:
            position = begin
            while position < end and (hit := find(data, part, position, end)) >= 0:
                self._reader.keep(base + hit - _AROUND_NAME, base + hit + 2 * _AROUND_NAME)
                position = hit + _AROUND_NAME


def _blocks(begin: int, end: int) -> range:
    """The offsets of the blocks that cover a range of a file."""
    return range(max(begin, 0) // _BLOCK * _BLOCK, end, _BLOCK)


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


def check_names(names: Iterable[bytes | None]) -> None:
    """Make sure that overlapping names cannot fill the memory. None is a name without an end."""
    total = 0
    for name in names:
        if name is None:
            raise ReadError("damaged link tables: a name lies outside the string table")
        total += len(name)
        if total > limits.SYMBOL_NAME_BYTES:
            raise LimitError(f"symbol names above the limit of {limits.SYMBOL_NAME_BYTES} bytes")
