"""What the walker needs of a folder or an archive."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from kernelscan.binary.window import Chunks, Window
from kernelscan.sources.files.blob import Blob
from kernelscan.sources.files.work import ScanOptions

Result = TypeVar("Result")


class Member(ABC):
    """One file. `name` is its path in the container, with forward slashes."""

    name: str
    size: int

    @property
    def typed_name(self) -> str:
        """The name whose suffix hints at its format."""
        return self.name

    def chunks(self) -> Chunks:
        with self.blob() as blob:
            yield from blob.chunks(0, blob.size)

    @abstractmethod
    def head(self) -> bytes:
        """Enough of its start to recognise it."""

    @abstractmethod
    def window(self, options: ScanOptions) -> AbstractContextManager[Window]:
        """For one forward pass. Leaving it verifies a checksum, where there is one."""

    @abstractmethod
    def blob(self) -> AbstractContextManager[Blob]:
        """For reading at any offset, as a nested archive needs."""

    def verify(self) -> None:  # noqa: B027
        """Raise ReadError if the container's checksum for it is wrong."""


class Container(ABC):
    members: Sequence[Member]

    def map(
        self, members: Sequence[Member], work: Callable[[Member], Result], options: ScanOptions
    ) -> list[Result]:
        """`work` on each of these members, as parallel as this kind of container allows."""
        return [work(member) for member in members]

    def map_all(self, work: Callable[[Member], Result], options: ScanOptions) -> list[Result]:
        return self.map(self.members, work, options)
