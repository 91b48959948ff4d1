"""Zip members as streams. `zipfile` reads the directory; ISA-L, where installed, inflates."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterable
from typing import Any

from kernelscan import limits
from kernelscan.errors import ReadError
from kernelscan.formats.sniff import HEAD_BYTES
from kernelscan.formats.window import Chunks
from kernelscan.sources.blob import Blob, BlobFile, SliceBlob, StreamBlob

zlib: Any
try:
    from isal import isal_zlib as zlib
except ImportError:
    import zlib

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 0x1
_RAW_DEFLATE = -15
_INFLATED_CHUNK = 2 * limits.MIB
# Room for a local header, and for deflate data that compresses badly.
_HEAD_READ = 2 * HEAD_BYTES


def member_name(info: zipfile.ZipInfo) -> str:
    return info.filename.replace("\\", "/")


class ZipArchive:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        try:
            listed = zipfile.ZipFile(BlobFile(blob)).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
            raise ReadError(_directory_problem(error)) from None
        if len(listed) > limits.MEMBERS:
            raise ReadError(f"more than the limit of {limits.MEMBERS} members")
        self.members = sorted(
            (info for info in listed if not member_name(info).endswith("/")),
            key=lambda info: info.header_offset,
        )
        self._check_members()

    def head(self, info: zipfile.ZipInfo) -> bytes:
        """The first bytes of a member, inflating no more than that."""
        if not info.file_size and not info.CRC:
            return b""
        data = self.blob.read_at(self._data_offset(info), min(info.compress_size, _HEAD_READ))
        head = next(self._expand(info, [data], HEAD_BYTES + 1), b"")
        is_whole = len(head) == info.file_size and zlib.crc32(head) == info.CRC
        if not is_whole and min(len(head), info.file_size) <= HEAD_BYTES:
            # Damaged, or oddly packed: the full reader can tell which.
            head = b""
            for chunk in self.chunks(info):
                head += chunk[: HEAD_BYTES + 1]
                if len(head) > HEAD_BYTES:
                    break
        return head[:HEAD_BYTES]

    def chunks(self, info: zipfile.ZipInfo) -> Chunks:
        """The whole member. Its size and CRC are verified at the end."""
        packed = self.blob.chunks(self._data_offset(info), info.compress_size)
        size = crc = 0
        for chunk in self._expand(info, packed, _INFLATED_CHUNK):
            size += len(chunk)
            if size > info.file_size:
                raise ReadError(f"damaged: it inflates past its declared {info.file_size} bytes")
            crc = zlib.crc32(chunk, crc)
            yield chunk
        if size != info.file_size:
            raise ReadError(f"cut short: it ends after {size} of {info.file_size} bytes")
        if crc != info.CRC:
            raise ReadError("bad CRC: the data is corrupt; download or build it again")

    def nested(self, info: zipfile.ZipInfo) -> Blob:
        if info.compress_type == zipfile.ZIP_STORED:
            return SliceBlob(self.blob, self._data_offset(info), info.compress_size)
        return StreamBlob(lambda: self.chunks(info))

    def _data_offset(self, info: zipfile.ZipInfo) -> int:
        inside = 0 <= info.header_offset <= self.blob.size - _LOCAL_HEADER.size
        header = self.blob.read_at(info.header_offset, _LOCAL_HEADER.size) if inside else b""
        if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
            raise ReadError("damaged zip: the member's offset points nowhere")
        _, name_size, extra_size = _LOCAL_HEADER.unpack(header)
        return int(info.header_offset + _LOCAL_HEADER.size + name_size + extra_size)

    def _expand(self, info: zipfile.ZipInfo, packed: Iterable[bytes], most: int) -> Chunks:
        if info.compress_type == zipfile.ZIP_STORED:
            yield from packed
            return
        inflater = zlib.decompressobj(_RAW_DEFLATE)
        try:
            for data in packed:
                while not inflater.eof and (chunk := inflater.decompress(data, most)):
                    yield chunk
                    data = inflater.unconsumed_tail
        except zlib.error as error:
            raise ReadError(f"its compressed data is corrupt ({error})") from None

    def _check_members(self) -> None:
        for info in self.members:
            if problem := _member_problem(info):
                raise ReadError(problem, member=member_name(info))
        total = sum(info.file_size for info in self.members)
        if problem := _size_problem(total, self.blob.size, limits.ARCHIVE_INFLATED_BYTES):
            raise ReadError(problem)


def _member_problem(info: zipfile.ZipInfo) -> str | None:
    if info.flag_bits & _ENCRYPTED:
        return "the member is encrypted"
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return f"compression method {info.compress_type} is not supported, only stored and deflate"
    return _size_problem(info.file_size, info.compress_size, limits.MEMBER_INFLATED_BYTES)


def _size_problem(inflated: int, packed: int, most: int) -> str | None:
    if inflated > most:
        return f"it inflates to {inflated} bytes, above the limit of {most}"
    if inflated > max(limits.RATIO_APPLIES_ABOVE, packed * limits.RATIO):
        return f"it inflates to {inflated} bytes, at a ratio above the limit of {limits.RATIO} to 1"
    return None


def _directory_problem(error: Exception) -> str:
    if "not a zip file" in str(error):
        return "truncated zip: its directory is missing, as after an incomplete download"
    return f"damaged zip directory ({error})"
