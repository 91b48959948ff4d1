"""One unit of code that a driver loads: a fatbin, a cubin or a PTX text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from kernelscan.formats import probe
from kernelscan.inventory.model import Image

# Given a module's images: should all of its kernels be named?
NameKernels = Callable[[tuple[Image, ...]], bool]


class Traced(Protocol):
    """The kernels of a workload, and the capabilities that it ran on."""

    archs: frozenset[int]

    def could_be(self, mangled: str) -> bool: ...


class Naming(NamedTuple):
    """Which kernel names a scan needs, beyond its sample."""

    wanted: NameKernels | None = None
    traced: Traced | None = None

    def needs_all(self, images: tuple[Image, ...]) -> bool:
        return bool(self.traced or (self.wanted and self.wanted(images)))


SAMPLE_ONLY = Naming()


class Module(NamedTuple):
    offset: int
    size: int
    images: tuple[Image, ...]
    inflated: tuple[int, ...]
    stored: tuple[int, ...]
    contents: probe.Contents


def most_names(image: Image, naming: Naming) -> int | None:
    return None if naming.needs_all((image,)) else probe.NAMES_OF_SMALL_IMAGE


def single_image(offset: int, size: int, image: Image, contents: probe.Contents) -> Module:
    image = image._replace(empty=not contents.has_kernels)
    return Module(offset, size, (image,), (size,), (size,), contents)
