"""Where each image lies in its file, for working out what it costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate, zip_longest
from typing import NamedTuple

from kernelscan.binary.module import Module
from kernelscan.model.inventory import Library, targets_of
from kernelscan.model.targets import Target


class Extent(NamedTuple):
    """The range of one image. In a shared stream, it is a part in proportion to its size."""

    target: Target
    begin: int
    end: int


class ModuleExtents(NamedTuple):
    """The images of one module."""

    images: list[Extent]
    # They are compressed as one stream.
    is_shared: bool
    kernels: Iterable[str]


def extents_of(
    modules: Iterable[Module], libraries: Iterable[Library | None], file_size: int
) -> Iterator[ModuleExtents]:
    """The extents of those of a file's modules that belong to one of its libraries."""
    listed: set[Target] = set()
    for library in filter(None, libraries):
        listed.update(targets_of((*library.groups, *library.relocatable, *library.embedded)))
    ordered = sorted(modules, key=lambda module: module.offset)
    for module, following in zip_longest(ordered, ordered[1:]):
        # The oldest compressed bundles do not say where they end.
        limit = following.offset if following else file_size
        starts = module.starts or accumulate(module.stored, initial=module.offset)
        images = [
            Extent(image.target, min(start, limit), min(start + size, limit))
            for image, start, size in zip(module.images, starts, module.stored, strict=False)
            if image.target in listed
        ]
        is_shared = any(image.concatenated or image.packing for image in module.images)
        every_name = module.contents.all_kernels() if module.contents.all_kernels else None
        yield ModuleExtents(images, is_shared, every_name or module.contents.kernels)
