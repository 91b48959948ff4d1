"""The last line of a report, where a terminal leaves it in view."""

from __future__ import annotations

from kernelscan import wording
from kernelscan.checks.verdict import InstallationVerdict, Outcome, Rule, Verdict
from kernelscan.policy.report import Run

_LINE = 79
_PREDICATES = {
    Outcome.RECOMPILE: "needs a recompile",
    Outcome.JIT: "needs jit",
    Outcome.PARTIAL: "is partial",
    Outcome.FAILS: "fails",
}


def only_verdict(run: Run) -> Verdict | None:
    """The verdict of a run that asked one question: one subject, on one GPU."""
    verdicts = run.overall if run.installation else [v for r in run.reports for v in r.verdicts]
    is_single = len(verdicts) == 1 and (run.installation or len(run.reports) == 1)
    return verdicts[0] if is_single and not run.search else None


def conclusion(run: Run) -> str | None:
    """The last word on a run, unless it only described its inputs."""
    if run.errors:
        return f"Incomplete: {wording.counted(len(run.errors), 'input')} could not be read."
    rulings = [ruling for _, ruling in run.every_ruling]
    failed = ", ".join(dict.fromkeys(ruling.finding.rule for ruling in rulings if ruling.fails))
    if run.search or not (failed or any(report.gated for report in run.reports)):
        return None
    verdict = only_verdict(run)
    answer = _answer(verdict) if verdict is not None else None
    if failed:
        options = [f"Failed: {answer} ({failed}).", f"Failed: {answer}."] if answer else []
        # The outcome may be fine, and something else have failed.
        is_the_cause = verdict is not None and verdict.outcome is not Outcome.NATIVE
        return _first_that_fits(options if is_the_cause else [], f"Failed: {failed}.")
    skipped = sum(r.finding.rule is Rule.NOT_JUDGED and r.level != "note" for r in run.rulings)
    ignored = sum(bool(ruling.ignored_by) for ruling in rulings)
    unread = sum(r.finding.rule is Rule.UNREAD_FILE and not r.ignored_by for r in rulings)
    partly = {
        (id(package), r.finding.library)
        for package, r in run.every_ruling
        if package and r.finding.rule is Rule.NOT_JUDGED and r.level != "note" and r.finding.library
    }
    stranded = {index for overall in run.overall for index in overall.uncovered}
    caveats = {
        f"{wording.counted(len(stranded), 'package')} not covered": stranded,
        f"{wording.counted(len(partly), 'part')} not judged": partly,
        f"{wording.counted(unread, 'file')} not read": unread,
        f"{wording.counted(ignored, 'finding')} ignored": ignored,
        f"{wording.counted(skipped, 'package')} not judged": skipped,
    }
    caveat = " and ".join(text for text, holds in caveats.items() if holds)
    passed = f"Passed, with {caveat}" if caveat else "Passed"
    if verdict is None:
        return f"{passed}."
    if reason := _stranded(verdict):
        return _first_that_fits([f"Not checked: {reason}."], f"Not checked: {verdict.label}.")
    options = [f"{passed}: {answer}.", f"{passed}: {verdict.label} on {verdict.gpu.name}."]
    claim = verdict.gpu.vendor.pass_means * (verdict.outcome is Outcome.NATIVE)
    if claim:
        place = (
            f"({verdict.gpu.name}), with ROCm {verdict.rocm}"
            if verdict.rocm
            else f"({verdict.gpu.name})"
        )
        options = [
            f"{passed}: {subject}{claim} {place}." for subject in (f"{verdict.package} ", "")
        ]
    if verdict.outcome.runs and verdict.stall_seconds[1]:
        typical = wording.duration_range(verdict.typical_stall_seconds)
        options.insert(0, f"{passed}: {answer}, typically {typical}.")
    return _first_that_fits(options, f"{passed}: {claim or verdict.label}.")


def _answer(verdict: Verdict) -> str:
    gpu = verdict.gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
    if verdict.outcome is Outcome.NO_CUDA_CODE:
        return _stranded(verdict) or f"no {verdict.gpu.vendor.platform} code to judge on {gpu}"
    if verdict.outcome is Outcome.NATIVE:
        return f"native on {gpu}"
    at_fault = verdict.at_fault if isinstance(verdict, InstallationVerdict) else ()
    return f"{at_fault[0] if at_fault else verdict.package} {_PREDICATES[verdict.outcome]} on {gpu}"


def _stranded(verdict: Verdict) -> str | None:
    """Why GPU code that it does have says nothing about this GPU."""
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        return None
    if isinstance(verdict, InstallationVerdict) and verdict.culprits:
        verdict = verdict.contributions[verdict.culprits[0]].verdict
    brief = next((finding.brief for finding in verdict.findings if finding.outcome), "")
    return f"{verdict.package} {brief}" if brief else None


def _first_that_fits(options: list[str], otherwise: str) -> str:
    return next((option for option in options if len(option) <= _LINE), otherwise)
