"""What bare cubins and PTX strings are to the library that holds them. This is inference."""

from __future__ import annotations

from kernelscan.model.inventory import LARGEST_HELPER, Inventory, Library, ModuleGroup
from kernelscan.model.targets import SASS

_HELPER_SHARE = 0.05


def helper_limit(package: Inventory) -> int:
    """Embedded code below this size is a probe or a stub beside the package's real kernels."""
    groups = (group for library in package.libraries for group in library.judged_groups)
    compiled = sum(group.weight for group in groups if not group.embedded)
    return min(int(compiled * _HELPER_SHARE), LARGEST_HELPER)


def is_helper(group: ModuleGroup, limit: int) -> bool:
    return group.embedded and group.weight < limit


def has_only_helpers(library: Library, limit: int) -> bool:
    return all(is_helper(group, limit) for group in library.judged_groups)


def main_groups(library: Library) -> list[ModuleGroup]:
    """The modules that show what a library was built for: its fatbins, if it has any."""
    return [group for group in library.judged_groups if not group.embedded] or library.judged_groups


def cubin_set(library: Library) -> list[ModuleGroup]:
    """Its bare cubins, if they are for several architectures, so that it must choose."""
    cubins = [g for g in library.judged_groups if g.embedded and g.targets[0].kind == SASS]
    return cubins if len({group.targets[0].arch for group in cubins}) > 1 else []


def is_one_of_a_set(group: ModuleGroup, library: Library) -> bool:
    """Bare images are shipped as one for each kernel and target, so the set must have a target."""
    return len(group.images) == 1 and (library.kind == "loose" or group.embedded)
