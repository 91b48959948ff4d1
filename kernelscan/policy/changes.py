"""The differences between two builds of a package."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from kernelscan.checks.verdict import Finding, Verdict
from kernelscan.model.inventory import Inventory
from kernelscan.model.targets import Target


class GpuChange(NamedTuple):
    old: Verdict
    new: Verdict
    worse: bool
    # With an unchanged outcome: the libraries that broke.
    only_in: frozenset[str | None] | None = None

    @property
    def causes(self) -> list[Finding]:
        found = [finding for finding in self.new.findings if finding.outcome is self.new.outcome]
        return [finding for finding in found if not self.only_in or finding.library in self.only_in]

    @property
    def blamed(self) -> set[str | None]:
        return {finding.library for finding in self.causes if not self.new.outcome.runs}


class LibraryChange(NamedTuple):
    old_path: str | None
    new_path: str | None
    gained: tuple[Target, ...]
    lost: tuple[Target, ...]

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""


class SizeChange(NamedTuple):
    target: str
    old: int
    new: int


@dataclass(frozen=True)
class Diff:
    old: Inventory
    gpus: tuple[GpuChange, ...] = ()
    libraries: tuple[LibraryChange, ...] = ()
    sizes: tuple[SizeChange, ...] = ()
    findings: tuple[Finding, ...] = ()
