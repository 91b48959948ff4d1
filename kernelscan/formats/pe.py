"""PE headers, through LIEF. It is given only the start of the file."""

from __future__ import annotations

import threading
from functools import cached_property
from importlib import import_module
from typing import Any

from kernelscan import limits
from kernelscan.errors import ReadError
from kernelscan.formats.host import Host, Mapping, Region, Role, c_string
from kernelscan.formats.window import Window

# Section names are cut to eight characters.
_ROLES = {".nv_fatb": Role.FATBINS, "__nv_rel": Role.RELOCATABLE, ".hip_fat": Role.AMD}
_HEADER_BYTES = 8 * limits.KIB
_PRELOAD_ABOVE = 32 * limits.MIB
_IS_DLL = 0x2000
_IMPORT_DIRECTORY = 1
_IMPORT_BYTES = 20
_IMPORTS = 1024
_NAME_BYTES = 256


def _parse_headers(head: bytes) -> Any:
    import lief

    lief.logging.disable()
    lief.disable_leak_warning()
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
        self._head = window.read(0, min(window.size, _HEADER_BYTES))
        if window.size > _PRELOAD_ABOVE:
            # Importing LIEF takes half a second, in which the file can already be inflating.
            # A daemon thread that is stopped inside that import aborts the process.
            threading.Thread(target=import_module, args=["lief"], daemon=False).start()

    @cached_property
    def _binary(self) -> Any:
        binary = _parse_headers(self._head)
        if binary is None:
            raise ReadError("cut short or damaged: the PE header cannot be parsed")
        return binary

    def host(self) -> Host:
        binary = self._binary
        sections = list(binary.sections)
        # LIEF drops what it cannot read without saying so.
        if len(sections) != binary.header.numberof_sections or not sections:
            raise ReadError("cut short or damaged: the PE section table points nowhere")
        base = binary.optional_header.imagebase
        regions, mappings = [], []
        for section in sections:
            offset, stored = section.pointerto_raw_data, section.sizeof_raw_data
            if stored:
                self._window.check(offset, stored, "a PE section")
            size = min(section.virtual_size or stored, stored)
            mappings.append(Mapping(base + section.virtual_address, offset, size))
            if role := _ROLES.get(c_string(bytes(section.fullname))):
                regions.append(Region(role, offset, size))
        return Host(
            regions=tuple(regions),
            mappings=tuple(mappings),
            has_sections=True,
            is_program=not binary.header.characteristics & _IS_DLL,
            pads_sections=True,
        )

    def needed(self) -> tuple[str, ...]:
        """The DLLs that it imports. LIEF would load the whole file to answer this."""
        host, window = self.host(), self._window
        base = self._binary.optional_header.imagebase

        def at(relative_address: int, most: int) -> bytes:
            offset = host.offset_of(base + relative_address)
            return b"" if offset is None else window.read(offset, min(most, window.size - offset))

        directories = list(self._binary.data_directories)
        imports = directories[_IMPORT_DIRECTORY].rva if len(directories) > _IMPORT_DIRECTORY else 0
        names = []
        for index in range(_IMPORTS if imports else 0):
            descriptor = at(imports + index * _IMPORT_BYTES, _IMPORT_BYTES)
            name = int.from_bytes(descriptor[12:16], "little")
            if not name:
                break
            names.append(c_string(at(name, _NAME_BYTES)))
        return tuple(names)
