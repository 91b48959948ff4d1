"""One unit of code that a driver loads: a fatbin, cubin, PTX text, bundle or code object."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from kernelscan.model.inventory import Image, Version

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


class Contents(NamedTuple):
    has_kernels: bool
    kernels: tuple[str, ...] = ()
    toolkit: Version | None = None
    relocatable: bool = False
    # PTX whose kernels only return.
    idle: bool = False
    # The start of PTX text, if it was seen and reaches its `.target`.
    ptx_head: bytes = b""


# Not looking must never excuse a module, so an unopened image counts as holding kernels.
PRESUMED = Contents(has_kernels=True)


class Module(NamedTuple):
    offset: int
    size: int
    images: tuple[Image, ...]
    inflated: tuple[int, ...]
    stored: tuple[int, ...]
    contents: Contents


class Placement(NamedTuple):
    """The offsets of the modules with each role."""

    registered: frozenset[int] = frozenset()
    relocatable: frozenset[int] = frozenset()
    device_linked: frozenset[int] = frozenset()


def single_image(offset: int, size: int, image: Image, contents: Contents) -> Module:
    image = image._replace(empty=not contents.has_kernels)
    return Module(offset, size, (image,), (size,), (size,), contents)
