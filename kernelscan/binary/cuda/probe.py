"""Look into an image just far enough to learn whether it holds kernels, and which."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from kernelscan import limits
from kernelscan.binary import compression
from kernelscan.binary.cuda import cubin, ptx
from kernelscan.binary.elf_header import HEADER_BYTES
from kernelscan.binary.module import NAMES_PER_MODULE, Contents, Naming, with_kernels
from kernelscan.errors import ReadError
from kernelscan.model.inventory import SAMPLED_NAMES, Image

FLAG_LZ4 = 0x2000
FLAG_ZSTD = 0x8000
FLAG_OBFUSCATED = 0x10000

_PTX_HEAD = 320
# Stubs and host-only files are this small. Larger images without kernels hold only data.
SMALL_IMAGE = 16 * limits.KIB
WHOLE_IMAGE = 16 * limits.MIB
_PREFIX_PAYS_ABOVE = 256 * limits.KIB
_PREFIX = 6 * limits.KIB
_IDLE_PTX = limits.KIB
_FIRST_NAMES = 64 * limits.KIB
# Where a part of an LZ4 block is decoded in Python, and the whole in C.
_LZ4_PREFIX_SLOWDOWN = 64
_SECTION_NAMES = b"\0.shstrtab\0"


class Payload(NamedTuple):
    """Where an image lies and how it is packed."""

    read: cubin.Read
    offset: int
    stored: int
    inflated: int
    flags: int

    def whole(self) -> bytes:
        data = self.read(self.offset, self.stored)
        if self.flags & FLAG_ZSTD:
            data = compression.zstd(data, self.inflated)
        elif self.flags & FLAG_LZ4:
            data = compression.lz4(data, self.inflated)
        if len(data) != self.inflated:
            raise ReadError(f"it inflates to {len(data)} bytes, not the {self.inflated} declared")
        return data

    def prefix(self, length: int = _PREFIX) -> bytes:
        if self.flags & FLAG_ZSTD:
            data = self.read(self.offset, min(self.stored, length + compression.ZSTD_FIRST_BLOCK))
            return compression.zstd(data, length)
        data = self.read(self.offset, min(self.stored, length + length // 8))
        return compression.lz4_prefix(data, length) if self.flags & FLAG_LZ4 else data[:length]

    def ptx_head(self) -> bytes:
        """Enough of the text for its `.version` and `.target`, however long its first comment."""
        for length in (_PTX_HEAD, _PREFIX, _PREFIX_PAYS_ABOVE):
            if ptx.has_header(head := self.prefix(length)) or len(head) < length:
                break
        return head

    def detached(self) -> Payload:
        """A copy that can be read after the window has moved on."""
        return in_memory(self.read(self.offset, self.stored))._replace(
            inflated=self.inflated, flags=self.flags
        )


def in_memory(data: bytes) -> Payload:
    return Payload(
        lambda offset, length: data[offset : offset + length], 0, len(data), len(data), 0
    )


def probe(payload: Payload, is_ptx: bool, *, want_toolkit: bool = False) -> Contents:
    """The contents of an image. Of a large one, only the start is read."""
    fits = max(payload.inflated, payload.stored) <= WHOLE_IMAGE
    if payload.inflated > _PREFIX_PAYS_ABOVE or not fits:
        contents = _from_prefix(payload.prefix(), is_ptx)
        enough = contents.kernels and (is_ptx or contents.toolkit or not want_toolkit)
        if enough or not fits:
            return contents
    return from_whole(payload.whole(), is_ptx, NAMES_PER_MODULE)


def all_kernels(payload: Payload, is_ptx: bool) -> tuple[str, ...]:
    """Every kernel of an image, if possible without inflating its code.

    A cubin's section names come first and are a twentieth of it. The symbols' names, which follow,
    repeat their start.
    """
    length = _FIRST_NAMES
    longest = payload.inflated
    if payload.flags & FLAG_LZ4 and not compression.lz4_partial_decoder():
        longest //= _LZ4_PREFIX_SLOWDOWN
    while not is_ptx and length < longest:
        prefix = payload.prefix(length)
        if not prefix.startswith(_SECTION_NAMES, HEADER_BYTES):
            break
        end = prefix.find(_SECTION_NAMES, HEADER_BYTES + 1)
        if end >= 0 and (names := cubin.kernels_in_section_names(prefix[:end])):
            return names
        length *= 4
    return from_whole(payload.whole(), is_ptx, None).kernels


def from_whole(data: bytes, is_ptx: bool, most_shown: int | None) -> Contents:
    """The contents of an image that is in memory."""
    if is_ptx:
        names = tuple(ptx.kernels(data))
        if not names and b".version" not in data:
            raise ReadError("it is not PTX text")
        idle = len(data) < _IDLE_PTX and ptx.is_idle(data)
        return with_kernels(names, most_shown)._replace(idle=idle, ptx_head=_head_of(data))
    if not cubin.is_64_bit(data):
        return _from_prefix(data, is_ptx)
    return from_cubin(cubin.Cubin(in_memory(data).read, len(data)), most_shown)


def from_cubin(parsed: cubin.Cubin, most_shown: int | None) -> Contents:
    contents = with_kernels(tuple(parsed.kernels()), most_shown)
    return contents._replace(toolkit=parsed.toolkit(), relocatable=parsed.header.relocatable)


def _from_prefix(prefix: bytes, is_ptx: bool) -> Contents:
    if is_ptx:
        return Contents(
            True, tuple(islice(ptx.kernels(prefix), SAMPLED_NAMES)), ptx_head=_head_of(prefix)
        )
    header = cubin.parse_header(prefix)
    names = list(islice(cubin.names_in_prefix(prefix), SAMPLED_NAMES + 1))
    # The last name may be cut off; it is kept only if there is no other.
    return Contents(True, tuple(names[:-1] or names), cubin.toolkit_of(header), header.relocatable)


def _head_of(text: bytes) -> bytes:
    return text[:_PTX_HEAD] if ptx.has_header(text[:_PTX_HEAD]) else b""


def most_names(image: Image, naming: Naming) -> int | None:
    """How many names a bare image keeps for reports. None is all of them."""
    return None if naming.needs_all((image,)) else NAMES_PER_MODULE
