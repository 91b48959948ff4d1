"""What becomes of each module of a library on one GPU, whoever made that GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from kernelscan.checks.kernels.roles import Component, Role
from kernelscan.checks.verdict import Outcome
from kernelscan.model.inventory import Image, Library, ModuleGroup, Version


class Cause(Enum):
    NO_IMAGE = "no image"
    ONLY_LTO = "only LTO-IR"
    UNKNOWN_KIND = "unknown kind"
    TOOLKIT = "toolkit"
    ZSTD = "zstd"
    CONCAT = "concat"
    TILE = "tile"
    ORIN = "Orin"
    PTX_TOO_NEW = "PTX too new"
    JIT_DISABLED = "JIT disabled"
    JIT_FORCED = "JIT forced"
    MISFILED_PTX = "misfiled PTX"
    LINK_GAP = "link gap"
    UNLINKED = "unlinked"
    FEATURE = "another xnack or sramecc setting"
    FIRST_PACKING = "compressed in the first format"
    RELEASE = "another release of ROCm"


class Decision(NamedTuple):
    outcome: Outcome
    cause: Cause | None = None
    # The CUDA version that the driver lacks.
    needs: Version | None = None
    image: Image | None = None
    # What has to be compiled: for the whole group, and for its largest module.
    stall_bytes: int = 0
    largest_bytes: int = 0


class Excuse(Enum):
    """The rules, each with the reason that the report gives."""

    SIBLINGS = "Sibling modules hold the same kernels for this GPU."
    PER_GPU = "The library holds code for particular GPUs, so it presumably picks what fits."
    OPTIONAL = "All of it is for particular GPUs, so the package presumably checks before use."
    PIECEWISE = "It is kept as data and presumably compiled a piece at a time, so is no stall."
    LINK_INPUT = "It is input for a run-time linker, and is not judged."
    ON_DEMAND = "Only programs that use this feature are affected."
    HELPER = "It is a small helper among the library's data, which it presumably uses where it can."
    INSTINCT = (
        "They are built for Instinct GPUs on purpose, so the library presumably checks first."
    )
    TEST = "It is a test, which the package does not load."


class Judged(NamedTuple):
    group: ModuleGroup
    decision: Decision
    excuse: Excuse | None = None


@dataclass(frozen=True)
class LibraryResult:
    library: Library
    unit: Component
    judged: tuple[Judged, ...]
    # With a workload: `judged` is just what it loads; or it uses the library, in unknown parts.
    is_traced: bool = False
    counts_in_full: bool = False

    @property
    def running(self) -> list[Judged]:
        return [item for item in self.judged if not item.excuse and item.decision.outcome.runs]

    @property
    def gaps(self) -> list[Judged]:
        return [item for item in self.judged if not item.excuse and not item.decision.outcome.runs]

    @property
    def is_dead(self) -> bool:
        """A few stray modules do not make a library work."""
        if self.is_traced:
            return bool(self.gaps)
        # One linked module stands for all of its inputs.
        dropped = count([item for item in self.gaps if item.decision.cause is Cause.LINK_GAP])
        inputs = sum(group.count for group in self.library.link_inputs) if dropped else 0
        return count(self.gaps) > count(self.running) + inputs - dropped

    @property
    def modules(self) -> int:
        return count(self.judged)

    def excused(self, excuse: Excuse) -> list[Judged]:
        return [item for item in self.judged if item.excuse is excuse]

    def excusing(self, items: Sequence[Judged], excuse: Excuse) -> LibraryResult:
        """With this excuse for those of the items that cost something and have none yet."""
        chosen = {id(i) for i in items if not i.excuse and i.decision.outcome is not Outcome.NATIVE}
        if not chosen:
            return self
        judged = (i._replace(excuse=excuse) if id(i) in chosen else i for i in self.judged)
        return replace(self, judged=tuple(judged))


def excuse_for(unit: Component) -> Excuse | None:
    """For a library that does not count as a whole, whatever code it holds."""
    by_part = {Role.ON_DEMAND: Excuse.ON_DEMAND, Role.TEST: Excuse.TEST}
    return None if unit.is_main else by_part.get(unit.role)


def count(items: Sequence[Judged]) -> int:
    return sum(item.group.count for item in items)
