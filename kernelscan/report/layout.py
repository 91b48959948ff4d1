"""The layout of a report for people: what it says, and in which order. The answer comes first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelscan import wording
from kernelscan.checks.verdict import LOADING_RULES, Outcome, Verdict, joint_releases
from kernelscan.model.inventory import targets_of
from kernelscan.model.targets import processor_of
from kernelscan.model.vendors import VENDORS
from kernelscan.policy.result import (
    Diagnostic,
    Diff,
    InstallationResult,
    PackageResult,
    Result,
    Search,
)
from kernelscan.report import fleet, tables
from kernelscan.report.answer import InstallationAnswer, loading_answers
from kernelscan.report.cache_remedy import cache_remedy
from kernelscan.report.document import (
    LOCAL_MARK,
    Block,
    Command,
    Detail,
    Fields,
    Heading,
    Paragraph,
    Remark,
    Table,
    Unreadable,
    span,
)
from kernelscan.report.libraries import contents
from kernelscan.report.matrix import matrix_table
from kernelscan.report.summary import conclusion, host_needs, wheel_needs

# In the order of ModuleCounts.
_MODULE_STATES = "native", "to recompile", "to compile", "failing"
_MOST_NOTES = 6
# Without -v, a report on a fleet fits one screen.
_MOST_NODE_FINDINGS = 4
_MOST_FLEET_ROWS = 8


def compose(result: Result, detail: Detail) -> list[Block]:
    """The blocks of a report, from its first line to its last."""
    result = result.for_reader()
    blocks: list[Block] = [Unreadable(str(error)) for error in result.errors]
    blocks += fleet.fleet_summary(result)
    if result.size:
        blocks += _size(result, detail)
    elif result.search:
        blocks += _search(result, result.search, detail)
    elif result.installation:
        blocks += _installation(result, result.installation, detail)
    else:
        for package in result.packages:
            blocks += _wheel(package, detail, with_remedy=len(result.packages) == 1)
        if len(result.packages) > 1:
            blocks += cache_remedy(result.verdicts)
        blocks += _remarks(result.shared, detail)
    if last_line := conclusion(result):
        if fleet.is_large(result.verdicts, detail):
            # The summary of the fleet has listed the causes.
            last_line = last_line._replace(causes=())
        blocks.append(last_line)
    return [block for block in blocks if not isinstance(block, Table | Fields) or block.rows]


def _wheel(wheel: PackageResult, detail: Detail, with_remedy: bool) -> Iterator[Block]:
    """The part on one wheel: its name, its outcomes, its findings and its contents."""
    package, vendor = wheel.package, wheel.vendors[0]
    shows_matrix = not (wheel.settings.devices or wheel.settings.required or wheel.diff)
    verdicts = wheel.code[vendor].installable_matrix if shows_matrix else wheel.verdicts
    yield _wheel_heading(wheel, verdicts, shows_matrix)
    yield from wheel_needs(wheel)
    if not shows_matrix:
        yield from _verdict_table(wheel.verdicts, wheel.diagnostics, detail)
    elif detail.most_findings == 0:
        # The screen has no space for the matrix beside the detected GPU's findings.
        yield tables.verdict_table(wheel.verdicts, wheel.diagnostics)
    elif package.seen_by(vendor).has_code:
        yield matrix_table(vendor, verdicts, wheel.verdicts)
        yield from _assumptions(verdicts, wheel.verdicts)
    if not wheel.diff:
        yield from _other_vendors(wheel)
    if package.workload:
        yield Paragraph([f"Workload: {tables.workload_line([package])}."])
    if with_remedy:
        yield from cache_remedy(wheel.verdicts)
    if wheel.diff:
        yield from _changes(wheel.diff, detail)
    for verdict in fleet.explained(wheel.verdicts, detail):
        yield from _verdict(wheel, verdict, detail)
    yield from _remarks(wheel.about(None), detail)
    is_short = wheel.diff or detail.is_shortened or fleet.is_large(wheel.verdicts, detail)
    if detail.verbose or not is_short:
        yield from contents(wheel, detail)


def _wheel_heading(wheel: PackageResult, verdicts: Sequence[Verdict], is_matrix: bool) -> Heading:
    """The first line: a wheel's name and platform, what it was built with, and what it needs."""
    title, platform, variant = wheel.package.title, wheel.package.platform, wheel.package.variant
    if platform:
        title += f" ({', '.join(filter(None, [platform.rpartition('.')[2], variant]))})"
    # What it needs of ROCm says all that its version would.
    needs_rocm = {each.gpu.vendor for each in verdicts if each.rocm and each.outcome.runs}
    facts = []
    for vendor in wheel.vendors:
        versions = wheel.code[vendor].versions
        if versions and vendor not in needs_rocm:
            facts.append(f"{vendor.platform} {span(versions)}")
    return Heading(title, ", ".join(facts + _needs(verdicts, is_matrix)))


def _needs(verdicts: Sequence[Verdict], is_matrix: bool) -> list[str]:
    """The driver and ROCm that some GPU of a matrix needs, or that all of the named GPUs need."""
    needs = []
    drivers = [verdict.minimum_driver for verdict in verdicts if verdict.minimum_driver]
    if drivers:
        needs.append(f"needs driver {min(drivers) if is_matrix else max(drivers)}+")
    releases = [verdict.rocm for verdict in verdicts if verdict.rocm and verdict.outcome.runs]
    if releases and is_matrix:
        needs.append(f"needs ROCm {min(releases, key=lambda each: each.oldest)}")
    elif releases:
        needs.append(f"needs ROCm {joint_releases(releases)}")
    return needs


def _verdict_table(
    verdicts: Sequence[Verdict], diagnostics: Sequence[Diagnostic], detail: Detail
) -> Iterator[Block]:
    """A row for each GPU; of a large fleet, for the worst of them."""
    if fleet.is_large(verdicts, detail):
        shown = fleet.worst_first(verdicts)[:_MOST_FLEET_ROWS]
        yield tables.verdict_table(shown, diagnostics)
        total = f"{len(verdicts)} pairs of a GPU and a driver"
        yield Paragraph([f"The worst of {total} come first; -v explains all of them."])
    else:
        yield tables.verdict_table(verdicts, diagnostics)
    yield from _assumptions(verdicts)


def _assumptions(verdicts: Sequence[Verdict], detected: Sequence[Verdict] = ()) -> Iterator[Block]:
    """The lines under a table that say which GPU is this machine's, and which driver was taken."""
    lines = []
    for verdict in (*verdicts, *detected):
        if verdict.local:
            machine = verdict.device if verdict.driver else verdict.gpu
            lines.append(f"{LOCAL_MARK} this machine: {machine}")
    for vendor in VENDORS:
        drivers = {each.driver for each in verdicts if each.gpu.vendor is vendor and not each.local}
        if None in drivers:
            where = " where none is given" if len(drivers) > 1 else ""
            lines.append(f"Assumes {vendor.assumption}{where}; name yours with {vendor.hint}.")
        elif len(drivers) == 1:
            lines.append(f"On {vendor.stack} {drivers.pop()}.")
    if lines:
        yield Paragraph(lines)


def _other_vendors(wheel: PackageResult) -> Iterator[Block]:
    """One line on the code for each vendor that the report leaves out."""
    for vendor in wheel.package.vendors:
        if vendor in wheel.vendors:
            continue
        libraries = wheel.package.seen_by(vendor).libraries
        groups = [group for library in libraries for group in library.judged_groups]
        if groups:
            processors = {processor_of(target) for target in targets_of(groups)}
            targets = wording.counted(len(processors), "target")
            line = f"It also has {vendor.platform} code for {targets}; name an {vendor.name} GPU"
            yield Paragraph([f"{line} to judge that."], attached=True)


def _changes(diff: Diff, detail: Detail) -> Iterator[Block]:
    line = f"Compared with {diff.old.title}"
    if diff.old.platform:
        line += f" ({diff.old.platform})"
    if not diff.gpus:
        line += ": no GPU has another outcome"
    yield Paragraph([line])
    yield tables.changed_gpus(diff)
    if not detail.is_shortened:
        yield tables.changed_libraries(diff)
        if diff.size:
            from kernelscan.report.size import growth

            yield from growth(diff.size)
        if not (diff.size and diff.size.targets):
            yield tables.changed_sizes(diff)


def _verdict(
    package: PackageResult, verdict: Verdict, detail: Detail, prefix: str = "On"
) -> Iterator[Block]:
    """The section on one package and one GPU."""
    gpu = _gpu_name(verdict, package.verdicts)
    yield Heading(f"{prefix} {gpu}: {verdict.label}", is_section=True)
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        pairs = zip(verdict.modules, _MODULE_STATES, strict=True)
        counts = [f"{count:,} {state}" for count, state in pairs if count]
        has_workload = package.package.seen_by(verdict.gpu.vendor).workload
        which = "that the workload loads" if has_workload else "with kernels"
        facts = [f"Modules {which}: {', '.join(counts) or 'none'}."]
        if verdict.stall_seconds[1]:
            whole = wording.duration_range(verdict.stall_seconds)
            typical = wording.duration_range(verdict.typical_stall_seconds)
            usual = f"typically {typical}; " if typical != whole else ""
            facts.append(f"Stall: {usual}{whole} for all of it.")
        if verdict.minimum_driver:
            facts.append(f"Oldest driver: {verdict.minimum_driver}.")
        yield Paragraph([" ".join(facts)], attached=True)
    yield from _remarks(package.about(verdict), detail)


def _gpu_name(verdict: Verdict, among: Sequence[Verdict]) -> str:
    """A verdict's GPU, with its driver if the others have different ones."""
    if verdict.driver and any(other.driver != verdict.driver for other in among):
        return verdict.device
    return str(verdict.gpu)


def _remarks(diagnostics: Sequence[Diagnostic], detail: Detail) -> Iterator[Block]:
    """A remark for each finding that is shown, and the number of the others."""
    hidden = _hidden_positions(diagnostics, detail)
    # The same error and fix often apply to several libraries.
    said: set[tuple[str, str]] = set()
    for position, diagnostic in enumerate(diagnostics):
        if position in hidden:
            continue
        finding = diagnostic.finding
        if diagnostic.ignored_by:
            level, details = "ignored", [("Reason", diagnostic.ignored_by.reason)]
        else:
            level = "error" if diagnostic.fails else finding.severity
            details = [line for line in finding.details(detail.most_kernels) if line not in said]
        said.update(details)
        if detail.most_findings == 0:
            details = details[:1]
        yield Remark(
            level, finding.rule.value, finding.inferred, finding.place, finding.message, details
        )
    if hidden:
        yield Paragraph([f"{wording.counted(len(hidden), 'more finding')}; -v shows all."])


def _hidden_positions(diagnostics: Sequence[Diagnostic], detail: Detail) -> set[int]:
    if detail.most_findings is not None:
        failures_first = sorted(range(len(diagnostics)), key=lambda i: not diagnostics[i].fails)
        return set(failures_first[max(detail.most_findings, 1) :])
    if detail.verbose:
        return set()
    notes = [
        position
        for position, diagnostic in enumerate(diagnostics)
        if diagnostic.level == "note" and not diagnostic.ignored_by
    ]
    of_nodes = [position for position, each in enumerate(diagnostics) if each.finding.nodes]
    of_nodes.sort(key=lambda position: not diagnostics[position].fails)
    return {*notes[_MOST_NOTES:], *of_nodes[_MOST_NODE_FINDINGS:]}


def _installation(
    result: Result, installation: InstallationResult, detail: Detail
) -> Iterator[Block]:
    """The report on an installation: the answer for each GPU, the details, and what to do next."""
    gpu_count = len(installation.gpus)
    if gpu_count == 0:
        yield from _on_every_gpu(result, installation)
    elif gpu_count == 1:
        yield from _on_one_gpu(result, installation, detail)
    else:
        yield from _on_several_gpus(result, installation, detail)
    if detail.verbose or detail.all_kernels or gpu_count == 0:
        yield from _every_package(result, installation, detail)
    elif gpu_count > 1:
        yield from _remarks([each for each in result.shared if each.verdict is None], detail)
    yield from _next_step(result, installation, detail)


def _on_every_gpu(result: Result, installation: InstallationResult) -> Iterator[Block]:
    vendor = installation.vendors[0]
    matrix = installation.matrices[vendor]
    count = wording.counted(len(result.packages), "package")
    yield Heading(installation.name, ", ".join([count, *_needs(matrix, is_matrix=True)]))
    yield from host_needs(installation)
    yield from loading_answers(result)
    yield matrix_table(vendor, matrix)
    yield from _assumptions(matrix)
    if line := tables.workload_line([package.package for package in result.packages]):
        yield Paragraph([f"Workload: {line}."])


def _on_one_gpu(
    result: Result, installation: InstallationResult, detail: Detail
) -> Iterator[Block]:
    verdict, vendor = installation.verdicts[0], installation.vendors[0]
    gpu = verdict.gpu
    yield Heading(installation.name, f"{gpu}, {gpu.vendor.stack} {verdict.driver or 'not given'}")
    yield from InstallationAnswer(result, installation.gpus[0], detail).blocks()
    yield from cache_remedy([verdict])
    # A machine with another vendor's GPU may be only the one on which it is put together.
    if verdict.local and vendor is not gpu.vendor and not detail.is_shortened:
        yield matrix_table(vendor, installation.matrices[vendor])


def _on_several_gpus(
    result: Result, installation: InstallationResult, detail: Detail
) -> Iterator[Block]:
    verdicts = installation.verdicts
    count = wording.counted(len(result.packages), "package")
    yield Heading(installation.name, ", ".join([count, *_needs(verdicts, is_matrix=False)]))
    yield from host_needs(installation)
    yield from _verdict_table(verdicts, result.diagnostics, detail)
    yield from cache_remedy(verdicts)
    first = installation.gpus[0]
    cause = first.verdict.cause
    causes = {(verdict.cause, verdict.culprits) for verdict in verdicts}
    if cause and cause.stops_loading and len(causes) == 1:
        yield Heading("On each of them", is_section=True)
        yield from InstallationAnswer(result, first, detail).blocks()
        return
    for verdict in fleet.explained(verdicts, detail):
        gpu = next(each for each in installation.gpus if each.verdict is verdict)
        yield Heading(f"On {_gpu_name(verdict, verdicts)}", is_section=True)
        yield from InstallationAnswer(result, gpu, detail).blocks()


def _every_package(
    result: Result, installation: InstallationResult, detail: Detail
) -> Iterator[Block]:
    """The table of an installation's packages, and the findings about each."""

    def is_shown(diagnostics: Sequence[Diagnostic]) -> bool:
        if detail.verbose:
            return True
        # What stops a package from loading has been answered above.
        return any(each.level != "note" and not each.finding.stops_loading for each in diagnostics)

    yield tables.package_table(installation, result.packages)
    yield from _remarks(result.shared, detail)
    for package in result.packages:
        has_loading_findings = any(d.finding.rule in LOADING_RULES for d in package.diagnostics)
        if not (package.package.vendors or has_loading_findings):
            continue
        title = package.package.title
        for verdict in package.verdicts:
            if is_shown(package.about(verdict)):
                yield from _verdict(package, verdict, detail, prefix=f"{title} on")
        if is_shown(package.about(None)):
            yield Heading(title, is_section=True)
            yield from _remarks(package.about(None), detail)
        if detail.verbose:
            yield from contents(package, detail)


def _next_step(result: Result, installation: InstallationResult, detail: Detail) -> Iterator[Block]:
    """The suggestion if one was asked for, and a line of hints."""
    if result.suggestion is not None:
        yield Heading("Suggestion", is_section=True)
        if result.suggestion.command:
            yield from map(Command, result.suggestion.command.splitlines())
        yield Paragraph([result.suggestion.message], attached=True)
    hints = []
    if not any(verdict.blames_uncovered for verdict in installation.verdicts):
        vendors = installation.vendors
        if count := len(result.packages) - len(tables.with_code(result.packages, vendors)):
            platforms = " or ".join(vendor.platform for vendor in vendors)
            hints.append(f"No {platforms} code in {wording.counted(count, 'package')}.")
        can_suggest = installation.gpus and not installation.is_image and result.suggestion is None
        if can_suggest and any(diagnostic.fails for diagnostic in result.diagnostics):
            hints.append("--suggest finds a fix.")
    if not detail.verbose:
        hints.append("-v shows all.")
    if hints:
        yield Paragraph([" ".join(hints)])


def _size(result: Result, detail: Detail) -> Iterator[Block]:
    from kernelscan.report.size import size_report

    size = result.size
    assert size
    yield from size_report(result.packages[0].package, size, detail)
    # Where no set fits, the report has begun with that.
    failures = [each for each in result.shared if each.fails and not size.smallest]
    yield from _remarks(failures, detail)


def _search(result: Result, search: Search, detail: Detail) -> Iterator[Block]:
    """The report of `find`: the release, those that were tried, and the findings of the last."""
    if search.command:
        yield Heading(f"Newest release that works: {search.attempts[-1].version}")
        yield Command(search.command)
    else:
        tried = wording.counted(len(search.attempts), "release")
        more = f"; {search.untried} older ones were not tried (--limit)" if search.untried else ""
        yield Heading(f"No release of {search.requirement} works among the {tried} tried{more}.")
    yield tables.attempt_table(search.attempts)
    if result.packages:
        last = result.packages[-1]
        yield from _assumptions(last.verdicts)
        for verdict in last.verdicts:
            yield from _verdict(last, verdict, detail)
