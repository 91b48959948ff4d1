"""One unit of code that a driver loads: a fatbin, a cubin or a PTX text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from kernelscan.formats import probe
from kernelscan.inventory.model import Image

# Given a module's images: should all of its kernels be named?
NameKernels = Callable[[tuple[Image, ...]], bool]


class Module(NamedTuple):
    offset: int
    size: int
    images: tuple[Image, ...]
    inflated: tuple[int, ...]
    stored: tuple[int, ...]
    contents: probe.Contents


def most_names(image: Image, name_kernels: NameKernels | None) -> int | None:
    return None if name_kernels and name_kernels((image,)) else probe.NAMES_OF_SMALL_IMAGE


def single_image(offset: int, size: int, image: Image, contents: probe.Contents) -> Module:
    image = image._replace(empty=not contents.has_kernels)
    return Module(offset, size, (image,), (size,), (size,), contents)
