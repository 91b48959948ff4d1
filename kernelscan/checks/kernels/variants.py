"""How a package's code is laid out: its builds of one library, and its kinds of module."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import takewhile

from kernelscan.model import library_names
from kernelscan.model.inventory import (
    ImageBytes,
    Inventory,
    Library,
    ModuleGroup,
    Version,
    is_extension_path,
    is_vendored_path,
)
from kernelscan.model.targets import LTO

# Builds of one library; a process loads one of them.
Alternatives = tuple[Library, ...]

_PYTHON_TAG = re.compile(r"(?<![a-z])cp(?:ython-)?3(\d{1,2})(t?)m?(?![a-z\d])")
_ONE_PYTHON = re.compile(r"cp3\d+-cp3(\d+)(t?)m?-")
_CUDA_TAG = re.compile(r"(?<![a-z])cu(?:da)?[_-]?v?(1\d)[._]?(\d)?(?![a-z\d])")
# rocm64 is 6.4, rocm714 is 7.14, and rocm10 is 10.
_ROCM_TAG = re.compile(r"(?<![a-z])rocm[_-]?([3-9]|[12]\d)[._]?(\d{1,2})?(?![a-z\d])")
# Wheels copy these to wherever their build had them, and PyTorch to its own lib folder.
_OF_ROCM = re.compile(
    r"(^|/)(lib)?(rccl|miopen|migraphx\w*|(roc|hip)(blas|sparse|solver|fft|rand|alution)(lt)?)"
    r"[-._][^/]*$"
)


def group_builds(inventory: Inventory, python: str | None = None) -> list[Alternatives]:
    """The package's judged code: each binary with its alternatives, and loose files as a set."""
    binaries: dict[str, list[Library]] = defaultdict(list)
    loose: dict[int, list[Library]] = defaultdict(list)
    for library in importable(inventory, python):
        if library.kind == "loose":
            loose[library.toolkit[0] if library.toolkit else 0].append(library)
        else:
            binaries[library_names.variant_key(library.path)].append(library)
    # PTX files name no toolkit. They belong with the cubins beside them.
    if 0 in loose and len(loose) > 1:
        unversioned = loose.pop(0)
        loose[min(loose)] += unversioned
    return [
        *map(_without_copies, binaries.values()),
        *((as_set(files),) for files in loose.values()),
    ]


def importable(inventory: Inventory, python: str | None = None) -> list[Library]:
    """The libraries with kernels, without extension modules for another Python.

    Where the Python is open each one counts, since each is what some user imports.
    """
    exact = _ONE_PYTHON.match(inventory.tag or "")
    wanted = exact[1] + exact[2] if exact else python and python.split(".")[1]
    libraries: dict[object, Library] = {}
    for library in inventory.libraries:
        path = library.path.lower()
        tag = _PYTHON_TAG.search(posixpath.basename(path)) if library.kind == "binary" else None
        if not library.judged_groups or (exact and tag and tag[1] + tag[2] != wanted):
            continue
        is_for_another = tag and wanted and tag[1] != wanted.rstrip("t")
        if not is_for_another:
            same_build = (
                _PYTHON_TAG.sub("", path),
                library.groups,
                library.relocatable,
                library.embedded,
            )
            libraries.setdefault(same_build if tag else id(library), library)
    return list(libraries.values())


def judged_libraries(inventory: Inventory) -> list[Library]:
    return [library for unit in group_builds(inventory) for library in unit]


def _without_copies(libraries: list[Library]) -> Alternatives:
    distinct: dict[Hashable, Library] = {}
    for lib in libraries:
        distinct.setdefault((lib.groups, lib.relocatable, lib.embedded, built_for(lib)), lib)
    return tuple(distinct.values())


def as_set(files: Sequence[Library]) -> Library:
    """Loose files as one library."""
    if len(files) == 1:
        return files[0]
    alike: dict[object, list[ModuleGroup]] = defaultdict(list)
    for library in files:
        for group in library.groups:
            alike[group.images, group.has_kernels].append(group)
    folders = [posixpath.dirname(library.path).split("/") for library in files]
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    common = [names[0] for names in levels]
    return Library(
        path="/".join([*filter(None, common), "*"]),
        kind="loose",
        groups=tuple(map(_merged, alike.values())),
        toolkit=max((library.toolkit for library in files if library.toolkit), default=None),
        used=tuple(module for library in files for module in library.used),
        every_module_counts=files[0].every_module_counts,
    )


def _merged(groups: list[ModuleGroup]) -> ModuleGroup:
    sizes = tuple(
        ImageBytes(
            sum(size.inflated for size in column),
            sum(size.stored for size in column),
            max(size.largest for size in column),
        )
        for column in zip(*(group.sizes for group in groups), strict=True)
    )
    return replace(
        groups[0],
        sizes=sizes,
        count=sum(group.count for group in groups),
        kernels=tuple(dict.fromkeys(name for group in groups for name in group.kernels)),
    )


def shape(unit: Alternatives) -> Hashable:
    """Equal for units that have the same faults on every device: all but names and sizes."""
    return tuple(
        (
            library.kind,
            library.toolkit,
            is_vendored(library),
            library.used,
            tuple(replace(group, sizes=(), kernels=()) for group in library.judged_groups),
            tuple((group.images, group.has_kernels) for group in library.relocatable),
        )
        for library in unit
    )


def is_vendored(library: Library) -> bool:
    path = library.path.lower()
    is_of_rocm = library.kind == "binary" and bool(_OF_ROCM.search(path))
    return is_vendored_path(library.path) or (is_of_rocm and not is_extension_path(path))


def builds_for(builds: Alternatives, version: Version | None) -> Alternatives:
    """Those that are loaded beside this CUDA or ROCm: its own, or the nearest of its major."""
    if version is None or len(builds) == 1:
        return builds
    versions = [built_for(build) for build in builds]
    same_major = [each for each in versions if each and each[0] == version[0]]
    if not same_major:
        return builds
    wanted = max((each for each in same_major if each <= version), default=min(same_major))
    return tuple(build for build, v in zip(builds, versions, strict=True) if v == wanted)


def built_for(build: Library) -> Version | None:
    return _tagged(_CUDA_TAG, build.path) or build.toolkit or rocm_tag(build.path)


def rocm_tag(text: str) -> Version | None:
    return _tagged(_ROCM_TAG, text)


def _tagged(tag: re.Pattern[str], text: str) -> Version | None:
    match = tag.search(text.lower())
    return (int(match[1]), int(match[2] or 0)) if match else None


def is_link_input(group: ModuleGroup) -> bool:
    return all(image.target.kind == LTO for image in group.images)
