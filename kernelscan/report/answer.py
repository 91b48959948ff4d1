"""The answer for an installation on one GPU: who is at fault, why, and what to do next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernelscan import wording
from kernelscan.checks.verdict import LOADING_RULES, Contribution, Finding, Outcome, Rule
from kernelscan.policy.result import Diagnostic, GpuResult, Result
from kernelscan.report.document import Answer, Block, Detail, Fields
from kernelscan.report.tables import workload_line

# A label and its text. A row without text is left out.
Row = tuple[str, str]

_MOST_FINDINGS = 4
_LONGEST_TEXT = 300
_STALL_CAUSES = {
    Rule.PTX_JIT: "the driver compiles PTX",
    Rule.SASS_RECOMPILE: "the driver recompiles code",
    Rule.SPIRV_JIT: "the runtime compiles SPIR-V",
}
_NOTES_SHOWN = (
    Rule.FORWARD_COMPATIBILITY,
    Rule.UNMATCHED_KERNELS,
    Rule.LEFT_OVER,
    Rule.ASSUMED_DRIVER,
    Rule.UNKNOWN_GPU,
    Rule.GENERIC_TARGET,
    Rule.ASSUMED_FEATURE,
    Rule.GFX_OVERRIDE,
    Rule.CACHE_UNWRITABLE,
)
_ABOUT_THE_MACHINE = (
    Rule.GFX_OVERRIDE,
    Rule.INTEGRATED_GPU,
    Rule.CACHE_UNWRITABLE,
    Rule.FORWARD_COMPATIBILITY,
)
_SIGNS_OF_A_LOADING_FAULT = Rule.MIXED_CUDA_MAJORS, Rule.CPU_ONLY_BUILD


class InstallationAnswer:
    """One sentence and a few labelled rows. Packages are given by their positions."""

    def __init__(self, result: Result, gpu: GpuResult, detail: Detail) -> None:
        self._gpu = gpu
        self._verdict = gpu.verdict
        self._cause = cause = gpu.verdict.cause
        self._stops_loading = cause is not None and cause.stops_loading
        self._packages = [relations.package for relations in gpu.relations]
        self._has_workload = any(package.workload for package in self._packages)
        self._has_suggestion = result.suggestion is not None
        self._most_findings = _MOST_FINDINGS
        if detail.most_findings is not None:
            self._most_findings = min(detail.most_findings, _MOST_FINDINGS)
        self._most_names = 2 * self._most_findings + 1
        is_only_gpu = len(result.verdicts) == 1
        self._needs = result.installation.needs_text if result.installation and is_only_gpu else ""
        self._diagnostics = [d for d in result.diagnostics if self._concerns(d, is_only_gpu)]
        self._culprit = self._verdict.main_culprit
        # The package to change, with all that pins it or that it pins.
        self._changing: set[int] = set()
        if self._culprit is not None:
            owner = self._verdict.contributions[self._culprit].owner
            self._changing = {owner, *gpu.relations[owner].pinned_by, *gpu.relations[owner].pins}

    def _concerns(self, diagnostic: Diagnostic, is_only_gpu: bool) -> bool:
        """Whether a diagnostic is about this GPU, and about something that counts on it."""
        if diagnostic.verdict is None:
            return is_only_gpu
        if diagnostic.package is None:
            return diagnostic.verdict is self._verdict
        contribution = self._verdict.contributions[diagnostic.package]
        return diagnostic.verdict is contribution.verdict and contribution.effect is not None

    def blocks(self) -> Iterator[Block]:
        verdict, cause = self._verdict, self._cause
        sentence = self._sentence()
        ignores = {each.ignored_by for each in self._diagnostics if each.ignored_by}
        if cause and any(ignore.covers(cause) for ignore in ignores):
            sentence += " (ignored)"
        if verdict.obstacle:
            sentence += f"; {'but' if verdict.outcome.runs else 'and'} {verdict.obstacle}"
        lines = [_clipped(sentence)]
        if cause and cause.error:
            lines.append(f'"{cause.error}"')
        yield Answer(verdict.outcome, verdict.label, lines)
        rows = [
            *self._costs(),
            *self._why(),
            *self._workload(),
            *self._other_faults(),
            *self._also_changes(),
            *self._without_fault(),
            *self._on_demand(),
            *self._host_needs(),
            *self._other_findings(),
        ]
        rows = [(label, _clipped(text)) for label, text in rows if text]
        if self._has_suggestion or not self._gpu.next_step:
            yield Fields(rows)
        else:
            yield Fields([*rows, ("Next", self._gpu.next_step)], cause.commands if cause else ())

    def _sentence(self) -> str:
        """The sentence that follows the outcome."""
        verdict, cause = self._verdict, self._cause
        if self._culprit is None:
            if verdict.outcome is Outcome.NO_CUDA_CODE:
                return f"no package holds {verdict.gpu.vendor.platform} code that could be judged"
            if cause:
                return cause.brief
            if self._has_workload:
                return "everything that the workload loads has code for this GPU"
            return "every GPU package in use has code for this GPU"
        if verdict.blames_driver:
            return verdict.summary
        own, _, owner = verdict.contributions[self._culprit]
        if verdict.outcome.runs:
            work = _STALL_CAUSES[cause.rule] if cause else "the driver compiles code"
            return f"it runs, but stalls at first use while {work}, mostly for {own.package}"
        name = own.package
        if cause and cause.stops_loading:
            return f"{name} {cause.brief}"
        if owner != self._culprit:
            name += f", which {self._packages[owner].title} pins,"
        if cause and cause.brief and own.outcome >= Outcome.FAILS:
            return f"{name} {cause.brief}"
        if own.outcome is Outcome.PARTIAL:
            return f"{name} runs, but not all of it: {own.summary}"
        return f"{name.rstrip(',')}: {own.summary}"

    def _costs(self) -> Iterator[Row]:
        """The stall and the ROCm of an installation that runs."""
        verdict = self._verdict
        if not verdict.outcome.runs:
            return
        if verdict.stall_seconds[1]:
            yield "Stall", f"{self._gpu.stall}; up to {wording.size(verdict.cache_bytes)} of cache"
            parts = []
            for index in verdict.culprits:
                own = verdict.contributions[index].verdict
                part = f"{own.package} {wording.duration_range(own.typical_stall_seconds)}"
                if self._has_workload:
                    part += f" ({wording.size(own.cache_bytes)})"
                parts.append(part)
            yield "Of which", wording.listed(parts, max(self._most_findings, 1))
        if verdict.rocm:
            yield "Needs", f"ROCm {verdict.rocm}"

    def _why(self) -> Iterator[Row]:
        cause = self._cause
        if cause:
            yield "Why", _described(cause)
        if self._culprit is not None:
            yield "From layer", self._packages[self._culprit].layer or ""
        # Of a library that is judged whole, a finding names samples and not the workload's own.
        if cause and self._has_workload and cause.library not in self._libraries_judged_whole():
            yield "Kernels", wording.listed(cause.kernels, self._most_names)

    def _workload(self) -> Iterator[Row]:
        yield "Workload", workload_line(self._packages)
        names = [str(path).rpartition("/")[2] for path in self._libraries_judged_whole()]
        if names:
            yield "Judged whole", f"{wording.listed(names)} (other kernels on another GPU)"

    def _other_faults(self) -> Iterator[Row]:
        """The packages that would still be in trouble after the culprit was changed."""
        verdict, others = self._verdict, self._other_packages()
        broken = [
            f"{each.verdict.package} ({each.verdict.summary})"
            for index, each in others.items()
            if not each.verdict.outcome.runs
            and index not in verdict.uncovered
            and not (verdict.blames_driver and each.verdict.blames_driver)
        ]
        yield "Also broken", wording.listed(broken, self._most_names)
        uncovered: dict[str, list[int]] = defaultdict(list)
        for index in verdict.uncovered:
            if index != self._culprit:
                uncovered[verdict.contributions[index].verdict.summary].append(index)
        for reason, indexes in uncovered.items():
            yield "Not covered", f"{self._names(indexes)} ({reason})"
        if not verdict.outcome.runs:
            stalls = Outcome.JIT, Outcome.RECOMPILE
            yield "Also stalls", self._names(i for i in others if others[i].effect in stalls)

    def _also_changes(self) -> Iterator[Row]:
        """The packages that pins tie to the one to change."""
        if self._culprit is None or self._culprit in self._verdict.uncovered:
            return
        if self._stops_loading or self._verdict.blames_driver:
            return
        owner = self._gpu.relations[self._verdict.contributions[self._culprit].owner]
        name = owner.package.name
        parts = []
        if owner.pinned_by:
            they_pin = "they pin" if len(owner.pinned_by) > 1 else "it pins"
            parts.append(f"{self._names(owner.pinned_by)} ({they_pin} {name})")
        pinned = [index for index in owner.pins if self._packages[index].has_code]
        if pinned:
            parts.append(f"{wording.counted(len(pinned), 'GPU package')} that {name} pins")
        yield "Also changes", "; ".join(parts)

    def _without_fault(self) -> Iterator[Row]:
        """The packages that are fine, the user's own first, and those that cannot be judged."""
        verdict, relations = self._verdict, self._gpu.relations
        # Nothing is fine if the fault lies in no package, or the GPU is of the wrong vendor.
        is_shared_fault = self._cause is not None and self._culprit is None
        if not is_shared_fault and self._culprit not in verdict.uncovered:
            others = self._other_packages()
            fine = [index for index in others if others[index].effect is Outcome.NATIVE]
            fine.sort(key=lambda i: (not relations[i].is_top_level, relations[i].owner != i))
            yield "Fine", self._names(fine)
        # A framework's helpers, such as its bindings to the driver, are not worth a line.
        make_code = [
            index
            for index, each in enumerate(relations)
            if each.makes_code
            and not each.is_required_by_framework
            and verdict.contributions[index].effect is None
        ]
        if make_code and not self._has_workload:
            yield "Not judged", f"{self._names(make_code)} (no precompiled kernels)"

    def _on_demand(self) -> Iterator[Row]:
        """The features whose libraries fail or stall only if they are used."""
        if self._verdict.outcome is Outcome.FAILS:
            return
        findings = self._findings_of(Rule.ON_DEMAND_LIBRARY)
        missing = dict.fromkeys(finding.brief for finding in findings if finding.error)
        slow = dict.fromkeys(finding.brief for finding in findings if finding.brief not in missing)
        if missing:
            yield "On demand", f"not available on this GPU: {wording.listed(missing)}"
        if slow:
            yield "On demand", f"stalls if it is used: {wording.listed(slow)}"

    def _host_needs(self) -> Iterator[Row]:
        # After a loading fault, what it needs would only repeat the cause.
        if self._needs and not self._stops_loading:
            yield "Needs", f"{self._needs} from the host"

    def _other_findings(self) -> Iterator[Row]:
        most = self._most_findings
        ignored = dict.fromkeys(
            f"{diagnostic.finding.rule} ({diagnostic.ignored_by.reason})"
            for diagnostic in self._diagnostics
            if diagnostic.ignored_by
        )
        yield "Ignored", wording.listed(ignored, max(most, 1))
        others = self._remaining_diagnostics()
        for diagnostic in others[:most]:
            finding = diagnostic.finding
            text, fix = _described(finding), finding.installer_advice
            fits = finding.rule in LOADING_RULES and len(text) + len(fix) < _LONGEST_TEXT
            if fix and (fits or finding.rule in _ABOUT_THE_MACHINE):
                text += f" {fix[0].upper()}{fix[1:]}"
            yield diagnostic.level.title(), text
        yield "More", wording.listed(dict.fromkeys(each.finding.rule for each in others[most:]))

    def _remaining_diagnostics(self) -> list[Diagnostic]:
        """The diagnostics that get a row of their own, without repeats and the failures first."""
        chosen = [diagnostic for diagnostic in self._diagnostics if self._needs_a_row(diagnostic)]
        repeats = [i for i, each in enumerate(chosen) if each.finding.rule is Rule.CACHE_OVERFLOW]
        if self._verdict.outcome.runs:
            # The last overflow is the installation's own, which includes those of its packages.
            repeats = repeats[:-1]
        by_message = {}
        for position, diagnostic in enumerate(chosen):
            if position not in repeats:
                by_message[diagnostic.finding.message] = diagnostic
        return sorted(by_message.values(), key=lambda diagnostic: not diagnostic.fails)

    def _needs_a_row(self, diagnostic: Diagnostic) -> bool:
        """Whether no other row covers a diagnostic, and changing the culprit would not end it."""
        finding = diagnostic.finding
        if diagnostic.ignored_by or finding.outcome not in (None, Outcome.NO_CUDA_CODE):
            return False
        if self._cause and finding.message == self._cause.message:
            return False
        if diagnostic.level == "note" and finding.rule not in _NOTES_SHOWN:
            return False
        if self._stops_loading and finding.rule in _SIGNS_OF_A_LOADING_FAULT:
            return False
        if diagnostic.verdict is None:
            return True
        if diagnostic.package in self._verdict.uncovered:
            return False
        if diagnostic.package in self._changing and not self._verdict.outcome.runs:
            return finding.rule in _ABOUT_THE_MACHINE
        return True

    def _other_packages(self) -> dict[int, Contribution]:
        """The packages that count, and that stay as they are when the culprit is changed."""
        return {
            index: contribution
            for index, contribution in enumerate(self._verdict.contributions)
            if contribution.effect and self._changing.isdisjoint([index, contribution.owner])
        }

    def _libraries_judged_whole(self) -> list[str | None]:
        return [finding.library for finding in self._findings_of(Rule.PICKS_PER_GPU)]

    def _findings_of(self, rule: Rule) -> list[Finding]:
        return [each.finding for each in self._diagnostics if each.finding.rule is rule]

    def _names(self, indexes: Iterable[int]) -> str:
        return wording.listed((self._packages[index].name for index in indexes), self._most_names)


def loading_answers(result: Result) -> Iterator[Block]:
    """The answer for each package that will not load, in a report that names no GPU."""
    for package in result.packages:
        errors = [each for each in package.diagnostics if each.finding.stops_loading]
        cause = next((each.finding for each in errors if not each.ignored_by), None)
        if cause and cause.outcome:
            lines = [f"{package.package.title} {cause.brief}"]
            lines += [f'"{cause.error}"'] if cause.error else []
            yield Answer(cause.outcome, cause.outcome, lines)
            rows = [("Why", _clipped(_described(cause))), ("Next", cause.installer_advice)]
            yield Fields(rows, cause.commands)


def _described(finding: Finding) -> str:
    """A finding on one line, with its library's file name and its rule."""
    name = (finding.place or "").removesuffix("*").rstrip("/").rpartition("/")[2]
    # The loading check names its files in the message.
    where = f"{name}: " if name and finding.rule not in LOADING_RULES else ""
    return f"{where}{finding.message} [{finding.rule}{', inferred' if finding.inferred else ''}]"


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
