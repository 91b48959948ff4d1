"""Read one file of any supported format."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from kernelscan.formats import loose, static_archive
from kernelscan.formats.grouping import build_library
from kernelscan.formats.host import Detector, Headers, Host, Links, SectionKind
from kernelscan.formats.markers import Markers
from kernelscan.formats.modules import Module, ModuleFinder, NameKernels
from kernelscan.formats.sections import Placement, place
from kernelscan.formats.sniff import Format
from kernelscan.formats.window import Window
from kernelscan.inventory.model import Binary, Compiler, Library, LibraryKind, is_vendored_path

_LOOSE_READERS = {
    Format.FATBIN: loose.read_fatbins,
    Format.CUBIN: loose.read_cubin,
    Format.PTX: loose.read_ptx,
}


@dataclass(frozen=True)
class FileFacts:
    path: str
    library: Library | None = None
    compiler: Compiler | None = None
    binary: Binary | None = None
    calls_nvrtc: bool = False
    # What it asks NVRTC for.
    takes_ptx: bool = False
    takes_cubins: bool = False
    loads_modules: bool = False
    has_amd_code: bool = False


class HostScan(NamedTuple):
    modules: list[Module]
    markers: Markers
    host: Host
    placement: Placement
    links: Links


def read_file(
    window: Window, file_format: Format, path: str, name_kernels: NameKernels | None = None
) -> FileFacts:
    def library(kind: LibraryKind, modules: list[Module], placement: Placement) -> Library | None:
        if not modules:
            return None
        return build_library(path, kind, modules, placement, name_kernels is not None)

    if read_loose := _LOOSE_READERS.get(file_format):
        return FileFacts(path, library("loose", read_loose(window, name_kernels), Placement()))
    modules, markers, host, placement, links = scan_host(window, file_format, name_kernels)
    has_amd_code = any(region.kind is SectionKind.AMD for region in host.regions)
    if host.is_link_input:
        return FileFacts(path, library("link-input", modules, placement), has_amd_code=has_amd_code)
    tool = markers.compiler(posixpath.basename(path), host.is_program)
    calls_nvrtc = markers.calls_nvrtc and not tool
    return FileFacts(
        path,
        library("binary", modules, placement),
        compiler=Compiler(path, tool, markers.compiler_version, window.size) if tool else None,
        binary=Binary(path, links.soname, links.needed),
        calls_nvrtc=calls_nvrtc,
        takes_ptx=calls_nvrtc and markers.takes_ptx,
        takes_cubins=calls_nvrtc and markers.takes_cubins,
        loads_modules=markers.loads_modules and not is_vendored_path(path),
        has_amd_code=has_amd_code,
    )


def read_first_modules(window: Window, path: str, most: int) -> Library:
    finder = ModuleFinder(window)
    finder.search(0, window.size, most)
    return build_library(path, "binary", finder.modules, Placement(), all_names=False)


def scan_host(window: Window, file_format: Format, name_kernels: NameKernels | None) -> HostScan:
    """The one pass over a binary."""
    headers = _open_headers(window, file_format)
    markers = Markers()
    finder = ModuleFinder(window, name_kernels, (markers, *headers.detectors))
    ranges: Iterable[tuple[int, int]] = [(0, window.size)]
    if file_format is Format.STATIC_ARCHIVE:
        ranges = static_archive.member_ranges(window)
    for begin, end in ranges:
        finder.search(begin, end)
    host = headers.host()
    placement = place(window, host, finder.modules, markers.device_link_addresses)
    return HostScan(finder.modules, markers, host, placement, headers.links())


@dataclass
class _Unparsed:
    """A format that is searched for fatbins, and whose headers are not read."""

    is_link_input: bool
    detectors: tuple[Detector, ...] = ()

    def host(self) -> Host:
        return Host(is_link_input=self.is_link_input)

    def links(self) -> Links:
        return Links()


def _open_headers(window: Window, file_format: Format) -> Headers:
    # Imported late, because their libraries are slow to load.
    if file_format is Format.ELF:
        from kernelscan.formats.elf import Elf

        return Elf(window)
    if file_format is Format.PE:
        from kernelscan.formats.pe import Pe

        return Pe(window)
    return _Unparsed(is_link_input=file_format is not Format.MACH_O)
