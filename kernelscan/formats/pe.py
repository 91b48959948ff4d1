"""PE headers, through LIEF. It is given only the start of the file."""

from __future__ import annotations

from typing import Any

import lief

from kernelscan import limits
from kernelscan.errors import ReadError
from kernelscan.formats.host import Host, Mapping, Region, Role, c_string
from kernelscan.formats.window import Window

# Section names are cut to eight characters.
_ROLES = {".nv_fatb": Role.FATBINS, "__nv_rel": Role.RELOCATABLE, ".hip_fat": Role.AMD}
_HEADER_BYTES = 8 * limits.KIB
_IS_DLL = 0x2000
_IMPORT_DIRECTORY = 1
_IMPORT_BYTES = 20
_IMPORTS = 1024
_NAME_BYTES = 256

lief.logging.disable()


def _parse_headers(head: bytes) -> Any:
    config = lief.PE.ParserConfig()
    for part in ("exports", "imports", "reloc", "rsrc", "signature", "exceptions"):
        setattr(config, f"parse_{part}", False)
    try:
        return lief.PE.parse(head, config)
    except (RuntimeError, ValueError):
        return None


class Pe:
    def __init__(self, window: Window) -> None:
        self._window = window
        binary = _parse_headers(window.read(0, min(window.size, _HEADER_BYTES)))
        if binary is None:
            raise ReadError("cut short or damaged: the PE header cannot be parsed")
        sections = list(binary.sections)
        # LIEF drops what it cannot read without saying so.
        if len(sections) != binary.header.numberof_sections or not sections:
            raise ReadError("cut short or damaged: the PE section table points nowhere")
        base = binary.optional_header.imagebase
        regions, mappings = [], []
        for section in sections:
            offset, stored = section.pointerto_raw_data, section.sizeof_raw_data
            if stored:
                window.check(offset, stored, "a PE section")
            size = min(section.virtual_size or stored, stored)
            mappings.append(Mapping(base + section.virtual_address, offset, size))
            if role := _ROLES.get(c_string(bytes(section.fullname))):
                regions.append(Region(role, offset, size))
        directories = list(binary.data_directories)
        self._base: int = base
        self._imports = directories[_IMPORT_DIRECTORY].rva if len(directories) > 1 else 0
        self._host = Host(
            regions=tuple(regions),
            mappings=tuple(mappings),
            has_sections=True,
            is_program=not binary.header.characteristics & _IS_DLL,
            pads_sections=True,
        )

    def host(self) -> Host:
        return self._host

    def needed(self) -> tuple[str, ...]:
        """The DLLs that it imports. LIEF would load the whole file to answer this."""
        names = []
        for index in range(_IMPORTS if self._imports else 0):
            descriptor = self._at(self._imports + index * _IMPORT_BYTES, _IMPORT_BYTES)
            name = int.from_bytes(descriptor[12:16], "little")
            if not name:
                break
            names.append(c_string(self._at(name, _NAME_BYTES)))
        return tuple(names)

    def _at(self, relative_address: int, most: int) -> bytes:
        offset = self._host.offset_of(self._base + relative_address)
        if offset is None:
            return b""
        return self._window.read(offset, min(most, self._window.size - offset))
