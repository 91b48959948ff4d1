"""What a run found, ready to be rendered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kernelscan.checks.kernels.package import PackageCheck
from kernelscan.checks.verdict import InstallationVerdict, Verdict
from kernelscan.devices.fleet import Fleet
from kernelscan.errors import ReadError
from kernelscan.model.inventory import Inventory
from kernelscan.model.vendors import Vendor
from kernelscan.policy.rulings import Ruling
from kernelscan.policy.settings import Settings

if TYPE_CHECKING:
    from kernelscan.checks.kernels.installation import InstallationCheck
    from kernelscan.policy.changes import Diff


@dataclass(frozen=True)
class PackageReport:
    """A policy's result for one package."""

    package: Inventory
    judge: PackageCheck
    verdicts: tuple[Verdict, ...]
    rulings: tuple[Ruling, ...]
    settings: Settings
    # Those whose code the report describes.
    vendors: tuple[Vendor, ...]
    diff: Diff | None = None
    # Whether anything was asked of the package, as opposed to only describing it.
    gated: bool = False
    # Whether the reader may be the one who builds it.
    for_builders: bool = False

    def matrix(self, vendor: Vendor) -> list[Verdict]:
        """A verdict for every kind of GPU."""
        return self.judge.matrix(vendor, self.settings.parsed_driver)

    @property
    def passed(self) -> bool:
        return not any(ruling.fails for ruling in self.rulings)

    def shown(self, ruling: Ruling) -> Ruling:
        return ruling if self.for_builders else ruling._replace(finding=ruling.finding.for_users())

    def about(self, verdict: Verdict | None) -> list[Ruling]:
        return [ruling for ruling in self.rulings if ruling.verdict is verdict]


class Attempt(NamedTuple):
    """A release that `find` tried."""

    version: str
    report: PackageReport | None = None
    # The package's own, or those of the whole installation.
    verdicts: Sequence[Verdict] = ()
    # Why it has no verdicts.
    problem: str = ""
    passed: bool = False


@dataclass(frozen=True)
class Suggestion:
    """What to change. It is true if there is a command, and `message` always says the rest."""

    message: str
    requirements: tuple[str, ...] = ()
    command: str | None = None
    # Whether the result of the command was resolved and judged.
    checked: bool = False

    def __bool__(self) -> bool:
        return self.command is not None


class Search(NamedTuple):
    requirement: str
    attempts: tuple[Attempt, ...]
    # The pip command for the release that passed.
    command: str | None
    untried: int


@dataclass(frozen=True)
class Run:
    reports: tuple[PackageReport, ...] = ()
    errors: tuple[ReadError, ...] = ()
    # About several packages, or about the settings.
    rulings: tuple[Ruling, ...] = ()
    # The name of the installation, when the packages are judged as one.
    installation: str | None = None
    judge: InstallationCheck | None = None
    vendors: tuple[Vendor, ...] = ()
    overall: tuple[InstallationVerdict, ...] = ()
    # Costly, and not every format shows it.
    matrix: Callable[[Vendor], Sequence[InstallationVerdict]] = lambda _: ()
    search: Search | None = None
    suggestion: Suggestion | None = None
    is_image: bool = False
    # So that no report is written over one of them.
    files_read: tuple[str, ...] = ()

    @property
    def fleet(self) -> Fleet | None:
        return self.reports[0].settings.listed_fleet if self.reports else None

    @property
    def exit_code(self) -> int:
        if self.errors:
            return 2
        if self.search:
            return 0 if self.search.command else 1
        return int(any(ruling.fails for _, ruling in self.every_ruling))

    @property
    def shown_rulings(self) -> list[tuple[Inventory | None, Ruling]]:
        """As `every_ruling`, with only the advice that its reader can follow."""
        own = [(r.package, r.shown(ruling)) for r in self.reports for ruling in r.rulings]
        return [*own, *((None, ruling) for ruling in self.shown_shared_rulings)]

    @property
    def shown_shared_rulings(self) -> list[Ruling]:
        if not self.installation:
            return list(self.rulings)
        return [ruling._replace(finding=ruling.finding.for_users()) for ruling in self.rulings]

    @property
    def every_ruling(self) -> list[tuple[Inventory | None, Ruling]]:
        per_package = [(r.package, ruling) for r in self.reports for ruling in r.rulings]
        return [*per_package, *((None, ruling) for ruling in self.rulings)]
