"""Read one file of any supported format."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kernelscan.formats import loose, static_archive
from kernelscan.formats.grouping import build_library
from kernelscan.formats.host import Host, Role
from kernelscan.formats.modules import Module, ModuleFinder, NameKernels
from kernelscan.formats.sections import Placement, place
from kernelscan.formats.sniff import Format
from kernelscan.formats.window import Window
from kernelscan.inventory.model import Compiler, Library, LibraryKind

if TYPE_CHECKING:
    from kernelscan.formats.elf import Elf
    from kernelscan.formats.pe import Pe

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
    calls_nvrtc: bool = False
    has_amd_code: bool = False
    # The libraries that it links to, if they were asked for.
    needed: tuple[str, ...] = ()


class HostScan(NamedTuple):
    finder: ModuleFinder
    host: Host
    placement: Placement
    headers: Elf | Pe | None


def read_file(
    window: Window,
    file_format: Format,
    path: str,
    name_kernels: NameKernels | None = None,
    *,
    with_links: bool = False,
) -> FileFacts:
    def library(kind: LibraryKind, modules: list[Module], placement: Placement) -> Library | None:
        if not modules:
            return None
        return build_library(path, kind, modules, placement, name_kernels is not None)

    if read_loose := _LOOSE_READERS.get(file_format):
        return FileFacts(path, library("loose", read_loose(window, name_kernels), Placement()))
    finder, host, placement, headers = scan_host(window, file_format, name_kernels)
    has_amd_code = any(region.role is Role.AMD for region in host.regions)
    if host.is_link_input:
        listed = library("link-input", finder.modules, placement)
        return FileFacts(path, listed, has_amd_code=has_amd_code)
    markers = finder.markers
    tool = markers.compiler(posixpath.basename(path), host.is_program)
    return FileFacts(
        path,
        library("binary", finder.modules, placement),
        compiler=Compiler(path, tool, markers.compiler_version, window.size) if tool else None,
        calls_nvrtc=markers.calls_nvrtc and not tool,
        has_amd_code=has_amd_code,
        needed=headers.needed() if headers and with_links else (),
    )


def scan_host(window: Window, file_format: Format, name_kernels: NameKernels | None) -> HostScan:
    headers = _open_headers(window, file_format)
    finder = ModuleFinder(window, name_kernels)
    if file_format is Format.STATIC_ARCHIVE:
        for begin, end in static_archive.member_ranges(window):
            finder.search(begin, end)
    else:
        finder.search(0, window.size)
    host = headers.host() if headers else Host(is_link_input=file_format is not Format.MACH_O)
    placement = place(window, host, finder.modules, finder.markers.device_link_addresses)
    return HostScan(finder, host, placement, headers)


def _open_headers(window: Window, file_format: Format) -> Elf | Pe | None:
    # Imported late, because their libraries are slow to load.
    if file_format is Format.ELF:
        from kernelscan.formats.elf import Elf

        return Elf(window)
    if file_format is Format.PE:
        from kernelscan.formats.pe import Pe

        return Pe(window)
    return None
