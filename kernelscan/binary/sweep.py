"""The one forward pass over a binary. It jumps over all device code that it finds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from kernelscan import limits
from kernelscan.binary.host import Detector
from kernelscan.binary.window import Buffer, Window, find

# Small enough to stay in the processor's cache between the searches.
_STEP = 512 * limits.KIB
# Longer than anything that is searched for, with what must be seen on either side of it.
_OVERLAP = 1024
_PADDING = 128
LOOK_AHEAD = 256


class Signature:
    """The bytes that one kind of module starts with, and the function that reads it."""

    def __init__(
        self, needle: bytes, candidate: re.Pattern[bytes], read: Callable[[int, int], int | None]
    ) -> None:
        # Given an offset and a limit: the end of the module there, or None for a near miss.
        self.read = read
        self.candidate = candidate
        self._needle = needle
        self._absent_before = 0

    def first(self, data: Buffer, begin: int, end: int, base: int) -> int | None:
        """The index of the first candidate in `data[begin:end]`, which starts at `base`.

        The fast search finds the first near miss, and the pattern passes over any number. No byte
        is searched twice.
        """
        begin = max(begin, self._absent_before - base)
        hit = find(data, self._needle, begin, end) if begin < end else -1
        match = self.candidate.search(data, hit, end) if hit >= 0 else None
        self._absent_before = base + (match.start() if match else max(begin, end - _PADDING))
        return match.start() if match else None


class InnerFinder(Protocol):
    """Finds modules that have no header to jump by, between those that have."""

    def search(self, data: Buffer, begin: int, end: int, base: int, limit: int) -> int:
        """Read those that start in `data[begin:end]`, and return the end of the last."""


class Sweep:
    """A search of one binary for the modules of several signatures."""

    def __init__(
        self,
        window: Window,
        signatures: Sequence[Signature],
        inner: InnerFinder,
        detectors: Sequence[Detector] = (),
    ) -> None:
        self._window = window
        self._signatures = signatures
        self._inner = inner
        self._detectors = detectors

    def run(self, begin: int, end: int, is_done: Callable[[], bool] = lambda: False) -> None:
        """Read every module between two offsets, and show the rest to the detectors."""
        window = self._window
        position, expected = begin, self._signatures[0]
        while position < end and not is_done():
            window.hold(position, min(end, position + 2 * _OVERLAP))
            data, base = window.data, window.start
            stop = min(end, window.end, position + _STEP)
            low, high = position - base, stop - base
            # Mostly the next module follows at once, or after a little padding.
            if match := expected.candidate.search(data, low, min(high, low + _PADDING)):
                start = match.start()
            else:
                start, expected = self._nearest(data, low, high, base) or (high, expected)
                for detector in self._detectors:
                    detector.search(data, low, start, base)
                # What starts near the end of a step waits for the next, which sees more of it.
                last = start if start < high or stop == end else high - LOOK_AHEAD
                if (reached := self._inner.search(data, low, last, base, end)) > base + last:
                    position = reached
                    continue
            if start == high:
                position = stop if stop == end else stop - _OVERLAP
            else:
                position = expected.read(base + start, end) or base + start + 1

    def _nearest(
        self, data: Buffer, low: int, high: int, base: int
    ) -> tuple[int, Signature] | None:
        """The first candidate of any signature, with that signature."""
        found = ((each.first(data, low, high, base), each) for each in self._signatures)
        hits = [(start, each) for start, each in found if start is not None]
        return min(hits, key=lambda hit: hit[0], default=None)
