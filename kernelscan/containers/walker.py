"""The one place where members are recognised by content, read, or opened as containers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from kernelscan import limits
from kernelscan.containers.base import Container, Member
from kernelscan.containers.work import ScanOptions
from kernelscan.containers.zip_archive import ZipArchive
from kernelscan.errors import ReadError, reading
from kernelscan.formats import sniff
from kernelscan.formats.reader import FileFacts, read_file
from kernelscan.formats.sniff import Format


@dataclass(frozen=True)
class Walker:
    options: ScanOptions
    # The number of archives around the members that it is given.
    depth: int = 0
    prefix: str = ""

    def read_all(self, container: Container, members: Sequence[Member]) -> list[FileFacts]:
        return [
            facts for found in container.map(members, self.read, self.options) for facts in found
        ]

    def read(self, member: Member) -> list[FileFacts]:
        """The facts about a binary, or about all those in an archive."""
        with reading(member=member.name):
            head = member.head()
            file_format = sniff.identify(head, member.name)
            if file_format and file_format is not Format.ZIP:
                return [self.read_binary(member, file_format)]
            self.options.progress.advance(member.size)
            if file_format and member.name.lower().endswith(".whl"):
                with self.opened(member) as (nested, inner):
                    inner = replace(inner, prefix=f"{self.prefix}{member.name}/")
                    return inner.read_all(nested, nested.members)
            if sniff.has_binary_name(member.name):
                # Corruption in its first bytes would otherwise hide a library.
                member.verify()
                if file_format is None and sniff.is_broken_binary(head, member.name):
                    raise ReadError(sniff.describe_unrecognised(head))
        return []

    def read_binary(self, member: Member, file_format: Format) -> FileFacts:
        with member.window(self.options) as window:
            path = self.prefix + member.name
            return read_file(window, file_format, path, self.options.name_kernels)

    @contextmanager
    def opened(self, member: Member) -> Iterator[tuple[Container, Walker]]:
        """An archive, and the walker for its members."""
        if self.depth == limits.NESTING:
            raise ReadError(f"archives are nested deeper than the limit of {limits.NESTING}")
        with member.blob() as blob:
            yield ZipArchive(blob), replace(self, depth=self.depth + 1)
