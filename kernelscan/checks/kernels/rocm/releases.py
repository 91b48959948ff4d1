"""Which releases of ROCm can load a library."""

from __future__ import annotations

import re
from collections.abc import Iterable

from kernelscan.checks.kernels import variants
from kernelscan.checks.kernels.rocm.loading import is_generic
from kernelscan.checks.verdict import Releases
from kernelscan.model.inventory import Image, Inventory, Library, Version
from kernelscan.model.targets import SPIRV

# Where the first release is not known, these are the one after the last that was seen to fail.
_FOR_CODE_OBJECT = {4: (4, 1), 5: (5, 3), 6: (6, 2)}
_FOR_PACKING = {2: (6, 2), 3: (6, 4)}
_FOR_GENERIC_OR_SPIRV = (6, 4)
_RUNTIME = re.compile(r"libamdhip64[-\w]*\.so\.(\d{1,2})|amdhip64_(\d{1,2})\.dll")
# ROCm 10 still calls its runtime libamdhip64.so.7.
_SONAME_OUTLIVES_FROM = 7
# As a minor version: the major alone is known.
ANY_MINOR = 999


def needed(images: Iterable[Image], library: Library, package: Inventory) -> Releases | None:
    floors = [floor for image in images for floor in _floors(image) if floor]
    linked, tag = linked_major(library, package), variants.rocm_tag(library.path)
    floors += [(major, 0) for major in (linked, tag and tag[0]) if major]
    if not floors:
        return None
    oldest = max(floors)
    is_tied = linked and linked < _SONAME_OUTLIVES_FROM
    return Releases(oldest, max(linked, oldest[0]) if linked and is_tied else None)


def of_library(library: Library, package: Inventory) -> Releases | None:
    """For the GPUs that ask the least of the runtime."""
    easiest = (
        min(group.images, key=lambda image: max(filter(None, _floors(image)), default=(0, 0)))
        for group in library.judged_groups
    )
    return needed(easiest, library, package)


def allows(releases: Releases, version: Version) -> bool:
    return releases.oldest <= version and version[0] <= (releases.last_major or version[0])


def linked_major(library: Library, package: Inventory) -> int | None:
    binary = package.binary_at.get(library.path)
    matches = (_RUNTIME.match(name.lower()) for name in (binary.needed if binary else ()))
    return next((int(match[1] or match[2]) for match in matches if match), None)


def of_framework(package: Inventory, library: Library) -> Version | None:
    """PyTorch says it in its version, as in 2.9.1+rocm6.4."""
    if labelled := variants.rocm_tag((package.version or "").partition("+")[2]):
        return labelled
    major = linked_major(library, package)
    return (major, ANY_MINOR) if major else None


def _floors(image: Image) -> tuple[Version | None, ...]:
    is_portable = is_generic(image) or str(image.target) == SPIRV
    return (
        _FOR_CODE_OBJECT.get(min(image.code_object, max(_FOR_CODE_OBJECT))),
        _FOR_PACKING.get(image.packing),
        _FOR_GENERIC_OR_SPIRV if is_portable else None,
    )
