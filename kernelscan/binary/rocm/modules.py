"""Describe the bundles and the bare code objects that the pass over a file comes to."""

from __future__ import annotations

from typing import NamedTuple

from kernelscan import limits
from kernelscan.binary.elf_header import HEADER_BYTES
from kernelscan.binary.module import PRESUMED, Contents, Module, Naming
from kernelscan.binary.rocm import bundle, code_object
from kernelscan.binary.rocm.bundle import Table
from kernelscan.binary.rocm.code_object import Read
from kernelscan.binary.rocm.inflating import Inflater
from kernelscan.binary.sniff import BITCODE_MAGIC
from kernelscan.binary.sweep import Signature
from kernelscan.binary.window import Window
from kernelscan.errors import LimitError, ReadError
from kernelscan.model.inventory import Image
from kernelscan.model.targets import SPIRV

# Of a compressed bundle, images that start within this are checked. So is the first, further on.
_ALWAYS_INFLATED = 256 * limits.KIB
_FIRST_IMAGE_WITHIN = 8 * limits.MIB
# Bundles are aligned to a page, and may end with a zero of their own.
_USUAL_PADDING = 4097
_FALSE_START_COST = 100


class Span(NamedTuple):
    """Where a bundle lies, whatever it is for."""

    begin: int
    # None if it does not store its size.
    end: int | None
    zeros_after: int = 0


class AmdFinder:
    """Damage is recorded and not raised, because the file's CUDA code can still be judged."""

    def __init__(self, window: Window, naming: Naming) -> None:
        self.bundles: list[Module] = []
        self.objects: list[Module] = []
        self.spans: list[Span] = []
        self.damage: str | None = None
        # Why a candidate was no bundle, by its offset.
        self.rejected: dict[int, str] = {}
        self._window = window
        self._all_names = naming.wanted is not None
        self._shared_images: dict[tuple[Image, ...], tuple[Image, ...]] = {}
        self._entries_seen = 0
        self._inflated = 0

    def signatures(self) -> tuple[Signature, ...]:
        # Kept in an attribute, they would make a cycle that keeps the window in memory.
        return (
            Signature(bundle.MAGIC, bundle.START, self.read_plain),
            Signature(bundle.PACKED_MAGIC, bundle.PACKED_START, self.read_packed),
            Signature(code_object.SIGNATURE, code_object.START, self.read_object),
        )

    def read_plain(self, offset: int, limit: int) -> int | None:
        window = self._window
        window.hold(offset, min(limit, offset + _USUAL_PADDING))

        def read_held(at: int, length: int) -> bytes:
            # A near miss must leave the window where it was.
            window.hold(offset, offset + at + length)
            self._count(1)
            return window.read(offset + at, length)

        try:
            table = bundle.read_table(read_held, limit - offset)
        except LimitError:
            raise
        except ReadError as error:
            self._reject(offset, error)
            return None
        self._add(offset, table, lambda at, length: window.read(offset + at, length), None)
        return self._passed(offset, offset + table.size, limit)

    def read_packed(self, offset: int, limit: int) -> int | None:
        window = self._window
        # The first block is held, so that a near miss never means going back.
        window.hold(offset, min(limit, offset + _ALWAYS_INFLATED))
        try:
            head = window.read(offset, min(bundle.LONGEST_PACKED_HEADER, limit - offset))
            packed = bundle.parse_packed(head, limit - offset)
            end = offset + packed.total if packed.total else limit
            inflater = Inflater(window, offset + packed.header_size, end, packed.method)
            table = bundle.read_table(inflater.read, packed.inflated)
        except ReadError as error:
            self._reject(offset, error)
            return None
        self._add(offset, table, inflater.read, packed)
        self._count(len(table.entries))
        self._inflated += max(inflater.position, _ALWAYS_INFLATED // 4)
        if self._inflated > limits.NESTED_BYTES_ALWAYS_ALLOWED + limits.RATIO * window.size:
            raise LimitError("its compressed bundles inflate past the limit")
        if packed.total is None:
            self.spans.append(Span(offset, None))
            return max(offset + packed.header_size, window.start)
        return self._passed(offset, end, limit)

    def read_object(self, offset: int, limit: int) -> int | None:
        window = self._window
        self._count(1)
        if offset + HEADER_BYTES > limit:
            return None
        header = code_object.parse_header(window.read(offset, HEADER_BYTES))
        size = max(header.extent, HEADER_BYTES)
        if header.header_size != HEADER_BYTES or offset + size > limit:
            return None
        # Without a section table, only its segments say where it ends.
        room = size if header.section_count else limit - offset
        try:
            contents = code_object.contents(window.read, offset, room, header, self._all_names)
        except ReadError:
            return None
        contents = contents._replace(relocatable=header.relocatable)
        image = Image(code_object.target_of(header), code_object=code_object.version_of(header))
        self._keep(self.objects, Module(offset, size, (image,), (size,), (size,), contents))
        return offset + size

    def _add(self, offset: int, table: Table, read: Read, packed: bundle.Packed | None) -> None:
        if not table.entries:
            return
        try:
            version, contents, unloadable = self._look_into(table, read, packed)
        except ReadError as error:
            self.damage = self.damage or f"damaged bundle at offset {offset}: {error.cause}"
            return
        packing = packed.version if packed else 0
        images = tuple(
            Image(entry.target, empty=entry in unloadable, code_object=version, packing=packing)
            for entry in table.entries
        )
        images = self._shared_images.setdefault(images, images)
        sizes = stored = tuple(entry.size for entry in table.entries)
        if packed and packed.total:
            stored = tuple(size * packed.total // packed.inflated for size in sizes)
        starts = () if packed else tuple(offset + entry.offset for entry in table.entries)
        module = Module(offset, table.size, images, sizes, stored, contents, starts)
        self._keep(self.bundles, module)

    def _look_into(
        self, table: Table, read: Read, packed: bundle.Packed | None
    ) -> tuple[int, Contents, set[bundle.Entry]]:
        """The version of its code objects, its kernels, and the entries that hold no code."""
        version, reached = 0, 0
        contents: Contents | None = None
        unloadable = {entry for entry in table.entries if not entry.size}
        for entry in table.entries:
            within = _ALWAYS_INFLATED if contents else _FIRST_IMAGE_WITHIN
            is_skipped = entry.offset < reached or (packed and entry.offset > within)
            if is_skipped or not entry.size or str(entry.target) == SPIRV:
                continue
            reached = entry.offset + entry.size
            head = read(entry.offset, min(entry.size, HEADER_BYTES))
            if head.startswith(BITCODE_MAGIC):
                unloadable.update(table.entries if packed else [entry])
                contents = contents or PRESUMED._replace(relocatable=True)
                continue
            if len(head) < HEADER_BYTES or not code_object.START.match(head):
                raise ReadError(f"its entry for {entry.target} is not a code object")
            header = code_object.parse_header(head)
            version = max(version, code_object.version_of(header))
            contents = contents or code_object.contents(
                read, entry.offset, entry.size, header, self._all_names
            )
        if packed and packed.inflated <= _ALWAYS_INFLATED:
            read(packed.inflated, 0)
        return version, contents or PRESUMED, unloadable

    def _passed(self, begin: int, end: int, limit: int) -> int:
        # Noting its padding now spares a stream a second reading of the gap.
        after = self._window.read(end, min(_USUAL_PADDING, limit - end))
        self.spans.append(Span(begin, end, len(after) - len(after.lstrip(b"\0"))))
        return end

    def _reject(self, offset: int, error: ReadError) -> None:
        self._count(_FALSE_START_COST)
        if len(self.rejected) < limits.ENTRIES_PER_FATBIN:
            self.rejected[offset] = error.cause

    def _keep(self, modules: list[Module], module: Module) -> None:
        if len(modules) == limits.MODULES_PER_FILE:
            raise LimitError(f"more than the limit of {limits.MODULES_PER_FILE} modules")
        modules.append(module)

    def _count(self, entries: int) -> None:
        self._entries_seen += entries
        if self._entries_seen > limits.ENTRIES_PER_FILE:
            raise LimitError(f"more than the limit of {limits.ENTRIES_PER_FILE} bundle entries")
