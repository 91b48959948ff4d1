"""One deflate stream on many cores, with rapidgzip if the `parallel` extra is installed."""

from __future__ import annotations

import struct
from importlib.util import find_spec

from kernelscan import limits
from kernelscan.binary.window import Chunks
from kernelscan.errors import ReadError
from kernelscan.sources.files.blob import Blob, BlobFile

# On one core it takes several times as long as ISA-L.
_FEWEST_THREADS = 4
# Each thread holds some inflated pieces, and the reader cannot keep up with more of them.
_MOST_THREADS = 12
_PIECE = 2 * limits.MIB
_HIGHEST_RATIO = 8
# On 16 cores, it cut a scan with a stream of 670 MB by 40%, and added 20% to one with 320 MB.
_SMALLEST_STREAM = 400 * limits.MIB
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)


def pays_for(packed_size: int, size: int, threads: float) -> bool:
    """Whether a stream is worth these threads, and its pieces stay small once inflated."""
    if threads < _FEWEST_THREADS or packed_size < _SMALLEST_STREAM:
        return False
    return size <= _HIGHEST_RATIO * packed_size and find_spec("rapidgzip") is not None


def inflate(packed: Blob, crc: int, size: int, threads: float) -> Chunks:
    import rapidgzip

    file = BlobFile(_AsGzip(packed, crc, size))
    count = min(round(threads), _MOST_THREADS)
    try:
        with rapidgzip.RapidgzipFile(file, parallelization=count, chunk_size=_PIECE) as stream:
            while chunk := stream.read(_PIECE):
                yield chunk
    except (ValueError, RuntimeError, EOFError) as error:
        raise ReadError(f"its compressed data is corrupt ({error})") from None


class _AsGzip(Blob):
    """A deflate stream with the header and the trailer of a gzip file."""

    def __init__(self, packed: Blob, crc: int, size: int) -> None:
        self._packed = packed
        self._trailer = struct.pack("<II", crc, size & 0xFFFFFFFF)
        self.size = len(_GZIP_HEADER) + packed.size + len(self._trailer)

    def read_at(self, offset: int, length: int) -> bytes:
        data = _GZIP_HEADER[offset : offset + length]
        offset = max(offset - len(_GZIP_HEADER), 0)
        data += self._packed.read_at(offset, length - len(data))
        offset = max(offset - self._packed.size, 0)
        return data + self._trailer[offset : offset + length - len(data)]
