"""The gate: where findings are held against `fail-on`, `max-stall` and the ignores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.verdict import Finding, Outcome, Rule, Verdict
from kernelscan.devices.naming import AnyGpu
from kernelscan.policy.result import Diagnostic, PackageResult
from kernelscan.policy.settings import Settings


def apply(
    findings: Iterable[Finding],
    settings: Settings,
    verdict: Verdict | None = None,
    package: int | None = None,
) -> list[Diagnostic]:
    """Decide which findings fail, and note the verdict and the package that they are about.

    A finding with an outcome is held against `fail_on`. Any other fails if it is an error.
    """
    diagnostics = []
    for finding in findings:
        ignore = next((ignore for ignore in settings.ignore if ignore.covers(finding)), None)
        if ignore:
            fails = False
        elif finding.outcome:
            fails = settings.rejects(finding.outcome)
        else:
            fails = finding.severity == "error"
        diagnostics.append(Diagnostic(finding, fails, ignore, verdict, package))
    return diagnostics


def stall_over_limit(
    diagnostics: Iterable[Diagnostic], gpu: AnyGpu, settings: Settings
) -> list[Finding]:
    """A finding if the stalls on a GPU that were not ignored can exceed `max_stall`."""
    if settings.max_stall is None:
        return []
    stalls = [diagnostic.finding for diagnostic in diagnostics if not diagnostic.ignored_by]
    longest = sum(finding.stall_seconds[1] for finding in stalls)
    if any(finding.outcome is Outcome.JIT and not finding.stall_seconds[1] for finding in stalls):
        length = "has no estimate"
    elif longest > settings.max_stall:
        length = f"can reach {longest:.4g} s"
    else:
        return []
    backend = backend_of(gpu.vendor)
    finding = Finding(
        rule=Rule.STALL_TOO_LONG,
        severity="error",
        message=f"the stall on {gpu} {length}; the limit is {settings.max_stall:g} s.",
        installer_advice=backend.other_build(gpu),
        maintainer_advice=backend.add_targets([gpu.target]),
    )
    return [finding]


def unused_ignores(
    packages: Sequence[PackageResult], shared: Sequence[Diagnostic], settings: Settings
) -> Iterator[Finding]:
    """A warning for each ignore that matches no finding of the whole run."""
    ignores = list(settings.ignore)
    findings = [diagnostic.finding for diagnostic in shared]
    for package in packages:
        ignores += package.settings.ignore
        findings += [diagnostic.finding for diagnostic in package.diagnostics]
    for ignore in dict.fromkeys(ignores):
        if not any(ignore.covers(finding) for finding in findings):
            where = f" in {ignore.library}" if ignore.library else ""
            yield Finding(
                rule=Rule.UNUSED_SETTING,
                severity="warning",
                message=f"the ignore of {ignore.rule}{where} matches nothing.",
                maintainer_advice="correct or remove it.",
            )
