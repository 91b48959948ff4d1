"""A gzip, xz, bzip2 or zstd file, as the one member that it holds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from kernelscan import limits
from kernelscan.binary.sniff import HEAD_BYTES
from kernelscan.binary.window import Chunks, StreamWindow, Window
from kernelscan.sources.files.base import Member
from kernelscan.sources.files.blob import Blob, StreamBlob
from kernelscan.sources.files.budget import Budget
from kernelscan.sources.files.codecs import Codec
from kernelscan.sources.files.work import ScanOptions

_SUFFIX = re.compile(r"\.(gz|xz|bz2|zst|zstd)$", re.IGNORECASE)
_INFLATED_CHUNK = limits.MIB


class Inflated(Member):
    """It keeps the name of its file. Its size is known only once it has been inflated."""

    def __init__(self, packed: Member, codec: Codec, budget: Budget) -> None:
        self.name = packed.name
        self.size = 0
        self._packed, self._codec, self._budget = packed, codec, budget
        self._charged = 0

    @property
    def typed_name(self) -> str:
        return _SUFFIX.sub("", self._packed.typed_name)

    def head(self) -> bytes:
        head = b""
        with closing(self._codec(self._packed.chunks(), HEAD_BYTES)) as chunks:
            while len(head) < HEAD_BYTES and (chunk := next(chunks, None)):
                head += chunk
        return head[:HEAD_BYTES]

    def chunks(self) -> Chunks:
        position = 0
        for chunk in self._codec(self._packed.chunks(), _INFLATED_CHUNK):
            position += len(chunk)
            self._budget.spend(max(position - self._charged, 0))
            self._charged = max(position, self._charged)
            yield chunk

    @contextmanager
    def window(self, options: ScanOptions) -> Iterator[Window]:
        blob = self._blob
        yield StreamWindow(lambda: blob.chunks(0, blob.size), blob.size)

    @contextmanager
    def blob(self) -> Iterator[Blob]:
        yield self._blob

    @cached_property
    def _blob(self) -> Blob:
        return StreamBlob(self.chunks)
