"""Turn a path, bytes or a binary file into inventories."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterator
from typing import IO

from kernelscan.errors import ReadError, reading
from kernelscan.formats import sniff
from kernelscan.formats.reader import read_file
from kernelscan.formats.sniff import Format
from kernelscan.formats.window import MappedWindow, StreamWindow, Window
from kernelscan.sources.blob import Blob, FileBlob
from kernelscan.sources.files import Walker, read_binary
from kernelscan.sources.identity import Identity, assemble
from kernelscan.sources.wheel import Scanned, is_package, read_zip
from kernelscan.sources.work import ScanOptions
from kernelscan.sources.zip_archive import ZipArchive


def read_path(path: str, options: ScanOptions) -> Iterator[Scanned]:
    """The packages at a path. A failure is yielded, so that the others are still read."""
    try:
        with reading(path):
            mode = os.stat(path).st_mode
            if stat.S_ISDIR(mode):
                yield from _read_folder(path, options)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    blob = FileBlob(file)
                    mapped = MappedWindow(file.fileno(), blob.size)
                    yield from read_blob(blob, os.path.basename(path), path, options, mapped)
            else:
                raise ReadError("not a regular file or a folder")
    except ReadError as error:
        yield error


def read_stream(file: IO[bytes], source: str, options: ScanOptions) -> Iterator[Scanned]:
    with reading(source):
        # A zip's directory is at its end, so a pipe has to be held in memory.
        seekable = file if file.seekable() else io.BytesIO(file.read())
        yield from read_blob(FileBlob(seekable), os.path.basename(source), source, options)


def read_blob(
    blob: Blob, name: str, source: str, options: ScanOptions, mapped: Window | None = None
) -> Iterator[Scanned]:
    head = blob.read_at(0, sniff.HEAD_BYTES)
    file_format = sniff.identify(head, name)
    if file_format is None:
        raise ReadError(sniff.describe_unrecognised(head))
    if file_format is Format.ZIP:
        yield from read_zip(ZipArchive(blob), name, source, options)
        return
    window = mapped or StreamWindow(lambda: blob.chunks(0, blob.size), blob.size)
    facts = read_file(window, file_format, name, options.name_kernels)
    yield assemble(Identity(name), source, [facts])


def _read_folder(folder: str, options: ScanOptions) -> Iterator[Scanned]:
    """Each wheel in a folder is a package, and all other files together are one."""
    walker = Walker(errors=[])
    files = list(walker.walk(folder))
    wheels = [file for file in files if is_package(file.name)]
    for wheel in wheels:
        yield from read_path(wheel.path, options)
    if walker.errors:
        raise walker.errors[0]
    rest = [file for file in files if not is_package(file.name)]
    name = os.path.basename(os.path.abspath(folder))
    options.progress.expect(name, sum(file.size for file in rest))
    binaries = []
    for file in rest:
        if facts := read_binary(file, options):
            binaries.append(facts)
        options.progress.advance(file.size)
    if not wheels and not binaries:
        raise ReadError("nothing to scan: the folder holds no wheel and no binary")
    package = assemble(Identity(name), folder, binaries)
    if not wheels or package.libraries or package.compilers:
        yield package
