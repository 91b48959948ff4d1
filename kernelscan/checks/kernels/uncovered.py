"""Packages with GPU code that says nothing about this vendor's GPUs. This is inference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels import roles
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import VENDORS, Vendor


class Stranded(NamedTuple):
    """Their kernels are another vendor's, or are in files that are not judged."""

    packages: tuple[int, ...] = ()
    # Those that others are built on, such as PyTorch.
    bases: tuple[int, ...] = ()
    # Those that decide the outcome, because nothing that the user asked for can do without them.
    blocking: tuple[int, ...] = ()


def find(packages: Sequence[Inventory], vendor: Vendor, ownership: DependencyGraph) -> Stranded:
    found = [i for i, package in enumerate(packages) if _is_stranded(package, vendor)]
    found = [i for i in found if ownership.has_extension(i) or _is_used_directly(i, ownership)]
    if not found:
        return Stranded()
    bases = [i for i in found if ownership.requirers[i] and ownership.has_extension(i)]
    wanted = (
        index
        for index, package in enumerate(ownership.packages)
        if package.has_code and (ownership.is_top_level(index) or index in ownership.frameworks)
    )
    has_a_use = any(set(ownership.required_by([index])).isdisjoint(bases) for index in wanted)
    return Stranded(tuple(found), tuple(bases), () if has_a_use else tuple(found))


def _is_stranded(package: Inventory, vendor: Vendor) -> bool:
    if package.seen_by(vendor).has_code or not package.holds_gpu_files:
        return False
    if package.vendors == (vendor,):
        return bool(package.rocm_data) and not package.rocm_damage
    others = (other for other in VENDORS if other is not vendor)
    has_kernels = any(roles.has_own_kernels(package.seen_by(other)) for other in others)
    return vendor not in package.vendors and (has_kernels or bool(package.rocm_data))


def _is_used_directly(index: int, ownership: DependencyGraph) -> bool:
    """The libraries that pip leaves behind all have a version in their names."""
    binaries = ownership.packages[index].binaries
    is_plain = any(".so." in binary.path for binary in binaries)
    return ownership.is_named(index) or (ownership.is_top_level(index) and not is_plain)
