"""The one place where findings meet the policy and its ignores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.verdict import Finding, Outcome, Rule, Severity, Verdict
from kernelscan.policy.settings import Ignore, Settings


class Ruling(NamedTuple):
    """A finding, and what the gate made of it."""

    finding: Finding
    verdict: Verdict | None
    fails: bool
    ignored_by: Ignore | None

    @property
    def level(self) -> Severity:
        if self.fails:
            return "error"
        return "note" if self.ignored_by or self.finding.severity == "note" else "warning"


def rule_on(
    findings: Iterable[Finding], settings: Settings, verdict: Verdict | None = None
) -> list[Ruling]:
    """A finding with an outcome is held against `fail_on`; any other fails if it is an error."""
    rulings = []
    for finding in findings:
        ignore = next((ignore for ignore in settings.ignore if ignore.covers(finding)), None)
        fails = (
            settings.rejects(finding.outcome) if finding.outcome else finding.severity == "error"
        )
        rulings.append(Ruling(finding, verdict, fails and not ignore, ignore))
    return rulings


def stall_limit(rulings: Iterable[Ruling], settings: Settings, verdict: Verdict) -> list[Ruling]:
    """Hold the stalls that were not ignored against `max_stall`."""
    stalls = [ruling.finding for ruling in rulings if not ruling.ignored_by]
    longest = sum(finding.stall_seconds[1] for finding in stalls)
    is_unknown = any(f.outcome is Outcome.JIT and not f.stall_seconds[1] for f in stalls)
    if settings.max_stall is None or not (is_unknown or longest > settings.max_stall):
        return []
    backend = backend_of(verdict.gpu.vendor)
    length = "has no estimate" if is_unknown else f"can reach {longest:.4g} s"
    finding = Finding(
        rule=Rule.STALL_TOO_LONG,
        severity="error",
        message=f"the stall on {verdict.gpu} {length}; the limit is {settings.max_stall:g} s.",
        installer_advice=backend.other_build(verdict.gpu),
        maintainer_advice=backend.add_targets([verdict.gpu.target]),
    )
    return rule_on([finding], settings, verdict)


def unused_ignores(ignores: Iterable[Ignore], rulings: Iterable[Ruling]) -> Iterator[Finding]:
    findings = [ruling.finding for ruling in rulings]
    for ignore in dict.fromkeys(ignores):
        if not any(map(ignore.covers, findings)):
            where = f" in {ignore.library}" if ignore.library else ""
            yield Finding(
                rule=Rule.UNUSED_SETTING,
                severity="warning",
                message=f"the ignore of {ignore.rule}{where} matches nothing.",
                maintainer_advice="correct or remove it.",
            )
