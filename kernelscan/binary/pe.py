"""PE headers and imports, through pefile."""

from __future__ import annotations

import pefile

from kernelscan import limits
from kernelscan.binary.host import Detector, Host, Links, Mapping, Region, SectionKind, c_string
from kernelscan.binary.window import Window
from kernelscan.errors import ReadError

# Section names are cut to eight characters.
_SECTION_KINDS = {
    ".nv_fatb": SectionKind.FATBINS,
    "__nv_rel": SectionKind.RELOCATABLE,
    ".hip_fat": SectionKind.BUNDLES,
    ".kpackrf": SectionKind.KPACK_MARK,
}
_HEADER_BYTES = 64 * limits.KIB
# Linkers put the names of the DLLs soon after the directory; delvewheel adds some at the end.
_IMPORT_BYTES = 2 * limits.MIB
_TAIL_BYTES = 256 * limits.KIB
_MOST_READS = 10_000
_IS_DLL = 0x2000
_IMPORT_DIRECTORY = 1


class _View:
    """The file as the sequence of bytes that pefile expects, with a bound on what it may take."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._reads = 0

    def __len__(self) -> int:
        return self._window.size

    def __getitem__(self, span: slice) -> bytes:
        self._reads += 1
        begin, end, _ = span.indices(len(self))
        if end <= begin or self._reads > _MOST_READS:
            return b""
        return self._window.read(begin, min(end - begin, _HEADER_BYTES))


class Pe:
    """The headers of a PE file."""

    detectors: tuple[Detector, ...] = ()

    def __init__(self, window: Window) -> None:
        self._window = window
        window.hold(0, min(window.size, _HEADER_BYTES))
        window.keep(0, _HEADER_BYTES)
        try:
            self._file = pefile.PE(data=_View(window), fast_load=True)
        except Exception as error:
            if isinstance(error, ReadError):
                raise
            # It has more ways to fail than PEFormatError.
            raise ReadError("cut short or damaged: the PE header cannot be parsed") from None
        self._host = self._read_sections()
        directories = self._file.OPTIONAL_HEADER.DATA_DIRECTORY[_IMPORT_DIRECTORY:]
        self._imports = directories[0].VirtualAddress if directories else 0
        base = self._file.OPTIONAL_HEADER.ImageBase
        if (offset := self._host.offset_of(base + self._imports)) is not None:
            window.keep(offset, offset + _IMPORT_BYTES)
            window.keep(max(window.size - _TAIL_BYTES, 0), window.size)

    def host(self) -> Host:
        return self._host

    def links(self) -> Links:
        found = self._file.parse_import_directory(self._imports, 0, True) if self._imports else ()
        return Links(needed=tuple(c_string(entry.dll) for entry in found))

    def _read_sections(self) -> Host:
        file = self._file
        # pefile drops what it cannot read without saying so.
        if len(file.sections) != file.FILE_HEADER.NumberOfSections or not file.sections:
            raise ReadError("cut short or damaged: the PE section table points nowhere")
        regions, mappings = [], []
        for section in file.sections:
            offset, stored = section.PointerToRawData, section.SizeOfRawData
            if stored:
                self._window.check(offset, stored, "a PE section")
            size = min(section.Misc_VirtualSize or stored, stored)
            address = file.OPTIONAL_HEADER.ImageBase + section.VirtualAddress
            mappings.append(Mapping(address, offset, size))
            if kind := _SECTION_KINDS.get(c_string(section.Name)):
                regions.append(Region(kind, offset, size, section.Misc_VirtualSize))
        return Host(
            regions=tuple(regions),
            mappings=tuple(mappings),
            has_sections=True,
            is_program=not file.FILE_HEADER.Characteristics & _IS_DLL,
            pads_sections=True,
        )
