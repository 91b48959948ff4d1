"""What a run found, ready to be rendered."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kernelscan.devices.gpus import Gpu
from kernelscan.errors import ReadError
from kernelscan.gate.settings import Ignore, Settings
from kernelscan.inventory.model import Inventory
from kernelscan.predict.judge import Judge
from kernelscan.predict.verdict import Finding, Outcome, Severity, Verdict
from kernelscan.wording import plain

if TYPE_CHECKING:
    from kernelscan.gate.diff import Diff


class Ruling(NamedTuple):
    """A finding, and what the gate made of it."""

    finding: Finding
    verdict: Verdict | None = None
    fails: bool = False
    ignored_by: Ignore | None = None

    @property
    def level(self) -> Severity:
        if self.fails:
            return "error"
        return "note" if self.ignored_by or self.finding.severity == "note" else "warning"


@dataclass(frozen=True, repr=False)
class Report:
    """A policy's result for one package. It is true if the package passed."""

    package: Inventory
    verdicts: tuple[Verdict, ...]
    rulings: tuple[Ruling, ...]
    settings: Settings
    diff: Diff | None = None
    # Whether anything was asked of the package, as opposed to only describing it.
    gated: bool = False

    @cached_property
    def matrix(self) -> list[Verdict]:
        """A verdict for every compute capability."""
        return Judge(self.package, strict=self.settings.strict).matrix(self.settings.parsed_driver)

    @property
    def failures(self) -> list[Finding]:
        return [ruling.finding for ruling in self.rulings if ruling.fails]

    @property
    def passed(self) -> bool:
        return not self.failures

    def about(self, verdict: Verdict | None) -> list[Ruling]:
        return [ruling for ruling in self.rulings if ruling.verdict is verdict]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return plain(f"<{self.package.title}: {'passed' if self else 'failed'}>")

    def __str__(self) -> str:
        lines = [plain(f"{self.package.title} {'passed' if self else 'failed'}")]
        for verdict in (*self.verdicts, None):
            failures = [ruling.finding for ruling in self.about(verdict) if ruling.fails]
            if verdict is not None and failures:
                lines.append(plain(f"on {verdict.device}: {verdict.outcome}"))
            lines += map(str, failures)
        return "\n".join(lines)


class Overall(NamedTuple):
    """The outcome of a whole installation on one GPU."""

    gpu: Gpu
    driver: str | None
    outcome: Outcome
    at_fault: tuple[str, ...]
    stall_seconds: tuple[float, float]
    minimum_driver: str | None
    local: bool


class Attempt(NamedTuple):
    """A release that `find` tried."""

    version: str
    report: Report | None
    problem: str = ""


class Search(NamedTuple):
    requirement: str
    attempts: tuple[Attempt, ...]
    # The pip command for the release that passed.
    command: str | None
    untried: int


@dataclass(frozen=True)
class Run:
    reports: tuple[Report, ...] = ()
    errors: tuple[ReadError, ...] = ()
    # About several packages, or about the settings.
    rulings: tuple[Ruling, ...] = ()
    # The name of the installation, when the packages are judged as one.
    installation: str | None = None
    overall: tuple[Overall, ...] = ()
    search: Search | None = None

    @property
    def exit_code(self) -> int:
        if self.errors:
            return 2
        if self.search:
            return 0 if self.search.command else 1
        return 0 if all(self.reports) and not any(r.fails for r in self.rulings) else 1

    @property
    def every_ruling(self) -> list[tuple[Inventory | None, Ruling]]:
        per_package = [(r.package, ruling) for r in self.reports for ruling in r.rulings]
        return [*per_package, *((None, ruling) for ruling in self.rulings)]
