"""Files on disk: walking folders and mapping binaries."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kernelscan.errors import ReadError, reading
from kernelscan.formats import sniff
from kernelscan.formats.reader import FileFacts, read_file
from kernelscan.formats.sniff import Format
from kernelscan.formats.window import MappedWindow
from kernelscan.sources.work import ScanOptions


class FoundFile(NamedTuple):
    path: str
    # Relative to the folder that was walked, with forward slashes.
    name: str
    size: int


@dataclass
class Walker:
    """Visits each file once, however many links lead to it, which also ends link loops."""

    errors: list[ReadError]
    ignored_suffixes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._seen: set[tuple[int, int] | str] = set()

    def walk(self, root: str, leave_out: tuple[str, ...] = ()) -> Iterator[FoundFile]:
        waiting = [(root, "")]
        # Links come last, so that a file is reported under its real name.
        links: list[tuple[str, str]] = []
        while waiting or links:
            path, name = (waiting or links).pop()
            if name in leave_out:
                continue
            try:
                yield from self._visit(path, name, waiting, links)
            except OSError as error:
                if os.path.exists(path) or not os.path.islink(path):
                    self.errors.append(ReadError(error.strerror or str(error), root, name))

    def _visit(
        self, path: str, name: str, waiting: list[tuple[str, str]], links: list[tuple[str, str]]
    ) -> Iterator[FoundFile]:
        status = os.stat(path)
        # Some network file systems have no inode numbers.
        key = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
        if key in self._seen:
            return
        self._seen.add(key)
        if stat.S_ISREG(status.st_mode):
            yield FoundFile(path, name, status.st_size)
        elif stat.S_ISDIR(status.st_mode):
            with os.scandir(path) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name, reverse=True):
                    if not entry.name.endswith(self.ignored_suffixes) or entry.is_dir():
                        child = entry.path, f"{name}/{entry.name}" if name else entry.name
                        (links if entry.is_symlink() else waiting).append(child)


def read_binary(
    file: FoundFile, options: ScanOptions, *, with_links: bool = False
) -> FileFacts | None:
    """The facts about a file, or None if it is no binary."""
    with reading(member=file.name), open(file.path, "rb", buffering=0) as opened:
        head = opened.read(sniff.HEAD_BYTES)
        file_format = sniff.identify(head, file.name)
        if file_format and file_format is not Format.ZIP:
            window = MappedWindow(opened.fileno(), file.size)
            return read_file(
                window, file_format, file.name, options.name_kernels, with_links=with_links
            )
        if file_format is None and sniff.is_broken_binary(head, file.name):
            raise ReadError(sniff.describe_unrecognised(head))
    return None
