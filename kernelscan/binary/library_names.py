"""The names of shared libraries among a binary's strings.

An ELF file lists its links at its end, as offsets into strings that a stream has long dropped.
"""

from __future__ import annotations

from bisect import bisect_right

from kernelscan.binary.window import Buffer, find

_LONGEST_STEM = 100
_LONGEST_VERSION = 24
_MOST_NAMES = 20_000


class LibraryNames:
    """A detector that remembers each such name and its place."""

    def __init__(self) -> None:
        self._ends: list[int] = []
        self._texts: list[bytes] = []
        self._hits = 0

    def search(self, data: Buffer, begin: int, end: int, base: int) -> None:
        position = begin
        while self._hits < _MOST_NAMES and (hit := find(data, b".so", position, end)) >= 0:
            self._hits += 1
            position = hit + 1
            stop = data.find(b"\0", hit, min(end, hit + _LONGEST_VERSION))
            if stop < 0:
                continue
            text = data[max(hit - _LONGEST_STEM, begin) : stop]
            if not self._ends or base + stop > self._ends[-1]:
                self._ends.append(base + stop)
                self._texts.append(text)

    def at(self, offset: int) -> bytes | None:
        """The bytes from this offset to the end of a remembered name."""
        index = bisect_right(self._ends, offset)
        if index == len(self._ends) or self._ends[index] - offset > len(self._texts[index]):
            return None
        return self._texts[index][offset - self._ends[index] :]
