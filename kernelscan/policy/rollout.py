"""Compare two installations: does a GPU, or a node of the fleet, fare worse with the new one?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.kernels.installation import InstallationCheck
from kernelscan.checks.verdict import Finding, InstallationVerdict, Rule, effective_outcome
from kernelscan.devices.fleet import machines
from kernelscan.model.installation import InstalledSet
from kernelscan.model.vendors import NVIDIA
from kernelscan.policy.report import Run
from kernelscan.policy.rulings import rule_on
from kernelscan.policy.settings import Settings


def with_baseline(run: Run, old: InstalledSet, settings: Settings, *, alone: bool) -> Run:
    """`alone` lets nothing but a regression fail, as a diff does."""
    judge = InstallationCheck(old, strict=settings.strict)
    assert run.judge
    if settings.devices:
        devices = settings.devices_for(run.judge.vendors)
        pairs = list(zip(map(judge.verdict, devices), run.overall, strict=True))
    else:
        vendors = judge.vendors or (NVIDIA,)
        before = {v.gpu: v for each in vendors for v in judge.matrix(each, settings.parsed_driver)}
        now = (verdict for vendor in vendors for verdict in run.matrix(vendor))
        pairs = [(before[new.gpu], new) for new in now if new.gpu in before]
    if alone:
        reports = tuple(
            replace(
                report, gated=True, rulings=tuple(r._replace(fails=False) for r in report.rulings)
            )
            for report in run.reports
        )
        kept = (
            r._replace(fails=r.fails and r.finding.rule is Rule.UNKNOWN_NODE) for r in run.rulings
        )
        run = replace(run, reports=reports, rulings=tuple(kept))
    regressions = rule_on(_regressions(pairs, old.name), settings)
    return replace(run, rulings=(*regressions, *run.rulings), errors=(*old.errors, *run.errors))


def _regressions(
    pairs: Sequence[tuple[InstallationVerdict, InstallationVerdict]], baseline: str
) -> Iterator[Finding]:
    for old, new in pairs:
        if effective_outcome(new).badness > effective_outcome(old).badness:
            count = wording.counted(machines(new.nodes), "node")
            nodes = f"{count} ({wording.listed(new.nodes, 3)}) with "
            now = (
                "refused by its requirement"
                if new.is_refused
                else new.obstacle or f"{new.label} ({new.summary})"
            )
            yield Finding(
                rule=Rule.REGRESSION,
                severity="error",
                message=f"{nodes * bool(new.nodes)}{new.gpu.by_example}: {old.label} in "
                f"{baseline}, now {now}.",
            )
