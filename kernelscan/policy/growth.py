"""Where the growth of a wheel came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from kernelscan.model.inventory import Inventory
from kernelscan.model.sizes import FileSize, target_totals
from kernelscan.policy.counterparts import path_in_any_build
from kernelscan.policy.size_result import Growth, SizeDiff

OTHER = "host code and data"


def size_diff(old: Inventory, new: Inventory) -> SizeDiff | None:
    """The change in size, as far as both builds were measured. None if either has no size."""
    if old.file_bytes is None or new.file_bytes is None:
        return None
    if old.file_sizes is None or new.file_sizes is None:
        return SizeDiff(old.file_bytes, new.file_bytes)
    targets = _changes(
        _by_target(old.file_sizes, old.file_bytes), _by_target(new.file_sizes, new.file_bytes)
    )
    names = {path_in_any_build(file.path): file.path for file in old.file_sizes + new.file_sizes}
    files = _changes(_by_file(old.file_sizes, names), _by_file(new.file_sizes, names))
    return SizeDiff(old.file_bytes, new.file_bytes, targets, files)


def _by_target(files: tuple[FileSize, ...], total: int) -> dict[str, int]:
    sizes = {str(target): size for target, size in target_totals(files).items()}
    return sizes | {OTHER: total - sum(sizes.values())}


def _by_file(files: tuple[FileSize, ...], names: Mapping[str, str]) -> Counter[str]:
    """The sizes, under one name for a library whose path differs between the builds."""
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[names[path_in_any_build(file.path)]] += file.bytes
    return sizes


def _changes(old: Mapping[str, int], new: Mapping[str, int]) -> tuple[Growth, ...]:
    rows = [Growth(name, old.get(name, 0), new.get(name, 0)) for name in {**old, **new}]
    changed = [row for row in rows if row.old != row.new]
    return tuple(sorted(changed, key=lambda row: -abs(row.new - row.old)))
