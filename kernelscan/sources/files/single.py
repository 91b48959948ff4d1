"""A file that stands in no container: bytes, a stream or a download."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from kernelscan.binary.sniff import HEAD_BYTES
from kernelscan.binary.window import StreamWindow, Window
from kernelscan.sources.files.base import Member
from kernelscan.sources.files.blob import Blob
from kernelscan.sources.files.work import ScanOptions


class BlobMember(Member):
    def __init__(self, name: str, blob: Blob) -> None:
        self.name = name
        self.size = blob.size
        self._blob = blob

    def head(self) -> bytes:
        return self._blob.read_at(0, HEAD_BYTES)

    @contextmanager
    def window(self, options: ScanOptions) -> Iterator[Window]:
        yield StreamWindow(lambda: self._blob.chunks(0, self.size), self.size)

    @contextmanager
    def blob(self) -> Iterator[Blob]:
        yield self._blob
