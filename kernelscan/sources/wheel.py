"""Read a wheel, or a zip that holds wheels, without extracting anything."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from zipfile import ZipInfo

from kernelscan import limits
from kernelscan.errors import ReadError, reading
from kernelscan.formats import sniff
from kernelscan.formats.reader import FileFacts, read_file
from kernelscan.formats.sniff import Format
from kernelscan.formats.window import Chunks, StreamWindow
from kernelscan.inventory.model import Inventory
from kernelscan.sources import identity
from kernelscan.sources.blob import Blob
from kernelscan.sources.work import ScanOptions, largest_first, read_ahead
from kernelscan.sources.zip_archive import ZipArchive, member_name

_METADATA = re.compile(r"[^/]+\.dist-info/(METADATA|WHEEL)")
_READ_AHEAD_ABOVE = 32 * limits.MIB

Scanned = Inventory | ReadError


def open_zip(blob: Blob) -> ZipArchive:
    head = blob.read_at(0, sniff.HEAD_BYTES)
    if sniff.identify(head) is not Format.ZIP:
        raise ReadError(sniff.describe_unrecognised(head))
    return ZipArchive(blob)


def read_zip(
    archive: ZipArchive, file_name: str, source: str, options: ScanOptions, depth: int = 1
) -> Iterator[Scanned]:
    """One package for a wheel; for any other zip, one per wheel inside and one for the rest."""
    is_wheel = any(_METADATA.fullmatch(member_name(info)) for info in archive.members)
    inner = [] if is_wheel else [info for info in archive.members if is_package(member_name(info))]
    for info in inner:
        name = member_name(info)
        try:
            with reading(f"{source}/{name}"):
                nested = _open_nested(archive, info, depth)
                base = posixpath.basename(name)
                yield from read_zip(nested, base, f"{source}/{name}", options, depth + 1)
        except ReadError as error:
            yield error
    skipped = set(inner)
    rest = [info for info in archive.members if info not in skipped]
    options.progress.expect(file_name, sum(info.file_size for info in rest))
    reader = _MemberReader(archive, options, depth, metadata={})
    files = reader.read_all(rest)
    named = identity.from_metadata(
        identity.from_file_name(file_name),
        reader.metadata.get("METADATA", ""),
        reader.metadata.get("WHEEL", ""),
    )
    package = identity.assemble(named, source, files)
    if not inner or package.libraries or package.compilers:
        yield package


def is_package(name: str) -> bool:
    return name.lower().endswith((".whl", ".zip")) and "__MACOSX/" not in name


def _open_nested(archive: ZipArchive, info: ZipInfo, depth: int) -> ZipArchive:
    if depth == limits.NESTING:
        raise ReadError(f"zips are nested deeper than the limit of {limits.NESTING}")
    return open_zip(archive.nested(info))


@dataclass
class _MemberReader:
    archive: ZipArchive
    options: ScanOptions
    depth: int
    metadata: dict[str, str]
    prefix: str = ""

    def read_all(self, members: list[ZipInfo]) -> list[FileFacts]:
        jobs = 1 if self.archive.blob.sequential else self.options.jobs
        found = largest_first(members, lambda info: info.file_size, self._read, jobs)
        return [facts for files in found for facts in files]

    def _read(self, info: ZipInfo) -> list[FileFacts]:
        name = member_name(info)
        with reading(member=name):
            head = self.archive.head(info)
            file_format = sniff.identify(head, name)
            if file_format and file_format is not Format.ZIP:
                return [self._read_binary(info, file_format, self.prefix + name)]
            self.options.progress.advance(info.file_size)
            if file_format is Format.ZIP and name.lower().endswith(".whl"):
                nested = _open_nested(self.archive, info, self.depth)
                prefix = f"{self.prefix}{name}/"
                reader = _MemberReader(nested, self.options, self.depth + 1, {}, prefix)
                return reader.read_all(nested.members)
            match = _METADATA.fullmatch(name)
            if match or sniff.has_binary_name(name):
                # Corruption in its first bytes would otherwise hide a library.
                for _ in self.archive.chunks(info):
                    pass
            if match:
                self.metadata.setdefault(match[1], head.decode("utf-8-sig", errors="replace"))
            elif file_format is None and sniff.is_broken_binary(head, name):
                raise ReadError(sniff.describe_unrecognised(head))
        return []

    def _read_binary(self, info: ZipInfo, file_format: Format, path: str) -> FileFacts:
        def counted() -> Chunks:
            for chunk in self.archive.chunks(info):
                self.options.progress.advance(len(chunk))
                yield chunk

        overlap = info.file_size > _READ_AHEAD_ABOVE and self._has_spare_thread(info)
        window = StreamWindow(
            lambda: read_ahead(counted()) if overlap else counted(), info.file_size
        )
        try:
            facts = read_file(window, file_format, path, self.options.name_kernels)
        except ReadError:
            # If the zip is corrupt, that is the cause to report.
            window.finish()
            raise
        else:
            window.finish()
            return facts
        finally:
            window.close()

    def _has_spare_thread(self, info: ZipInfo) -> bool:
        """Whether the other members leave a core idle for most of the time that this one takes."""
        share = info.compress_size / self.archive.blob.size
        return not self.archive.blob.sequential and share * self.options.jobs >= 1.8
