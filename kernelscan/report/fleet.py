"""What a report says of a fleet: how many of its nodes run, and which verdicts it explains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kernelscan import wording
from kernelscan.checks.verdict import InstallationVerdict, Outcome, Rule, Verdict
from kernelscan.devices.fleet import Fleet
from kernelscan.devices.host_lists import machines
from kernelscan.model.vendors import NVIDIA, VENDORS
from kernelscan.policy.result import Result
from kernelscan.report.document import Block, Detail, Fields, Heading
from kernelscan.report.summary import of_first_culprit

# From the best to the worst.
_NODE_STATES = ("run", "stall", "fail", "unknown")
_MOST_REASONS = 4
_MOST_SECTIONS = 2


def state_of(outcome: Outcome) -> str:
    """An outcome as one of "run", "stall" and "fail"."""
    if outcome is Outcome.NATIVE:
        return "run"
    return "stall" if outcome.runs else "fail"


def fleet_summary(result: Result) -> Iterator[Block]:
    """How many nodes of a fleet run, stall and fail, and why."""
    fleet = result.fleet
    if not fleet:
        return
    groups = _node_groups(fleet, result.verdicts)
    yield _fleet_heading(fleet, groups)
    rows = []
    for state in ("fail", "unknown", "stall"):
        of_state = [group for group in groups if group.state == state]
        of_state.sort(key=lambda group: -group.count)
        for group in of_state[:_MOST_REASONS]:
            examples = [wording.listed(group.gpus, 3), wording.listed(group.names, 3)]
            text = f"{group.reason} ({'; '.join(filter(None, examples))})"
            rows.append((f"{group.count} {state}", text))
        if rest := of_state[_MOST_REASONS:]:
            names = wording.listed((name for group in rest for name in group.names), 3)
            rows.append((f"{sum(each.count for each in rest)} {state}", f"other causes ({names})"))
    yield Fields(rows)


@dataclass
class _NodeGroup:
    """The nodes that are in one state for one reason."""

    state: str
    reason: str
    count: int = 0
    # As they were listed, so that one name can stand for several machines.
    names: list[str] = field(default_factory=list)
    gpus: dict[str, None] = field(default_factory=dict)


def _node_groups(fleet: Fleet, verdicts: Sequence[Verdict]) -> list[_NodeGroup]:
    """The nodes by state and reason. A node counts once, by its worst GPU and package."""
    entries = [("unknown", "its GPU is not known", "", fleet.unknown)]
    for each in verdicts:
        state = state_of(each.effective_outcome)
        entries.append((state, _reason(each), each.gpu.name, list(each.nodes)))
    entries.sort(key=lambda entry: -_NODE_STATES.index(entry[0]))
    groups: dict[tuple[str, str], _NodeGroup] = {}
    counted: set[str] = set()
    for state, reason, gpu, names in entries:
        if new := machines(names) - counted:
            group = groups.setdefault((state, reason), _NodeGroup(state, reason))
            group.count += len(new)
            group.names += [name for name in names if name not in counted]
            if gpu:
                group.gpus[gpu] = None
            counted.update(new, names)
    return list(groups.values())


def _fleet_heading(fleet: Fleet, groups: Sequence[_NodeGroup]) -> Heading:
    parts = []
    for state in _NODE_STATES:
        count = sum(group.count for group in groups if group.state == state)
        if count or state != "unknown":
            parts.append(f"{count} {state}")
    total = wording.counted(sum(group.count for group in groups), "node")
    present = {pool.vendor for pool in fleet.pools}
    makers = " or ".join(vendor.name for vendor in VENDORS if vendor in present) or NVIDIA.name
    without = f"{len(machines(fleet.others))} without one" if fleet.others else ""
    return Heading(f"{total} with an {makers} GPU: {', '.join(parts)}", without)


def _reason(verdict: Verdict) -> str:
    """Why a verdict's nodes are in their state."""
    if verdict.obstacle:
        return verdict.obstacle
    if verdict.outcome is Outcome.NO_CUDA_CODE:
        return f"{verdict.package} has no {verdict.gpu.vendor.platform} code to judge"
    if not verdict.outcome.runs and not verdict.blames_driver:
        verdict = of_first_culprit(verdict)
    if isinstance(verdict, InstallationVerdict):
        return verdict.summary
    return f"{verdict.package}: {verdict.summary}"


def is_large(verdicts: Sequence[Verdict], detail: Detail) -> bool:
    """Whether these verdicts are of a fleet, and too many for one screen."""
    is_fleet = any(verdict.nodes for verdict in verdicts)
    return is_fleet and len(verdicts) > _MOST_SECTIONS + 1 and not detail.verbose


def worst_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    def concern(verdict: Verdict) -> tuple[int, bool, int]:
        has_warning = any(finding.severity != "note" for finding in verdict.findings)
        return verdict.effective_outcome.badness, has_warning, len(verdict.nodes)

    return sorted(verdicts, key=concern, reverse=True)


def explained(verdicts: Sequence[Verdict], detail: Detail) -> Sequence[Verdict]:
    """The verdicts that get a section: of a large fleet, one for each of its worst causes."""
    if not is_large(verdicts, detail):
        return verdicts
    by_cause: dict[frozenset[Rule], Verdict] = {}
    for verdict in worst_first(verdicts):
        rules = frozenset(each.rule for each in verdict.findings if each.severity != "note")
        if rules:
            by_cause.setdefault(rules, verdict)
    return list(by_cause.values())[:_MOST_SECTIONS]
