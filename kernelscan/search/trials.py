"""Turn a candidate down as early as its files allow."""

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
from kernelscan.policy.rulings import rule_on
from kernelscan.policy.settings import Settings
from kernelscan.sources.reader import Found

if TYPE_CHECKING:
    from packaging.requirements import Requirement

    from kernelscan.sources.index.client import Client
    from kernelscan.sources.index.index import Release

# A build gives all of its ordinary source files the same targets.
_FIRST_MODULES = 16


class RejectedError(Exception):
    """A candidate cannot be the answer. The message says why."""


class Trials:
    """Learns from each failure where to look first in the next candidate."""

    def __init__(self, settings: Settings, devices: Sequence[AnyDevice]) -> None:
        self._settings = settings
        self._devices = devices
        self._dead_library: str | None = None
        # The canonical names of dependencies that were at fault.
        self.suspects: dict[str, None] = {}

    def learn(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            # The start of a library is read only for its fatbins.
            is_usable = verdict.gpu.vendor is NVIDIA and not self._settings.ignore
            if verdict.outcome is Outcome.FAILS and is_usable:
                gaps = (f.library for f in verdict.findings if f.outcome and f.modules)
                self._dead_library = next(gaps, self._dead_library)

    def learn_of_installation(
        self, verdicts: Iterable[InstallationVerdict], packages: Sequence[Inventory], root: str
    ) -> None:
        for verdict in verdicts:
            for index in verdict.culprits:
                share, name = verdict.contributions[index], canonical_name(packages[index].name)
                if name == root:
                    self.learn([share.verdict])
                elif canonical_name(packages[share.owner].name) == root:
                    self.suspects[name] = None

    def check_first_modules(self, client: Client, release: Release) -> None:
        """Read just the start of the library that failed before."""
        if not self._dead_library or not self._settings.rejects(Outcome.FAILS):
            return
        start = client.first_modules(release, self._dead_library, _FIRST_MODULES)
        general = [g for g in start.judged_groups if module_kinds.is_general(g)] if start else []
        if start is None or 2 * sum(group.count for group in general) < _FIRST_MODULES:
            return
        for device in of_nvidia(self._devices):
            decisions = [decide(group, start, device) for group in start.judged_groups]
            if not any(decision.outcome.runs for decision in decisions):
                needs = decisions[0].needs
                reason = f"needs {drivers.requirement(needs)}" if needs else "no kernel image"
                raise RejectedError(reason)

    def read(self, client: Client, pins: Sequence[Requirement], root: str) -> list[Inventory]:
        """Read all of the pins, unless a suspect or the root itself fails."""
        waiting = {canonical_name(pin.name): pin for pin in pins}
        packages = []
        for name in (*self.suspects, root):
            if name in waiting:
                found = _complete(client, [waiting.pop(name)])
                for package in found:
                    self._check_alone(package, is_dependency=name != root)
                packages += found
        return packages + _complete(client, list(waiting.values()))

    def _check_alone(self, package: Inventory, *, is_dependency: bool) -> None:
        main = [unit.role for unit in roles.components(package) if unit.is_main]
        if is_dependency and not self._settings.rejects(Outcome.PARTIAL):
            return
        if is_dependency and roles.Role.ON_DEMAND in main:
            return
        judge = PackageCheck(
            package, lambda _: PackageContext(is_dependency), strict=self._settings.strict
        )
        served = (d for d in self._devices if package.seen_by(d.gpu.vendor).has_code)
        for verdict in map(judge.verdict, suited(list(served), package.vendors)):
            if any(ruling.fails for ruling in rule_on(verdict.findings, self._settings)):
                if not is_dependency:
                    self.learn([verdict])
                subject = f"{package.title}: " if is_dependency else ""
                raise RejectedError(subject + (verdict.summary or verdict.outcome.value))


def _complete(client: Client, pins: Sequence[Requirement]) -> list[Inventory]:
    packages, errors = Found.of(client.read_all(pins))
    if errors:
        raise errors[0]
    return packages
