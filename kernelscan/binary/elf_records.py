"""The file header, the segments and the sections of an ELF file, as elf(5) names their fields.

pyelftools would do, but importing it takes a tenth of a small scan.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from kernelscan.binary.window import Window

ET_REL, ET_EXEC = 1, 2
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
SHT_NULL, SHT_NOBITS = 0, 8

# For each class, the layouts of the three records without the fields that are not used.
_LAYOUTS = {
    32: ("16xH10xII6x5H", "III4xIII4x", "II8xIII12x"),
    64: ("16xH14xQQ6x5H", "IIQQ8xQQ8x", "II16xQQI20x"),
}


class FileHeader(NamedTuple):
    """The fields of an ELF header that are used."""

    e_type: int
    e_phoff: int
    e_shoff: int
    e_phentsize: int
    e_phnum: int
    e_shentsize: int
    e_shnum: int
    e_shstrndx: int


class Segment(NamedTuple):
    """The fields of a program header that are used."""

    p_type: int
    p_flags: int
    p_offset: int
    p_vaddr: int
    p_filesz: int
    p_memsz: int


class Section(NamedTuple):
    """The fields of a section header that are used."""

    sh_name: int
    sh_type: int
    sh_offset: int
    sh_size: int
    sh_link: int


class Records:
    """A reader of the records of a file with this class and byte order."""

    def __init__(self, window: Window, bits: int, byte_order: str) -> None:
        self._window = window
        self._bits = bits
        order = "<" if byte_order == "little" else ">"
        layouts = (struct.Struct(order + layout) for layout in _LAYOUTS[bits])
        self._header, self._segment, self._section = layouts
        self.segment_bytes = self._segment.size
        self.section_bytes = self._section.size

    def header(self) -> FileHeader:
        return FileHeader(*next(self._table(self._header, 0, 1, "the ELF header")))

    def segments(self, offset: int, count: int) -> list[Segment]:
        rows = self._table(self._segment, offset, count, "the ELF program table")
        if self._bits == 32:
            # The flags come last in this class.
            return [Segment(kind, flags, *rest) for kind, *rest, flags in rows]
        return [Segment(*row) for row in rows]

    def sections(self, offset: int, count: int) -> list[Section]:
        rows = self._table(self._section, offset, count, "the ELF section table")
        return [Section(*row) for row in rows]

    def _table(
        self, layout: struct.Struct, offset: int, count: int, what: str
    ) -> Iterator[tuple[int, ...]]:
        data = self._window.read(offset, count * layout.size, what) if count else b""
        return layout.iter_unpack(data)
