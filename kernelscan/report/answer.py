"""An installation on one GPU, in a few lines: the culprit, why, what moves with it, what next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernelscan import wording
from kernelscan.checks.kernels import stall
from kernelscan.checks.kernels.findings import TRY_FIND
from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.verdict import Finding, InstallationVerdict, Outcome, Rule
from kernelscan.policy.report import Run
from kernelscan.policy.rulings import Ruling
from kernelscan.report.document import Answer, Block, Detail, Fields
from kernelscan.report.tables import workload_line

Row = tuple[str, str]

_MOST_ITEMS = 4
_LONGEST_TEXT = 300
_WORK = {
    Rule.PTX_JIT: "the driver compiles PTX",
    Rule.SASS_RECOMPILE: "the driver recompiles code",
    Rule.SPIRV_JIT: "the runtime compiles SPIR-V",
}


class InstallationAnswer:
    def __init__(self, run: Run, verdict: InstallationVerdict, detail: Detail) -> None:
        assert run.judge
        self._ownership = run.judge.dependencies(verdict.gpu.vendor)
        self._packages = self._ownership.packages
        self._makes_code = [
            backend_of(verdict.gpu.vendor).makes_code(each.inventory)
            for each in run.judge.package_checks
        ]
        self._verdict = verdict
        self._room = _MOST_ITEMS if detail.room is None else min(detail.room, _MOST_ITEMS)
        self._is_traced = any(package.workload for package in self._packages)
        self._is_suggesting = run.suggestion is not None
        mine = {id(verdict), *(id(share.verdict) for share in verdict.contributions)}
        uncounted = {id(share.verdict) for share in verdict.contributions if share.effect is None}
        self._rulings = [
            ruling
            for _, ruling in run.every_ruling
            if (id(ruling.verdict) in mine - uncounted)
            or (ruling.verdict is None and len(run.overall) == 1)
        ]
        self._culprit = verdict.culprits[0] if verdict.culprits else None
        self._cause: Finding | None = None
        self._moving: set[int] = set()
        if self._culprit is None:
            self._cause = next((f for f in verdict.shared_findings if f.outcome), None)
        else:
            share = verdict.contributions[self._culprit]
            causes = [f for f in share.verdict.findings if f.outcome is share.verdict.outcome]
            self._cause = causes[0] if causes else None
            self._pinners = self._ownership.pinning([share.owner])
            self._pinned = self._ownership.pinned_by(share.owner)
            self._moving = {share.owner, *self._pinners, *self._pinned}

    def blocks(self) -> Iterator[Block]:
        error = [f'"{self._cause.error}"'] if self._cause and self._cause.error else []
        is_ignored = any(r.ignored_by and r.finding is self._cause for r in self._rulings)
        sentence = self._sentence() + (" (ignored)" if is_ignored else "")
        sentence += "; NVIDIA_REQUIRE_* refuses this host" * self._verdict.is_refused
        sentence += f"; but {self._verdict.obstacle}" * bool(self._verdict.obstacle)
        yield Answer(self._verdict.outcome, self._verdict.label, [_clipped(sentence), *error])
        rows = [
            *self._why(),
            *self._workload(),
            *self._other_packages(),
            *self._remarks(),
            *self._next(),
        ]
        yield Fields([(label, _clipped(text)) for label, text in rows if text])

    def _sentence(self) -> str:
        verdict = self._verdict
        if verdict.outcome is Outcome.NO_CUDA_CODE and self._culprit is None:
            return f"no package holds {verdict.gpu.vendor.platform} code that could be judged"
        if self._culprit is None and self._cause:
            return self._cause.brief
        if self._culprit is None:
            subject = "the workload loads" if self._is_traced else "counts"
            return f"everything that {subject} has code for this GPU"
        share = verdict.contributions[self._culprit]
        if verdict.outcome.runs:
            work = _WORK[self._cause.rule] if self._cause else "the driver compiles code"
            return f"it runs, after {work} at first use, mostly of {share.verdict.package}"
        name = share.verdict.package
        if share.owner != self._culprit:
            name += f", which {self._packages[share.owner].title} pins,"
        if self._cause and self._cause.brief and share.verdict.outcome >= Outcome.FAILS:
            return f"{name} {self._cause.brief}"
        if share.verdict.outcome is Outcome.PARTIAL:
            return f"{name} runs, but not all of it: {share.verdict.summary}"
        return f"{name.rstrip(',')}: {share.verdict.summary}"

    def _why(self) -> Iterator[Row]:
        verdict, cause = self._verdict, self._cause
        if verdict.outcome.runs and verdict.stall_seconds[1]:
            cache = wording.size(verdict.cache_bytes)
            yield "Stall", f"{stall.in_words(stall.total([verdict]))}; up to {cache} of cache"
            shares = (verdict.contributions[index].verdict for index in verdict.culprits)
            times = (
                f"{v.package} {wording.duration_range(v.typical_stall_seconds)}"
                + (f" ({wording.size(v.cache_bytes)})" if self._is_traced else "")
                for v in shares
            )
            yield "Of which", wording.listed(times, max(self._room, 1))
        if verdict.outcome.runs and verdict.rocm:
            yield "Needs", f"ROCm {verdict.rocm}"
        if cause:
            yield "Why", _described(cause)
        if self._culprit is not None:
            yield "From layer", self._packages[self._culprit].layer or ""
        # Of a library that is judged whole, a finding names samples and not the workload's own.
        if cause and self._is_traced and cause.library not in self._judged_whole:
            yield "Kernels", wording.listed(cause.kernels, 2 * self._room + 1)

    @property
    def _judged_whole(self) -> list[str | None]:
        return [r.finding.library for r in self._rulings if r.finding.rule is Rule.PICKS_PER_GPU]

    def _workload(self) -> Iterator[Row]:
        yield "Workload", workload_line(self._packages)
        if names := [str(path).rpartition("/")[2] for path in self._judged_whole]:
            yield "Judged whole", f"{wording.listed(names)} (other kernels on another GPU)"

    def _other_packages(self) -> Iterator[Row]:
        verdict, most = self._verdict, 2 * self._room + 1
        rest = {
            index: share
            for index, share in enumerate(verdict.contributions)
            if share.effect and share.owner not in self._moving and index not in self._moving
        }
        broken = [s.verdict for i, s in rest.items() if not (s.verdict or i in verdict.uncovered)]
        yield "Also broken", wording.listed((f"{v.package} ({v.summary})" for v in broken), most)
        stranded: dict[str, list[int]] = defaultdict(list)
        for index in verdict.uncovered:
            stranded[verdict.contributions[index].verdict.summary] += [index] * (
                index != self._culprit
            )
        for why, indexes in stranded.items():
            yield "Not covered", f"{self._names(indexes, most)} ({why})" * bool(indexes)
        if not verdict.outcome.runs:
            stalling = [i for i, s in rest.items() if s.effect in (Outcome.JIT, Outcome.RECOMPILE)]
            yield "Also stalls", self._names(stalling, most)
        if self._culprit is not None and self._culprit not in verdict.uncovered:
            pinned = [i for i in self._pinned if self._packages[i].has_code]
            they = "they pin" if self._pinners[1:] else "it pins"
            name = self._packages[verdict.contributions[self._culprit].owner].name
            parts = [
                f"{self._names(self._pinners, most)} ({they} {name})" if self._pinners else "",
                f"{wording.counted(len(pinned), 'GPU package')} that {name} pins" if pinned else "",
            ]
            yield "Moves with it", "; ".join(filter(None, parts))
        fine = [index for index, share in rest.items() if share.effect is Outcome.NATIVE]
        is_moot = (self._cause and self._culprit is None) or self._culprit in verdict.uncovered
        fine = [] if is_moot else fine
        fine.sort(key=lambda index: self._ownership.owner(index) != index)
        fine.sort(key=lambda index: not self._ownership.is_top_level(index))
        yield "Fine", self._names(fine, most)
        # A framework's helpers, such as its bindings to the driver, are not worth a line.
        helpers = set(self._ownership.required_by(self._ownership.frameworks))
        generating = [
            i
            for i, makes_code in enumerate(self._makes_code)
            if makes_code and i not in helpers and not verdict.contributions[i].effect
        ]
        if generating and not self._is_traced:
            yield "Not judged", f"{self._names(generating, most)} (no precompiled kernels)"

    def _remarks(self) -> Iterator[Row]:
        on_demand = [r.finding for r in self._rulings if r.finding.rule is Rule.ON_DEMAND_LIBRARY]
        missing = dict.fromkeys(finding.brief for finding in on_demand if finding.error)
        if self._verdict.outcome is not Outcome.FAILS:
            slow = dict.fromkeys(f.brief for f in on_demand if f.brief not in missing)
            if missing:
                yield "On demand", f"not available on this GPU: {wording.listed(missing)}"
            if slow:
                yield "On demand", f"stalls if it is used: {wording.listed(slow)}"
        ignored = (
            f"{r.finding.rule} ({r.ignored_by.reason})" for r in self._rulings if r.ignored_by
        )
        yield "Ignored", wording.listed(dict.fromkeys(ignored), max(self._room, 1))
        others = self._worth_a_line()
        for ruling in others[: self._room]:
            fix = ruling.finding.installer_advice * (ruling.finding.rule in _ABOUT_THE_MACHINE)
            yield (
                ruling.level.title(),
                f"{_described(ruling.finding)} {fix[:1].upper()}{fix[1:]}".strip(),
            )
        if hidden := others[self._room :]:
            yield "More", wording.listed(dict.fromkeys(ruling.finding.rule for ruling in hidden))

    def _worth_a_line(self) -> list[Ruling]:
        """What the rows above do not cover, and a change of the culprit would not end."""
        shares = self._verdict.contributions
        superseded = {id(shares[index].verdict) for index in self._moving}
        stranded = {id(shares[index].verdict) for index in self._verdict.uncovered}
        chosen = [
            ruling
            for ruling in self._rulings
            if not ruling.ignored_by
            and ruling.finding.message != (self._cause and self._cause.message)
            and ruling.finding.outcome in (None, Outcome.NO_CUDA_CODE)
            and not (ruling.verdict is not None and id(ruling.verdict) in stranded)
            and (ruling.level != "note" or ruling.finding.rule in _NOTES_WORTH_A_LINE)
            and (
                self._verdict.outcome.runs
                or id(ruling.verdict) not in superseded
                or ruling.finding.rule in _ABOUT_THE_MACHINE
            )
        ]
        # The installation's own overflow includes those of its packages.
        overflows = [ruling for ruling in chosen if ruling.finding.rule is Rule.CACHE_OVERFLOW]
        repeated = overflows[: -1 if self._verdict.outcome.runs else None]
        once = {r.finding.message: r for r in chosen if all(r is not other for other in repeated)}
        return sorted(once.values(), key=lambda ruling: not ruling.fails)

    def _next(self) -> Iterator[Row]:
        if self._cause and not self._is_suggesting:
            yield "Next", self._cause.installer_advice.removesuffix(TRY_FIND)

    def _names(self, indexes: Iterable[int], most: int) -> str:
        return wording.listed((self._packages[index].name for index in indexes), most)


_NOTES_WORTH_A_LINE: Sequence[Rule] = (
    Rule.FORWARD_COMPATIBILITY,
    Rule.UNMATCHED_KERNELS,
    Rule.LEFT_OVER,
    Rule.ASSUMED_DRIVER,
    Rule.UNKNOWN_GPU,
    Rule.GENERIC_TARGET,
    Rule.ASSUMED_FEATURE,
    Rule.GFX_OVERRIDE,
)
_ABOUT_THE_MACHINE = Rule.GFX_OVERRIDE, Rule.INTEGRATED_GPU


def _described(finding: Finding) -> str:
    name = (finding.library or "").removesuffix("*").rstrip("/").rpartition("/")[2]
    where = f"{name}: " if name else ""
    return f"{where}{finding.message} [{finding.rule}{', inferred' if finding.inferred else ''}]"


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
