"""Whether a module, or a whole library, is meant for GPUs in general or for particular ones."""

from __future__ import annotations

from functools import lru_cache

from kernelscan.checks.kernels.embedded import main_groups
from kernelscan.checks.kernels.variants import is_link_input
from kernelscan.devices.nvidia.tables import capabilities, current_number
from kernelscan.model.inventory import Image, Library, ModuleGroup
from kernelscan.model.targets import LTO, PTX, SASS, Target

# One late start can be an oversight. Two beside the common code, as in cuSOLVER, are a plan.
_TIERS = 3


def has_lto(group: ModuleGroup) -> bool:
    return any(image.target.kind == LTO for image in group.images)


def loadable_targets(group: ModuleGroup) -> list[Target]:
    return [image.target for image in group.images if image.target.kind in (SASS, PTX)]


def architectures(group: ModuleGroup) -> frozenset[int]:
    return _architectures(group.images)


@lru_cache(maxsize=4096)
def _architectures(images: tuple[Image, ...]) -> frozenset[int]:
    targets = (image.target for image in images)
    return frozenset(current_number(t.arch) for t in targets if t.kind in (SASS, PTX))


def generations(group: ModuleGroup) -> int:
    return len({arch // 10 for arch in architectures(group)})


def is_marked_special(group: ModuleGroup) -> bool:
    """Built only for `a` or `f` targets, or with placeholder PTX, which is never an oversight."""
    has_placeholder = any(image.empty and image.target.kind == PTX for image in group.images)
    return has_placeholder or all(target.suffix for target in loadable_targets(group))


def is_specialised(group: ModuleGroup) -> bool:
    return generations(group) == 1 or (generations(group) > 1 and is_marked_special(group))


def is_general(group: ModuleGroup) -> bool:
    return generations(group) > 1 and not is_marked_special(group)


def picks_kernels_per_gpu(library: Library) -> bool:
    """It has specialised modules, or tiers of modules that start at ever later generations."""
    groups = [group for group in main_groups(library) if architectures(group)]
    starts = {min(architectures(group)) // 10 for group in groups}
    return len(starts) >= _TIERS or any(map(is_specialised, groups))


def is_optional(library: Library) -> bool:
    """Whether all of a library is for particular GPUs, so that callers must check first.

    Plain PTX, or SASS for two architectures, shows that it was meant for GPUs in general.
    """
    groups = [group for group in main_groups(library) if not is_link_input(group)]
    return all(_is_for_one_architecture(group) for group in groups)


def _is_for_one_architecture(group: ModuleGroup) -> bool:
    targets = loadable_targets(group)
    if any(target.kind == PTX and not target.suffix for target in targets):
        return False
    known = capabilities()
    names = {known[t.arch].architecture if t.arch in known else t.arch for t in targets}
    return is_specialised(group) and (len(names) == 1 or all(t.suffix for t in targets))


def is_ptx_as_data(group: ModuleGroup, library: Library) -> bool:
    """PTX that a library keeps as data and compiles piece by piece, as cuFFT does."""
    only_ptx = all(image.target.kind == PTX for image in group.images)
    return only_ptx and library.kind == "binary" and not (group.registered or group.embedded)
