"""Bytes that can be read at any offset, wherever they live."""

from __future__ import annotations

import io
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import IO

from kernelscan import limits
from kernelscan.binary.window import Chunks, StreamWindow
from kernelscan.errors import LimitError, ReadError

CHUNK_BYTES = 512 * limits.KIB
_LOOK_BEHIND = 64 * limits.KIB
_KEPT_OF_A_STREAM = 8 * limits.MIB


class Blob(ABC):
    """Bytes that can be read at any offset."""

    size: int
    # Going back is costly, so read it in order and from one thread.
    sequential = False

    @abstractmethod
    def read_at(self, offset: int, length: int) -> bytes:
        """Exactly these bytes, or fewer at the end."""

    def chunks(self, offset: int, length: int) -> Chunks:
        end = offset + length
        while offset < end:
            chunk = self.read_at(offset, min(CHUNK_BYTES, end - offset))
            if not chunk:
                raise ReadError("cut short: its data runs past the end of the file")
            offset += len(chunk)
            yield chunk


class FileBlob(Blob):
    """An open file, which several threads may read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()
        self.size = file.seek(0, io.SEEK_END)

    def read_at(self, offset: int, length: int) -> bytes:
        if offset >= self.size:
            return b""
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


class DiskBlob(FileBlob):
    """A file on disk, which threads read without waiting for each other, except on Windows."""

    def read_at(self, offset: int, length: int) -> bytes:
        if sys.platform == "win32" or offset >= self.size:
            return super().read_at(offset, length)
        return os.pread(self._file.fileno(), length, offset)


class SliceBlob(Blob):
    """A range of another blob."""

    def __init__(self, whole: Blob, offset: int, size: int) -> None:
        self._whole = whole
        self._offset = offset
        self.size = size
        self.sequential = whole.sequential

    def read_at(self, offset: int, length: int) -> bytes:
        return self._whole.read_at(self._offset + offset, max(min(length, self.size - offset), 0))


class StreamBlob(Blob):
    """A stream of unknown size: one pass reaches its end, a second reads what it holds.

    The end of the stream is kept, so a small one takes only the first pass.
    """

    sequential = True

    def __init__(self, open_chunks: Callable[[], Chunks]) -> None:
        pieces: list[bytes] = []
        held = self.size = 0
        for chunk in open_chunks():
            pieces.append(chunk)
            held += len(chunk)
            self.size += len(chunk)
            if self.size > limits.MEMBER_INFLATED_BYTES:
                raise LimitError(f"larger than the limit of {limits.MEMBER_INFLATED_BYTES} bytes")
            while held - len(pieces[0]) > limits.ZIP_DIRECTORY_BYTES:
                held -= len(pieces.pop(0))
        self._tail = b"".join(pieces)
        self._window = StreamWindow(open_chunks, self.size, limits.BLOB_RESTARTS)

    def read_at(self, offset: int, length: int) -> bytes:
        index = offset - (self.size - len(self._tail))
        if index >= 0:
            return self._tail[index : index + length]
        length = min(length, self.size - offset)
        window = self._window
        if offset + length > window.end:
            # Members are sniffed and then read from their start, so stay a little behind.
            begin = min(offset, max(offset - _LOOK_BEHIND, window.start))
            window.hold(begin, min(offset + length + _LOOK_BEHIND, self.size))
        return window.read(offset, length)


class ForwardBlob(Blob):
    """A stream that is not read ahead to learn its size. Going far back starts it again."""

    sequential = True
    size = 1 << 62

    def __init__(self, open_chunks: Callable[[], Chunks]) -> None:
        self._open_chunks = open_chunks
        self._restarts = -1
        self._failure: ReadError | None = None
        self._start()

    def read_at(self, offset: int, length: int) -> bytes:
        pieces = []
        while length > 0 and (piece := self._piece(offset, length)):
            pieces.append(piece)
            offset, length = offset + len(piece), length - len(piece)
        return b"".join(pieces)

    def drain(self) -> None:
        """Read the stream to its end, and raise any error in it that a reader passed over."""
        while self._advance():
            pass

    def _start(self) -> None:
        self._restarts += 1
        if self._restarts > limits.BLOB_RESTARTS:
            self._failure = LimitError(f"it needs more than {limits.BLOB_RESTARTS} readings")
        self._chunks = self._open_chunks()
        self._held: deque[bytes] = deque()
        self._begin = self._end = 0

    def _piece(self, offset: int, most: int) -> bytes:
        """At most `most` bytes at an offset, from a single chunk."""
        if offset < self._begin:
            self._chunks.close()
            self._start()
        while offset >= self._end:
            if not self._advance():
                return b""
        start = self._end
        for chunk in reversed(self._held):
            start -= len(chunk)
            if start <= offset:
                break
        return chunk[offset - start : offset - start + most]

    def _advance(self) -> bool:
        """Take the next chunk and drop old ones. False at the end of the stream."""
        if self._failure:
            raise self._failure
        try:
            chunk = next(self._chunks, b"")
        except ReadError as error:
            self._failure = error
            raise
        self._held.append(chunk)
        self._end += len(chunk)
        while self._end - self._begin - len(self._held[0]) > _KEPT_OF_A_STREAM:
            self._begin += len(self._held.popleft())
        return bool(chunk)


class BlobFile(io.RawIOBase):
    """A blob as the file that `zipfile` and `tarfile` expect."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._blob.size}[whence]
        if origin + offset < 0:
            raise OSError("an offset in the zip points nowhere")
        self._position = origin + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._blob.size - self._position, 0)
        size = left if size < 0 else min(size, left)
        if size > limits.ZIP_DIRECTORY_BYTES:
            raise LimitError(
                f"its list of members is above the limit of {limits.ZIP_DIRECTORY_BYTES} bytes"
            )
        data = self._blob.read_at(self._position, size) if size else b""
        self._position += len(data)
        return data
