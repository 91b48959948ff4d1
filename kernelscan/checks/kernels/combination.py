"""Add the verdicts of an installation's packages up to one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelscan import wording
from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels import on_demand, stall
from kernelscan.checks.kernels.findings import on_demand_library
from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.kernels.roles import Role
from kernelscan.checks.kernels.uncovered import Stranded
from kernelscan.checks.verdict import (
    Contribution,
    Finding,
    InstallationVerdict,
    ModuleCounts,
    Outcome,
    Rule,
    Verdict,
    joint_releases,
)
from kernelscan.devices.naming import AnyDevice


class Combination:
    """For the GPUs of one vendor."""

    def __init__(
        self, name: str, ownership: DependencyGraph, stranded: Stranded, strict: bool
    ) -> None:
        self._name = name
        self.ownership = ownership
        self._stranded = stranded
        self._strict = strict

    def of(self, device: AnyDevice, verdicts: Sequence[Verdict]) -> InstallationVerdict:
        shares = self._shares(verdicts)
        counted = {i: s.verdict for i, s in enumerate(shares) if s.effect is not None}
        outcome = _overall([share for share in shares if share.effect is not None])
        culprits = self._culprits(shares, outcome)
        # First those to change, then those that they brought.
        at_fault = list(dict.fromkeys([*(shares[index].owner for index in culprits), *culprits]))
        cost = stall.total(counted.values())
        shared = list(self._left_out(shares, device))
        shared += backend_of(device.gpu.vendor).shared_findings(list(counted.values()), device)
        needed = [v.minimum_driver for v in counted.values() if v.minimum_driver]
        hopeless = any(s.effect is Outcome.FAILS and not s.verdict.minimum_driver for s in shares)
        ordered = dict.fromkeys([*at_fault, *counted])
        return InstallationVerdict(
            package=self._name,
            gpu=device.gpu,
            driver=device.driver_name,
            outcome=outcome,
            summary=self._summary(outcome, at_fault, cost)
            or device.gpu.vendor.pass_means * outcome.runs,
            modules=ModuleCounts(*map(sum, zip(*(v.modules for v in verdicts), strict=True))),
            findings=(*(f for i in ordered if i in counted for f in counted[i].findings), *shared),
            stall_seconds=cost.seconds,
            typical_stall_seconds=cost.typical_seconds,
            largest_module_seconds=cost.largest_module_seconds,
            cache_bytes=cost.cache_bytes,
            minimum_driver=max(needed) if needed and not hopeless else None,
            local=device.local,
            nodes=device.nodes,
            at_fault=tuple(verdicts[index].package for index in at_fault),
            contributions=tuple(shares),
            culprits=tuple(culprits),
            shared_findings=tuple(shared),
            uncovered=self._stranded.packages,
            rocm=joint_releases(verdict.rocm for verdict in counted.values()),
        )

    def _shares(self, verdicts: Sequence[Verdict]) -> list[Contribution]:
        """A dependency that cannot run breaks a part, unless all builds on it or nothing runs."""
        ownership = self.ownership
        counted = [
            index
            for index, verdict in enumerate(verdicts)
            if verdict.outcome is not Outcome.NO_CUDA_CODE and self._counts(index, verdict)
        ]
        something_runs = any(verdicts[index].outcome is not Outcome.FAILS for index in counted)
        effects: dict[int, Outcome] = {}
        for index in counted:
            is_vital = ownership.is_top_level(index) or index in ownership.frameworks
            is_vital |= ownership.packages[index].workload is not None
            worst = Outcome.PARTIAL if something_runs and not is_vital else Outcome.FAILS
            effects[index] = min(verdicts[index].outcome, worst)
        effects |= dict.fromkeys(self._stranded.blocking, Outcome.NO_CUDA_CODE)
        return [
            Contribution(
                verdict, effects.get(index), self._owner(index) if index in effects else index
            )
            for index, verdict in enumerate(verdicts)
        ]

    def _owner(self, index: int) -> int:
        """A package that the workload does not use is not blamed for what it pins."""
        owner = index if index in self._stranded.blocking else self.ownership.owner(index)
        is_bystander = self.ownership.packages[owner].is_unused
        return index if is_bystander and self.ownership.packages[owner].has_code else owner

    def _counts(self, index: int, verdict: Verdict) -> bool:
        package = self.ownership.packages[index]
        if package.workload:
            # What is left of an unused package's verdict is that of its compilers.
            is_called = (
                verdict.outcome is not Outcome.NATIVE and index not in self.ownership.left_over
            )
            return is_called or not package.is_unused
        return self._strict or not (index in self.ownership.left_over or self._features(index))

    def _features(self, index: int) -> list[on_demand.Feature]:
        """What a dependency is for, if it is nothing but libraries that are used on demand."""
        ownership = self.ownership
        main = [unit for unit in ownership.units[index] if unit.is_main]
        if ownership.is_top_level(index) or any(unit.role is not Role.ON_DEMAND for unit in main):
            return []
        found = (on_demand.feature_of(unit.builds[0], ownership.packages[index]) for unit in main)
        return list(dict.fromkeys(filter(None, found)))

    def _culprits(self, shares: Sequence[Contribution], outcome: Outcome) -> list[int]:
        troubled = [
            index
            for index, share in enumerate(shares)
            if share.effect not in (None, Outcome.NATIVE)
            and share.verdict.outcome.runs == outcome.runs
        ]
        return sorted(troubled, key=lambda i: self._urgency(i, shares[i]), reverse=True)

    def _urgency(self, index: int, share: Contribution) -> tuple[int, bool, float, bool]:
        badness, seconds = share.severity
        is_base = bool(badness) and index in {*self.ownership.frameworks, *self._stranded.bases}
        users = len(self.ownership.requirers[index]) * (index in self._stranded.bases)
        return badness, is_base, users or seconds, self.ownership.is_top_level(index)

    def _left_out(self, shares: Sequence[Contribution], device: AnyDevice) -> Iterator[Finding]:
        left_over, error = [], backend_of(device.gpu.vendor).no_image_error
        for index, share in enumerate(shares):
            verdict = share.verdict
            if share.effect is not None or verdict.outcome in (
                Outcome.NATIVE,
                Outcome.NO_CUDA_CODE,
            ):
                continue
            if index in self.ownership.left_over:
                left_over.append(verdict.package)
                continue
            library = next((f.library for f in verdict.findings if f.outcome), None)
            for feature in self._features(index):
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
            return ""
        first = self.ownership.packages[at_fault[0]].title
        names = f"{first} and {len(at_fault) - 1} more" if at_fault[1:] else first
        return f"{stall.in_words(cost)}, in {names}" if outcome.runs and cost.seconds[1] else names


def _overall(shares: Sequence[Contribution]) -> Outcome:
    worst = max((s.effect for s in shares if s.effect), default=Outcome.NO_CUDA_CODE)
    if worst not in (Outcome.JIT, Outcome.RECOMPILE):
        return worst
    return max(
        (Outcome.JIT, Outcome.RECOMPILE),
        key=lambda kind: sum(sum(s.verdict.stall_seconds) for s in shares if s.effect is kind),
    )
