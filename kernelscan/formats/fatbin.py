"""The fatbin container. docs/format.md describes the layout."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from kernelscan import limits
from kernelscan.errors import ReadError
from kernelscan.formats import cubin
from kernelscan.formats.probe import FLAG_LZ4, FLAG_OBFUSCATED, FLAG_ZSTD, Payload, in_memory
from kernelscan.formats.window import Window
from kernelscan.inventory.model import Image
from kernelscan.inventory.targets import LTO, PTX, SASS, TILE, UNKNOWN, Target

# The magic number, version 1 and a header size of 16.
SIGNATURE = b"\x50\xed\x55\xba\x01\x00\x10\x00"
HEADER_BYTES = 16
# A signature, a size below 1 TiB, and the start of a plausible entry. One search passes over
# any number of near misses.
CANDIDATE = re.compile(re.escape(SIGNATURE) + rb".{5}\0{3}..\x01\x01...\0.{5}\0{3}", re.DOTALL)

_ENTRY = struct.Struct("<HHIQIIHHIIIQ8xQ")
_PAIR = struct.Struct("<II")
_ENTRY_VERSION = 0x0101

_KIND_PTX = 1
_KIND_CUBIN = 2
_KIND_CONCATENATED = 0x100
_KIND_NAMES = {_KIND_PTX: PTX, _KIND_CUBIN: SASS, 8: LTO, 0x80: TILE}

_FLAG_SUFFIX_A = 0x100000
_FLAG_SUFFIX_F = 0x200000
_COMPRESSED = FLAG_LZ4 | FLAG_ZSTD
_FIRST_RETARGETABLE_ARCH = 100
_OPTIONS_BYTES = 1024


class NotAFatbinError(ReadError):
    """The entries do not tile the declared length: stray magic, or damage."""


class Entry(NamedTuple):
    image: Image
    inflated: int
    stored: int
    # None for code that we cannot look into. Valid only until the next entry is taken.
    payload: Payload | None


def entries(window: Window, offset: int, end: int) -> Iterator[Entry]:
    """The images of the fatbin from `offset` to `end`, reading forward only."""
    position = offset + HEADER_BYTES
    read = window.read
    while position < end:
        if position + _ENTRY.size > end:
            raise NotAFatbinError(f"the entry at offset {position} is cut short")
        (
            kind, version, header_size, padded, compressed, options, minor, major, arch, _, _,
            flags, inflated,
        ) = _ENTRY.unpack(read(position, _ENTRY.size))  # fmt: skip
        start = position + header_size
        if (
            version != _ENTRY_VERSION
            or not _ENTRY.size <= header_size <= limits.ENTRY_HEADER_BYTES
            or start + padded > end
            or compressed > padded
        ):
            raise NotAFatbinError(f"the sizes of the entry at offset {position} point nowhere")
        if not flags & _COMPRESSED:
            inflated = padded
        opaque = flags & FLAG_OBFUSCATED or (compressed and not flags & _COMPRESSED)
        payload = Payload(read, start, compressed or padded, inflated, flags)
        if kind == _KIND_CONCATENATED:
            yield from _concatenated(read(position, header_size), None if opaque else payload)
        else:
            compat = b""
            if options and kind == _KIND_CUBIN and arch >= _FIRST_RETARGETABLE_ARCH:
                compat = _options(read(position, header_size), options)
            image = _image(kind, arch, major, minor, flags, compat)
            readable = kind in (_KIND_PTX, _KIND_CUBIN) and not opaque
            yield Entry(image, inflated, header_size + padded, payload if readable else None)
        position = start + padded


@lru_cache(maxsize=1024)
def _image(kind: int, arch: int, major: int, minor: int, flags: int, compat: bytes) -> Image:
    suffix = "a" if flags & _FLAG_SUFFIX_A else "f" if flags & _FLAG_SUFFIX_F else ""
    return Image(
        Target(_KIND_NAMES.get(kind) or f"{UNKNOWN}-{kind:#x}", arch, suffix),
        ptx_isa=(major, minor) if kind == _KIND_PTX else None,
        zstd=bool(flags & FLAG_ZSTD),
        fast_path=cubin.has_fast_path(cubin.compat_attributes(compat)),
    )


def _options_range(header: bytes, descriptor: int) -> tuple[int, int]:
    if descriptor + _PAIR.size > len(header):
        raise NotAFatbinError("an entry's options descriptor points nowhere")
    offset, size = _PAIR.unpack_from(header, descriptor)
    # An empty string of command-line options comes first.
    return offset + 1, offset + 1 + size


def _options(header: bytes, descriptor: int) -> bytes:
    begin, end = _options_range(header, descriptor)
    return header[begin : min(end, begin + _OPTIONS_BYTES)]


def _concatenated(header: bytes, shared: Payload | None) -> Iterator[Entry]:
    if len(header) < _ENTRY.size + _PAIR.size:
        raise NotAFatbinError("a concatenated entry has no table")
    count, _ = _PAIR.unpack_from(header, _ENTRY.size)
    if not 0 < count <= limits.ENTRIES_PER_FATBIN:
        raise NotAFatbinError(f"a concatenated entry claims {count} images")
    read_shared = _lazy_reader(shared) if shared else None
    rest = header[_ENTRY.size + _PAIR.size :]
    for _ in range(count):
        if len(rest) < _ENTRY.size:
            raise NotAFatbinError("the table of a concatenated entry is cut short")
        kind, _, start, size, _, options, minor, major, arch, name, name_size, flags, _ = (
            _ENTRY.unpack_from(rest)
        )
        compat = _options(rest, options) if options and kind == _KIND_CUBIN else b""
        image = _image(kind, arch, major, minor, flags, compat)._replace(concatenated=True)
        payload, stored = None, size
        if shared:
            if start + size > shared.inflated:
                raise NotAFatbinError("an image lies outside its concatenated entry")
            stored = size * shared.stored // max(shared.inflated, 1)
            if read_shared and kind in (_KIND_PTX, _KIND_CUBIN):
                payload = Payload(read_shared, start, size, size, 0)
        yield Entry(image, size, stored, payload)
        length = max(
            _ENTRY.size,
            name + name_size + 1 if name else 0,
            _options_range(rest, options)[1] if options else 0,
        )
        rest = rest[length + -length % 8 :]


def _lazy_reader(shared: Payload) -> Callable[[int, int], bytes] | None:
    if max(shared.inflated, shared.stored) > 4 * limits.MIB:
        return None
    inflate = lru_cache(maxsize=1)(lambda: in_memory(shared.whole()))
    return lambda offset, length: inflate().read(offset, length)
