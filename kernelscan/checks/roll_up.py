"""From the verdicts of an installation's packages to one verdict, and to the packages at fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.cpu_builds import as_cpu_build, find_cpu_builds
from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels import known_libraries, stall
from kernelscan.checks.kernels.findings import on_demand_library
from kernelscan.checks.kernels.known_libraries import Feature
from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.kernels.roles import Role
from kernelscan.checks.loader.faults import Fault
from kernelscan.checks.uncovered import find_uncovered
from kernelscan.checks.verdict import (
    Contribution,
    Finding,
    InstallationVerdict,
    ModuleCounts,
    Outcome,
    Rule,
    Verdict,
    joint_releases,
    joint_remedy,
)
from kernelscan.devices.naming import AnyDevice
from kernelscan.model.installation import InstalledSet
from kernelscan.model.vendors import Vendor


class RollUp:
    """Adds up verdicts on the GPUs of one vendor. A package is given by its position."""

    def __init__(self, installation: InstalledSet, vendor: Vendor, strict: bool) -> None:
        self._name = installation.name
        self._vendor = vendor
        self._strict = strict
        self.graph = DependencyGraph(installation, vendor)
        self.uncovered = find_uncovered(installation.packages, vendor, self.graph)
        self._cpu_builds = find_cpu_builds(installation.packages)

    def verdict(
        self, device: AnyDevice, verdicts: Sequence[Verdict], faults: Sequence[Fault]
    ) -> InstallationVerdict:
        """The installation's verdict, given those of its packages and their loading faults."""
        # The first fault of a package is its gravest, and says what to change.
        blamed = {fault.package: fault for fault in reversed(faults) if fault.finding.outcome}
        contributions = self._contributions(verdicts)
        for index, fault in blamed.items():
            owner = index if fault.to_change is None else fault.to_change
            contributions[index] = contributions[index]._replace(owner=owner)
        counted = {i: each.verdict for i, each in enumerate(contributions) if each.effect}
        outcome = _overall_outcome(contributions)
        culprits = self._culprits(contributions, outcome)
        # First the packages to change, then those that they brought.
        at_fault = list(dict.fromkeys([*(contributions[i].owner for i in culprits), *culprits]))
        names = [verdicts[index].package for index in at_fault]
        if culprits and culprits[0] in blamed and (variable := blamed[culprits[0]].variable):
            names.insert(0, variable)
        cost = stall.total(counted.values())
        shared = (
            *self._uncounted_findings(contributions, device),
            *backend_of(self._vendor).shared_findings(list(counted.values()), device),
        )
        in_order = [counted[i] for i in dict.fromkeys([*at_fault, *counted]) if i in counted]
        remedy = joint_remedy(counted.values()) if outcome.runs else None
        verdict = InstallationVerdict(
            package=self._name,
            gpu=device.gpu,
            driver=device.driver_name,
            outcome=outcome,
            summary=self._summary(outcome, at_fault, cost),
            modules=ModuleCounts(*map(sum, zip(*(v.modules for v in verdicts), strict=True))),
            findings=(*(finding for each in in_order for finding in each.findings), *shared),
            stall_seconds=cost.seconds,
            typical_stall_seconds=cost.typical_seconds,
            largest_module_seconds=cost.largest_module_seconds,
            cache_bytes=cost.cache_bytes,
            cache_remedy=remedy._replace(cache_bytes=cost.cache_bytes) if remedy else None,
            minimum_driver=_minimum_driver(contributions),
            local=device.local,
            nodes=device.nodes,
            at_fault=tuple(names),
            contributions=tuple(contributions),
            culprits=tuple(culprits),
            shared_findings=shared,
            uncovered=self.uncovered.packages,
            rocm=joint_releases(verdict.rocm for verdict in counted.values()),
        )
        if verdict.blames_driver:
            return replace(verdict, summary=_about_the_driver(verdict))
        return verdict

    def _contributions(self, verdicts: Sequence[Verdict]) -> list[Contribution]:
        """What each package makes of the whole.

        A dependency that cannot run breaks only a part, unless all builds on it or nothing runs.
        """
        in_use = [i for i, verdict in enumerate(verdicts) if self._is_in_use(i, verdict)]
        something_runs = any(verdicts[index].outcome < Outcome.FAILS for index in in_use)
        contributions = []
        for index, verdict in enumerate(verdicts):
            if index in self.uncovered.blocking and verdict.outcome is Outcome.NO_CUDA_CODE:
                contributions.append(Contribution(verdict, Outcome.NO_CUDA_CODE, index))
            elif index in self._cpu_builds and not in_use:
                explained = as_cpu_build(verdict, self.graph.packages[index])
                contributions.append(Contribution(explained, Outcome.NO_CUDA_CODE, index))
            elif index in in_use or self._counts_when_strict(index, verdict):
                effect = verdict.outcome
                if something_runs and not self._is_vital(index):
                    effect = min(effect, Outcome.PARTIAL)
                contributions.append(Contribution(verdict, effect, self._package_to_change(index)))
            else:
                contributions.append(Contribution(verdict, None, index))
        return contributions

    def _is_in_use(self, index: int, verdict: Verdict) -> bool:
        """Whether a package has code that the installation, or its workload, is taken to use."""
        if verdict.outcome is Outcome.NO_CUDA_CODE:
            return False
        package, is_left_over = self.graph.packages[index], index in self.graph.left_over
        if package.workload is None:
            return not is_left_over and not self._on_demand_features(index)
        if not package.is_unused:
            return True
        # What is left of an unused package's verdict is that of its compilers.
        return verdict.outcome is not Outcome.NATIVE and not is_left_over

    def _counts_when_strict(self, index: int, verdict: Verdict) -> bool:
        is_traced = self.graph.packages[index].workload is not None
        return self._strict and not is_traced and verdict.outcome is not Outcome.NO_CUDA_CODE

    def _is_vital(self, index: int) -> bool:
        """Whether the installation fails if this package does."""
        is_traced = self.graph.packages[index].workload is not None
        return is_traced or self.graph.is_top_level(index) or index in self.graph.frameworks

    def _package_to_change(self, index: int) -> int:
        owner = self.graph.owner(index)
        # A package that the workload does not use is not blamed for what it pins.
        if self.graph.packages[owner].is_unused and self.graph.packages[owner].has_code:
            return index
        return owner

    def _on_demand_features(self, index: int) -> list[Feature]:
        """What a dependency is for, if it is nothing but libraries that are used on demand."""
        main = [component for component in self.graph.components[index] if component.is_main]
        if self.graph.is_top_level(index) or any(each.role is not Role.ON_DEMAND for each in main):
            return []
        package = self.graph.packages[index]
        features = (known_libraries.on_demand_feature(each.builds[0], package) for each in main)
        return list(dict.fromkeys(feature for feature in features if feature))

    def _culprits(self, contributions: Sequence[Contribution], outcome: Outcome) -> list[int]:
        """The packages that cause the outcome, the most urgent first."""
        causing = [
            index
            for index, each in enumerate(contributions)
            if each.effect not in (None, Outcome.NATIVE) and each.effect.runs == outcome.runs
        ]
        return sorted(causing, key=lambda i: self._urgency(i, contributions[i]), reverse=True)

    def _urgency(self, index: int, contribution: Contribution) -> tuple[int, bool, float, bool]:
        """A key that puts first the worst, then what others are built on, then the most felt."""
        badness, stall_seconds = contribution.severity
        is_top_level = self.graph.is_top_level(index)
        if index in self.uncovered.bases:
            return badness, badness > 0, len(self.graph.requirers[index]), is_top_level
        return badness, badness > 0 and index in self.graph.frameworks, stall_seconds, is_top_level

    def _uncounted_findings(
        self, contributions: Sequence[Contribution], device: AnyDevice
    ) -> Iterator[Finding]:
        """Notes on the packages that stall or fail, and do not count."""
        left_over = []
        error = backend_of(self._vendor).no_image_error
        for index, (verdict, effect, _) in enumerate(contributions):
            if effect or verdict.outcome in (Outcome.NATIVE, Outcome.NO_CUDA_CODE):
                continue
            if index in self.graph.left_over:
                left_over.append(verdict.package)
                continue
            library = next((f.library for f in verdict.findings if f.outcome), None)
            for feature in self._on_demand_features(index):
                yield on_demand_library(feature, library, verdict.outcome, device.gpu, error)
        if left_over:
            yield Finding(
                rule=Rule.LEFT_OVER,
                severity="note",
                message=f"not counted on {device.gpu}, because nothing requires or links to them "
                f"and their successors are installed: {wording.listed(left_over, 3)}.",
                installer_advice="uninstall them, unless a program of yours loads them.",
                inferred=True,
            )

    def _summary(self, outcome: Outcome, at_fault: Sequence[int], cost: stall.Stall) -> str:
        if not at_fault:
            return self._vendor.pass_means if outcome.runs else ""
        names = self.graph.packages[at_fault[0]].title
        if len(at_fault) > 1:
            names += f" and {len(at_fault) - 1} more"
        if outcome.runs and cost.seconds[1]:
            return f"{stall.in_words(cost)}, in {names}"
        return names


def _about_the_driver(verdict: InstallationVerdict) -> str:
    """The summary of a failure that another driver ends."""
    if verdict.main_culprit is None or not (verdict.cause and verdict.cause.library):
        return "the driver does not support this GPU"
    own, _, owner = verdict.contributions[verdict.main_culprit]
    package = verdict.contributions[owner].verdict.package
    if own.minimum_driver:
        return f"the driver is too old: {package} needs {own.minimum_driver} or newer"
    return f"the driver is too old for {package}"


def _overall_outcome(contributions: Sequence[Contribution]) -> Outcome:
    worst = max((each.effect for each in contributions if each.effect), default=None)
    if worst is None:
        return Outcome.NO_CUDA_CODE
    if worst is not Outcome.JIT:
        return worst
    seconds = {
        kind: stall.total(each.verdict for each in contributions if each.effect is kind).seconds
        for kind in (Outcome.RECOMPILE, Outcome.JIT)
    }
    return stall.longer_kind(seconds)


def _minimum_driver(contributions: Sequence[Contribution]) -> str | None:
    """The oldest driver that suits every package that counts. None if no driver saves one."""
    branches = []
    for verdict, effect, _ in contributions:
        if effect and verdict.minimum_driver:
            branches.append(verdict.minimum_driver)
        elif effect is Outcome.FAILS:
            return None
    return max(branches, default=None)
