"""How many nodes of a fleet run, stall and fail, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from kernelscan import wording
from kernelscan.checks.verdict import InstallationVerdict, Outcome, Verdict, effective_outcome
from kernelscan.devices.fleet import machines
from kernelscan.model.vendors import NVIDIA, VENDORS
from kernelscan.policy.report import Run
from kernelscan.report.document import Block, Fields, Heading

_STATES = ("run", "stall", "fail", "unknown")
_MOST_REASONS = 4


def state_of(outcome: Outcome) -> str:
    return "run" if outcome is Outcome.NATIVE else "stall" if outcome.runs else "fail"


def fleet_summary(run: Run) -> Iterator[Block]:
    """A node counts once, by the worst of its GPUs and of the packages."""
    verdicts = run.overall or [verdict for report in run.reports for verdict in report.verdicts]
    if not run.fleet or not (run.reports or run.overall):
        return
    rows = [(n, state_of(effective_outcome(v)), _reason(v)) for v in verdicts for n in v.nodes]
    rows += [(node.name, "unknown", "its GPU is not known") for node in run.fleet.unknown]
    rows.sort(key=lambda row: _STATES.index(row[1]))
    groups: dict[str, dict[str, list[str]]] = {state: defaultdict(list) for state in _STATES}
    for name, (state, reason) in {name: (state, why) for name, state, why in rows}.items():
        groups[state][reason].append(name)
    counts = {s: machines(n for names in groups[s].values() for n in names) for s in _STATES}
    parts = ", ".join(f"{n} {state}" for state, n in counts.items() if n or state != "unknown")
    others = f"{machines(run.fleet.others)} without one" if run.fleet.others else ""
    total = wording.counted(sum(counts.values()), "node")
    present = {node.vendor for node in run.fleet.nodes}
    makers = " or ".join(vendor.name for vendor in VENDORS if vendor in present) or NVIDIA.name
    yield Heading(f"{total} with an {makers} GPU: {parts}", others)

    def where(names: list[str]) -> str:
        chosen = set(names)
        gpus = dict.fromkeys(v.gpu.name for v in verdicts if not chosen.isdisjoint(v.nodes))
        return "; ".join(filter(None, (wording.listed(gpus, 3), wording.listed(names, 3))))

    lines = []
    for state in ("fail", "unknown", "stall"):
        reasons = sorted(groups[state].items(), key=lambda item: -machines(item[1]))
        for reason, names in reasons[:_MOST_REASONS]:
            lines.append((f"{machines(names)} {state}", f"{reason} ({where(names)})"))
        if rest := [name for _, names in reasons[_MOST_REASONS:] for name in names]:
            lines.append((f"{machines(rest)} {state}", f"other causes ({where(rest)})"))
    yield Fields(lines)


def _reason(verdict: Verdict) -> str:
    if verdict.is_refused:
        return "the image's requirement refuses the driver"
    if verdict.obstacle:
        return verdict.obstacle
    if verdict.outcome is Outcome.NO_CUDA_CODE:
        return f"{verdict.package} has no {verdict.gpu.vendor.platform} code to judge"
    cause = verdict
    if isinstance(verdict, InstallationVerdict) and verdict.culprits and not verdict.outcome.runs:
        cause = verdict.contributions[verdict.culprits[0]].verdict
    subject = "" if isinstance(cause, InstallationVerdict) else f"{cause.package}: "
    return subject + cause.summary
