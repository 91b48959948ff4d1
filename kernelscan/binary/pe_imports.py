"""The functions that a PE file imports, read by LIEF.

LIEF copies whatever file it is given, takes a second to import, and skips what it cannot read. So a
scan only checks the import tables and copies them into a small PE file of their own. LIEF reads
that excerpt when a check first asks for the functions.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from kernelscan import limits
from kernelscan.binary import pe_header
from kernelscan.binary.host import c_string
from kernelscan.binary.layout import Layout
from kernelscan.binary.library_names import LibraryNames
from kernelscan.binary.pe_header import DelayDescriptor, Directory, ImportDescriptor, OptionalLayout
from kernelscan.binary.tables import TableReader, check_count
from kernelscan.errors import ReadError
from kernelscan.model.linking import PeTables, decompress

_PAGE = pe_header.PAGE
# The bytes before an imported function's name.
_HINT = 2
# MSVC shortens names to 4096 characters.
_LONGEST_FUNCTION = 8 * limits.KIB
_LONGEST_DLL_NAME = 260
_ADDRESS_SPACE = 1 << 31
_IMPORT_TABLE = "the import table"


class Import(NamedTuple):
    """The functions, by name or by ordinal, that a PE file takes from one DLL."""

    dll: str
    functions: tuple[str | int, ...]
    # The DLL is loaded at the first call of one of them.
    is_delayed: bool = False


@lru_cache(maxsize=256)
def read_imports(tables: PeTables) -> tuple[Import, ...]:
    """A file's imports and delay imports. Raises ReadError unless LIEF finds them all."""
    if not tables.import_count:
        return ()
    import lief

    lief.logging.disable()
    # The command skips the last garbage collection, which LIEF would report as a leak.
    lief.disable_leak_warning()
    parsed = lief.PE.parse(decompress(tables.packed_imports))
    imports = []
    if parsed is not None:
        for dll in (*parsed.imports, *parsed.delay_imports):
            functions = [f.ordinal if f.is_ordinal else _text(f.name) for f in dll.entries]
            is_delayed = isinstance(dll, lief.PE.DelayImport)
            imports.append(Import(_text(dll.name), tuple(functions), is_delayed))
    if sum(len(each.functions) for each in imports) != tables.import_count:
        raise ReadError("damaged link tables: some imported names cannot be read")
    return tuple(imports)


def _text(name: str | bytes) -> str:
    """LIEF gives bytes for a name that is no UTF-8."""
    return name if isinstance(name, str) else c_string(name)


class ImportExcerpt:
    """A PE file in the making, with only the pages of another's import tables."""

    def __init__(
        self, reader: TableReader, names: LibraryNames, machine: int, layout: OptionalLayout
    ) -> None:
        self.function_count = 0
        self._reader = reader
        self._names = names
        self._machine = machine
        self._layout = layout
        self._directories = [Directory(0, 0)] * pe_header.DIRECTORY_COUNT
        self._pages: dict[int, bytearray] = {}
        self._function_names: set[int] = set()

    def add_imports(self, address: int) -> tuple[str, ...]:
        """Copy the import table, and return the names of its DLLs."""
        return self._add(pe_header.IMPORTS, address, pe_header.IMPORT_DESCRIPTOR)

    def add_delay_imports(self, address: int) -> tuple[str, ...]:
        """Copy the delay import table, and return the names of its DLLs."""
        return self._add(pe_header.DELAY_IMPORTS, address, pe_header.DELAY_DESCRIPTOR)

    def as_file(self) -> bytes:
        """The headers, and a section for each run of pages."""
        self._copy_function_names()
        runs: list[tuple[int, bytearray]] = []
        for address, page in sorted(self._pages.items()):
            if not runs or runs[-1][0] + len(runs[-1][1]) != address:
                runs.append((address, bytearray()))
            runs[-1][1].extend(page)
        return pe_header.write_file(self._machine, self._layout, self._directories, runs)

    def _add(
        self, index: int, address: int, layout: Layout[ImportDescriptor] | Layout[DelayDescriptor]
    ) -> tuple[str, ...]:
        if not address:
            return ()
        descriptors: list[ImportDescriptor | DelayDescriptor] = []
        while True:
            place = address + len(descriptors) * layout.size
            data = self._reader.read_up_to(place, layout.size, _IMPORT_TABLE)
            descriptor = layout.unpack(data.ljust(layout.size, b"\0"))
            if not descriptor.name:
                break
            self._write(place, data)
            descriptors.append(descriptor)
            check_count(len(descriptors), limits.NEEDED_LIBRARIES, "needed libraries")
        self._write(place, bytes(layout.size))
        self._directories[index] = Directory(address, (len(descriptors) + 1) * layout.size)
        for descriptor in descriptors:
            self._copy_functions(descriptor)
        return tuple(self._copy_dll_name(descriptor.name) for descriptor in descriptors)

    def _copy_dll_name(self, address: int) -> str:
        offset, _ = self._reader.locate(address, "a DLL's name")
        # The name of a delayed DLL lies among the constants, far from its table.
        data = self._names.at(offset)
        if data is None:
            data = self._reader.read_up_to(address, _LONGEST_DLL_NAME, "a DLL's name")
        name = data.partition(b"\0")[0]
        self._write(address, name + b"\0")
        return c_string(name)

    def _copy_functions(self, descriptor: ImportDescriptor | DelayDescriptor) -> None:
        """Copy a DLL's lookup table, whose entries are ordinals or the addresses of names."""
        address = descriptor.lookup_table or descriptor.address_table
        if not address:
            return
        word = self._layout.word
        table = bytearray()
        while True:
            data = self._reader.read(address + len(table), word, _IMPORT_TABLE)
            table += data
            entry = int.from_bytes(data, "little")
            if not entry:
                break
            is_ordinal = entry >> (8 * word - 1)
            if not is_ordinal:
                self._function_names.add(entry)
            self.function_count += 1
            check_count(self.function_count, limits.IMPORTED_SYMBOLS, "imported functions")
        self._write(address, table)
        # LIEF also walks the address table, which may lie anywhere and has as many entries.
        if descriptor.address_table:
            self._write(descriptor.address_table, table)

    def _copy_function_names(self) -> None:
        for address in sorted(self._function_names):
            data = self._reader.read_up_to(address, _HINT + _LONGEST_FUNCTION + 1, _IMPORT_TABLE)
            end = data.find(0, _HINT)
            if end < 0:
                raise ReadError("damaged link tables: the name of an import does not end")
            self._write(address, data[: end + 1])

    def _write(self, address: int, data: bytes | bytearray) -> None:
        """Put bytes at their address."""
        if address + len(data) > _ADDRESS_SPACE:
            raise ReadError("damaged link tables: an address of the import table points nowhere")
        while data:
            into = address % _PAGE
            if address - into not in self._pages:
                check_count(len(self._pages) + 1, limits.IMPORT_PAGES, "pages of import tables")
                self._pages[address - into] = bytearray(_PAGE)
            piece, data = data[: _PAGE - into], data[_PAGE - into :]
            self._pages[address - into][into : into + len(piece)] = piece
            address += len(piece)
