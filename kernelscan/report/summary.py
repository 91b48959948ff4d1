"""The lines that sum up a whole result: its conclusion and its needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelscan import wording
from kernelscan.checks.verdict import InstallationVerdict, Outcome, Rule, Verdict
from kernelscan.devices.naming import short_name
from kernelscan.model.needs import products
from kernelscan.policy.result import Diagnostic, InstallationResult, PackageResult, Result
from kernelscan.report.document import Block, Conclusion, Paragraph
from kernelscan.report.failures import Failure, failures

_LINE_WIDTH = 79
_MOST_CAUSES = 4
_PREDICATES = {
    Outcome.RECOMPILE: "runs after a stall",
    Outcome.JIT: "runs after a stall",
    Outcome.PARTIAL: "runs only in part",
    Outcome.FAILS: "fails",
}
# The brief of such a finding says what a pass depends on.
_CONDITIONS = Rule.LOADS_ONLY_IF, Rule.FORWARD_COMPATIBILITY


def only_verdict(result: Result) -> Verdict | None:
    """The verdict of a run that asked one question: one subject, on one GPU."""
    is_one_subject = result.installation or len(result.packages) == 1
    if is_one_subject and len(result.verdicts) == 1 and not result.search:
        return result.verdicts[0]
    return None


def conclusion(result: Result) -> Conclusion | None:
    """The last line of a report. None if the run only described its inputs."""
    if result.errors:
        count = wording.counted(len(result.errors), "input")
        return Conclusion(f"Incomplete: {count} could not be read.", passed=False)
    if result.search or (result.size and result.exit_code == 0):
        return None
    if causes := failures(result):
        return _failed(causes, is_one_question=only_verdict(result) is not None)
    if any(package.is_gated for package in result.packages):
        return Conclusion(_passed(_qualified_pass(result), only_verdict(result)), passed=True)
    return None


def _failed(causes: Sequence[Failure], is_one_question: bool) -> Conclusion:
    """The gravest cause in one line, and every cause with its fix if that line cannot hold all."""
    first = causes[0]
    if len(causes) == 1:
        lines = [first.fault(), first.fault(most_names=1)]
        # The answer to one question ends with this very fix, and with its commands.
        if first.fix and not (first.stops_loading and is_one_question):
            lines.insert(0, f"{first.fault()}; {first.fix}")
    else:
        rest = len(causes) - 1
        lines = [
            ", and ".join(cause.fault() for cause in causes),
            f"{first.fault()}, and {wording.counted(rest, 'more fault')}",
            f"{first.fault(most_names=1)} (and {rest} more)",
        ]
    text = _first_that_fits(*(f"Failed: {line}." for line in lines))
    has_said_all = len(causes) == 1 and first.fix in text
    if is_one_question or has_said_all:
        return Conclusion(text, passed=False)
    details = ["; ".join(filter(None, [cause.fault(), cause.fix])) for cause in causes]
    if len(details) > _MOST_CAUSES:
        details[_MOST_CAUSES:] = [f"and {len(details) - _MOST_CAUSES} more"]
    return Conclusion(text, passed=False, causes=details)


def _qualified_pass(result: Result) -> str:
    """The word "Passed", with what the pass leaves out and what it depends on."""
    passed = "Passed"
    if caveats := _caveats(result):
        passed += f", with {' and '.join(caveats)}"
    for diagnostic in result.diagnostics:
        finding = diagnostic.finding
        is_condition = finding.rule in _CONDITIONS and finding.brief and not finding.outcome
        if is_condition and not diagnostic.ignored_by:
            return f"{passed}, if {finding.brief}"
    return passed


def _passed(passed: str, verdict: Verdict | None) -> str:
    if verdict is None:
        return f"{passed}."
    if reason := _why_not_covered(verdict):
        return _first_that_fits(f"Not checked: {reason}.", f"Not checked: {verdict.label}.")
    answer, gpu = _outcome_in_words(verdict), verdict.gpu
    endings = []
    if verdict.outcome.runs and verdict.stall_seconds[1]:
        typical = wording.duration_range(verdict.typical_stall_seconds)
        endings.append(f"{answer}, typically {typical}")
    if verdict.outcome is Outcome.NATIVE and gpu.vendor.pass_means:
        claim = f"{gpu.vendor.pass_means} ({gpu.name})"
        if verdict.rocm:
            claim += f", with ROCm {verdict.rocm}"
        endings += [f"{verdict.package} {claim}", claim, gpu.vendor.pass_means]
    else:
        endings += [answer, f"{verdict.label} on {gpu.name}", verdict.label]
    return _first_that_fits(*(f"{passed}: {ending}." for ending in endings))


def _caveats(result: Result) -> list[str]:
    """What a pass does not cover, such as "2 files not read"."""
    uncovered: set[int] = set()
    if result.installation:
        uncovered.update(*(verdict.uncovered for verdict in result.installation.verdicts))
    parts = 0
    for package in result.packages:
        libraries = {each.finding.library for each in package.diagnostics if _is_not_judged(each)}
        parts += len(libraries - {None, ""})
    ignored = [each for each in result.diagnostics if each.ignored_by]
    unread = [
        diagnostic
        for diagnostic in result.diagnostics
        if diagnostic.finding.rule is Rule.UNREAD_FILE and not diagnostic.ignored_by
    ]
    skipped = [diagnostic for diagnostic in result.shared if _is_not_judged(diagnostic)]
    counts = [
        (len(uncovered), "package", "not covered"),
        (parts, "part", "not judged"),
        (len(unread), "file", "not read"),
        (len(ignored), "finding", "ignored"),
        (len(skipped), "package", "not judged"),
    ]
    return [f"{wording.counted(count, noun)} {what}" for count, noun, what in counts if count]


def _is_not_judged(diagnostic: Diagnostic) -> bool:
    return diagnostic.finding.rule is Rule.NOT_JUDGED and diagnostic.level != "note"


def _outcome_in_words(verdict: Verdict) -> str:
    gpu = short_name(verdict.gpu)
    if verdict.outcome is Outcome.NO_CUDA_CODE:
        platform = verdict.gpu.vendor.platform
        return _why_not_covered(verdict) or f"no {platform} code to judge on {gpu}"
    if verdict.outcome is Outcome.NATIVE:
        return f"native on {gpu}"
    subject = verdict.package
    if isinstance(verdict, InstallationVerdict) and verdict.at_fault:
        subject = verdict.at_fault[0]
    return f"{subject} {_PREDICATES[verdict.outcome]} on {gpu}"


def _why_not_covered(verdict: Verdict) -> str | None:
    """The reason why the GPU code that a package does have says nothing about this GPU."""
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        return None
    verdict = of_first_culprit(verdict)
    brief = next((finding.brief for finding in verdict.findings if finding.outcome), "")
    return f"{verdict.package} {brief}" if brief else None


def of_first_culprit(verdict: Verdict) -> Verdict:
    """The verdict of an installation's first culprit. Any other verdict stays as it is."""
    if isinstance(verdict, InstallationVerdict) and verdict.culprits:
        return verdict.contributions[verdict.culprits[0]].verdict
    return verdict


def _first_that_fits(*lines: str) -> str:
    """The first of these that fits on one line, or else the last."""
    return next((line for line in lines if len(line) <= _LINE_WIDTH), lines[-1])


def wheel_needs(wheel: PackageResult) -> Iterator[Block]:
    """One sentence on what a wheel needs from outside, and the torch that it was built for."""
    needed, clauses = products(wheel.needs), []
    if wheel.torch and wheel.torch.version:
        clauses.append(f"was built for torch {wheel.torch.version}")
    elif wheel.torch:
        needed.append("PyTorch")
    if needed:
        clauses.append(f"needs {wording.joined(needed)}")
    if clauses:
        yield Paragraph([f"It {', and '.join(clauses)}."], attached=True)


def host_needs(installation: InstallationResult) -> Iterator[Block]:
    """One sentence on what an installation needs from its host."""
    if installation.needs:
        yield Paragraph([f"It needs {installation.needs_text} from the host."], attached=True)
