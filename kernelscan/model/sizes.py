"""What the files of a wheel take up in it, after compression."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kernelscan.model.targets import Target, in_order


class FileSize(NamedTuple):
    """One binary's share of its wheel, in bytes."""

    path: str
    bytes: int
    # The part of `bytes` that each target takes. The rest is host code and data.
    targets: Mapping[Target, int]
    # The part of `targets` whose images are compressed together with those of other targets, so
    # that dropping one target saves less than its share.
    shared_bytes: int
    # The heaviest kernel families. A module's bytes are divided evenly among its kernels.
    families: Mapping[str, int]

    def scaled(self, factor: float) -> FileSize:
        """The share of a file that lies in a compressed archive, which is known only as a whole."""
        targets = {target: int(size * factor) for target, size in self.targets.items()}
        families = {family: int(size * factor) for family, size in self.families.items()}
        shared = sum(targets.values()) if len(targets) > 1 else 0
        return FileSize(self.path, int(self.bytes * factor), targets, shared, families)


def target_totals(files: Iterable[FileSize]) -> dict[Target, int]:
    """The bytes of each target in all of these files, in the order of the targets."""
    totals: Counter[Target] = Counter()
    for file in files:
        totals.update(file.targets)
    return {target: totals[target] for target in in_order(totals)}
