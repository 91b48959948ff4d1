"""The screening of candidate releases, which rejects each after as small a download as it can."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from kernelscan.checks.kernels import roles
from kernelscan.checks.kernels.context import PackageContext
from kernelscan.checks.kernels.cuda import module_kinds
from kernelscan.checks.kernels.cuda.loading import decide
from kernelscan.checks.kernels.package import PackageCheck
from kernelscan.checks.verdict import InstallationVerdict, Outcome, Verdict
from kernelscan.devices.naming import AnyDevice, of_nvidia, suited
from kernelscan.devices.nvidia import drivers
from kernelscan.model.inventory import Inventory, canonical_name
from kernelscan.model.vendors import NVIDIA
from kernelscan.policy import gate
from kernelscan.policy.settings import Settings
from kernelscan.sources.reader import Found

if TYPE_CHECKING:
    from packaging.requirements import Requirement

    from kernelscan.sources.index.artifact import Artifact
    from kernelscan.sources.index.client import Client
    from kernelscan.sources.index.index import Release

# A build gives all of its ordinary source files the same targets.
_FIRST_MODULES = 16


class RejectedError(Exception):
    """The reason why a candidate cannot be the answer."""


class Screening:
    """A filter for one project's releases that looks first where earlier ones failed."""

    def __init__(self, settings: Settings, devices: Sequence[AnyDevice]) -> None:
        self._settings = settings
        self._devices = devices
        # The path of the project's library that failed last.
        self._failed_library: str | None = None
        # The canonical names of the dependencies that were at fault.
        self.failed_dependencies: list[str] = []

    def learn_from(
        self, verdicts: Iterable[InstallationVerdict], packages: Sequence[Inventory], project: str
    ) -> None:
        """Remember which library of the project, and which of its dependencies, were at fault."""
        for verdict in verdicts:
            for index in verdict.culprits:
                culprit = verdict.contributions[index]
                name = canonical_name(packages[index].name)
                owner = canonical_name(packages[culprit.owner].name)
                if name == project:
                    self._remember_failed_library(culprit.verdict)
                elif owner == project and name not in self.failed_dependencies:
                    self.failed_dependencies.append(name)

    def _remember_failed_library(self, verdict: Verdict) -> None:
        # Only fatbins are read from the start of a library, and an ignore may accept its fault.
        if verdict.gpu.vendor is not NVIDIA or self._settings.ignore:
            return
        if verdict.outcome is Outcome.FAILS:
            at_fault = (each.library for each in verdict.findings if each.outcome and each.modules)
            self._failed_library = next(at_fault, self._failed_library)

    def check_first_modules(self, client: Client, release: Release) -> None:
        """Raise RejectedError if the start of the library that failed before fails again."""
        if not self._failed_library or not self._settings.rejects(Outcome.FAILS):
            return
        start = client.first_modules(release, self._failed_library, _FIRST_MODULES)
        if start is None:
            return
        general = [group for group in start.judged_groups if module_kinds.is_general(group)]
        if sum(group.count for group in general) < _FIRST_MODULES / 2:
            return
        for device in of_nvidia(self._devices):
            decisions = [decide(group, start, device) for group in start.judged_groups]
            if not any(decision.outcome.runs for decision in decisions):
                needs = decisions[0].needs
                reason = f"needs {drivers.requirement(needs)}" if needs else "no kernel image"
                raise RejectedError(reason)

    def read(self, client: Client, pins: Sequence[Requirement], project: str) -> list[Inventory]:
        """The packages of all the pins.

        The dependencies that failed before and the project are read first, and raise
        RejectedError if they fail.
        """
        waiting = {canonical_name(pin.name): pin for pin in pins}
        packages = []
        for name in (*self.failed_dependencies, project):
            if name in waiting:
                for package in read_wheels(client, [waiting.pop(name)]):
                    self._check_alone(package, is_dependency=name != project)
                    packages.append(package)
        return packages + read_wheels(client, list(waiting.values()))

    def _check_alone(self, package: Inventory, *, is_dependency: bool) -> None:
        """Raise RejectedError if a package fails whatever is installed beside it."""
        if is_dependency and not self._can_fail_as_dependency(package):
            return
        kernels = PackageCheck(
            package, lambda _: PackageContext(is_dependency), strict=self._settings.strict
        )
        with_code = [each for each in self._devices if package.seen_by(each.gpu.vendor).has_code]
        for device in suited(with_code, package.vendors):
            verdict = kernels.verdict(device)
            if any(each.fails for each in gate.apply(verdict.findings, self._settings)):
                reason = verdict.summary or verdict.outcome.value
                if is_dependency:
                    raise RejectedError(f"{package.title}: {reason}")
                self._remember_failed_library(verdict)
                raise RejectedError(reason)

    def _can_fail_as_dependency(self, package: Inventory) -> bool:
        """Whether its fault must fail the gate: it counts as partial, and not if used on demand."""
        main_roles = [each.role for each in roles.components(package) if each.is_main]
        return self._settings.rejects(Outcome.PARTIAL) and roles.Role.ON_DEMAND not in main_roles


def read_wheels(client: Client, wheels: Sequence[Artifact | Requirement]) -> list[Inventory]:
    """The packages of these wheels or pins. Raises ReadError unless all could be read."""
    packages, errors = Found.of(client.read_all(wheels))
    if errors:
        raise errors[0]
    return packages
