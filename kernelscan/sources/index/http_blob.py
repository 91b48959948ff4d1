"""A file on a server that serves ranges."""

from __future__ import annotations

import hashlib

from kernelscan import limits
from kernelscan.binary.window import Chunks
from kernelscan.sources.files.blob import Blob
from kernelscan.sources.index.http import Http

# Holds the end records of any zip, and the whole directory of most.
_TAIL = 128 * limits.KIB
# Reading through a gap this small is faster than a new request.
_SKIP = limits.MIB
_LOOK_BEHIND = 64 * limits.KIB
_FIRST_SPAN = 64 * limits.KIB
_LONGEST_SPAN = 256 * limits.MIB


class HttpBlob(Blob):
    """A remote file that is read with range requests.

    Requests grow while reads are consecutive, so a wheel takes about ten of them.
    """

    sequential = True

    def __init__(self, http: Http, url: str, size: int) -> None:
        self.size = size
        self._http = http
        self._url = url
        self._tail_start = max(size - _TAIL, 0)
        self._tail = b"".join(http.stream(url, self._tail_start, size))
        self._buffer = bytearray()
        self._buffer_start = 0
        self._pieces = self._pieces_from(0)
        self._digest = hashlib.sha256()
        self._digested = 0

    def read_at(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        if offset >= self._tail_start:
            return self._tail[offset - self._tail_start : end - self._tail_start]
        if not 0 <= offset - self._buffer_start <= len(self._buffer) + _SKIP:
            self._pieces.close()
            self._buffer, self._buffer_start = bytearray(), offset
            self._pieces = self._pieces_from(offset)
        while self._buffer_start + len(self._buffer) < end:
            self._buffer += next(self._pieces)
        stale = max(offset - _LOOK_BEHIND - self._buffer_start, 0)
        del self._buffer[:stale]
        self._buffer_start += stale
        return bytes(self._buffer[offset - self._buffer_start : end - self._buffer_start])

    def sha256(self, most_to_fetch: int) -> str | None:
        """The file's hash, unless more than this much of it was skipped."""
        missing = self._tail_start - self._digested
        if missing > most_to_fetch:
            return None
        if missing > 0:
            for piece in self._http.stream(self._url, self._digested, self._tail_start):
                self._add_to_digest(self._digested, piece)
        self._add_to_digest(self._tail_start, self._tail)
        return self._digest.hexdigest()

    def close(self) -> None:
        self._pieces.close()

    def _pieces_from(self, position: int) -> Chunks:
        span = _FIRST_SPAN
        while position < self._tail_start:
            for piece in self._http.stream(
                self._url, position, min(position + span, self._tail_start)
            ):
                self._add_to_digest(position, piece)
                position += len(piece)
                yield piece
            span = min(span * 4, _LONGEST_SPAN)
        yield self._tail

    def _add_to_digest(self, offset: int, piece: bytes) -> None:
        if offset <= self._digested < offset + len(piece):
            self._digest.update(piece[self._digested - offset :])
            self._digested = offset + len(piece)
