"""The JSON report. report.schema.json describes it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from kernelscan.checks.kernels.rocm import releases
from kernelscan.checks.verdict import InstallationVerdict, Releases, Verdict
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.devices.fleet import machines
from kernelscan.devices.naming import AnyGpu
from kernelscan.model import stored
from kernelscan.model.inventory import NAMES_PER_GROUP, common_use, dotted
from kernelscan.model.stored import Json
from kernelscan.model.targets import capability
from kernelscan.model.vendors import AMD, NVIDIA
from kernelscan.policy.report import PackageReport, Run, Search, Suggestion
from kernelscan.policy.rulings import Ruling
from kernelscan.report.document import Detail
from kernelscan.version import SCHEMA_VERSION, __version__

if TYPE_CHECKING:
    from kernelscan.policy.changes import Diff


def render(run: Run, detail: Detail) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "kernelscan_version": __version__,
        "passed": run.exit_code == 0,
        "packages": [_package(report, detail) for report in run.reports],
        "findings": [_finding(ruling) for ruling in run.rulings],
        "errors": [
            {"source": error.source, "member": error.member or None, "message": error.cause}
            for error in run.errors
        ],
    }
    if run.installation:
        document["overall"] = [_overall(overall) for overall in run.overall]
        document["matrix"] = [
            _matrix_row(row) | {"at_fault": row.at_fault} for row in run.matrix(NVIDIA)
        ]
        if run.judge and AMD in run.judge.vendors:
            rows = run.matrix(AMD)
            document["rocm_matrix"] = [_rocm_row(row) | {"at_fault": row.at_fault} for row in rows]
    if use := common_use(report.package for report in run.reports):
        document["workload"] = {
            "kernels": use.kernels,
            "unmatched": len(use.unmatched),
            "unmatched_kernels": use.unmatched,
            "recorded_on": list(map(capability, sorted(use.archs))),
        }
    if run.fleet:
        document["fleet"] = {
            "unknown_nodes": list(dict.fromkeys(node.name for node in run.fleet.unknown)),
            "other_nodes": run.fleet.others,
        }
    if run.suggestion is not None:
        document["suggestion"] = _suggestion(run.suggestion) if run.suggestion else None
        document["suggestion_message"] = run.suggestion.message
    if run.search:
        document["search"] = _search(run.search)
    return json.dumps(document, indent=2) + "\n"


def _package(report: PackageReport, detail: Detail) -> Json:
    package = report.package
    facts = stored.dump(package, None if detail.all_kernels else NAMES_PER_GROUP)
    for listed, library in zip(facts["rocm_libraries"], package.rocm_libraries, strict=True):
        listed |= _releases(releases.of_library(library, package))
    return {
        **facts,
        **({"layer": report.package.layer} if report.package.layer else {}),
        "passed": report.passed,
        "verdicts": [_verdict(verdict, report) for verdict in report.verdicts],
        "findings": [_finding(ruling) for ruling in report.about(None)],
        "matrix": list(map(_matrix_row, report.matrix(NVIDIA))),
        "rocm_matrix": list(map(_rocm_row, report.matrix(AMD) if package.has_rocm_code else ())),
        **({"diff": _diff(report.diff)} if report.diff else {}),
    }


def _matrix_row(verdict: Verdict) -> Json:
    return {
        "compute_capability": verdict.gpu.compute_capability,
        "outcome": verdict.outcome,
        "minimum_driver": verdict.minimum_driver,
        "stall_seconds": verdict.stall_seconds,
        "typical_stall_seconds": verdict.typical_stall_seconds,
    }


def _rocm_row(verdict: Verdict) -> Json:
    return {
        "target": str(verdict.gpu.target),
        "outcome": verdict.outcome,
        **_releases(verdict.rocm),
    }


def _releases(needed: Releases | None) -> Json:
    return {
        "minimum_rocm": dotted(needed.oldest) if needed else None,
        "last_rocm_major": needed.last_major if needed else None,
    }


def _gpu(gpu: AnyGpu) -> Json:
    return {
        "name": gpu.name,
        "compute_capability": gpu.compute_capability,
        **({"vendor": "amd", "target": gpu.isa} if isinstance(gpu, AmdGpu) else {}),
    }


def _nodes(verdict: Verdict) -> Json:
    return {"nodes": verdict.nodes, "node_count": machines(verdict.nodes)} if verdict.nodes else {}


def _verdict(verdict: Verdict, report: PackageReport) -> Json:
    return {
        "gpu": _gpu(verdict.gpu),
        "driver": verdict.driver,
        **_nodes(verdict),
        "local": verdict.local,
        "outcome": verdict.outcome,
        "summary": verdict.summary,
        "modules": verdict.modules._asdict(),
        "stall_seconds": verdict.stall_seconds,
        "typical_stall_seconds": verdict.typical_stall_seconds,
        "largest_module_seconds": verdict.largest_module_seconds,
        "cache_bytes": verdict.cache_bytes,
        "minimum_driver": verdict.minimum_driver,
        **_releases(verdict.rocm),
        "findings": [_finding(ruling) for ruling in report.about(verdict)],
    }


def _finding(ruling: Ruling) -> Json:
    finding = ruling.finding
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "library": finding.library,
        "message": finding.message,
        "advice": finding.advice,
        "error": finding.error,
        "modules": finding.modules,
        "kernels": finding.kernels,
        "inferred": finding.inferred,
        "fails_check": ruling.fails,
        "ignored_because": ruling.ignored_by.reason if ruling.ignored_by else None,
    }


def _diff(diff: Diff) -> Json:
    return {
        "baseline": {"name": diff.old.name, "version": diff.old.version, "source": diff.old.source},
        "gpus": [
            {"gpu": _gpu(c.new.gpu), "old": c.old.outcome, "new": c.new.outcome, "worse": c.worse}
            for c in diff.gpus
        ],
        "libraries": [
            {
                "old_path": change.old_path,
                "new_path": change.new_path,
                "gained": list(map(str, change.gained)),
                "lost": list(map(str, change.lost)),
            }
            for change in diff.libraries
        ],
        "target_bytes": {size.target: {"old": size.old, "new": size.new} for size in diff.sizes},
    }


def _overall(overall: InstallationVerdict) -> Json:
    return {
        "gpu": _gpu(overall.gpu),
        "driver": overall.driver,
        **_nodes(overall),
        "outcome": overall.outcome,
        "at_fault": overall.at_fault,
        "stall_seconds": overall.stall_seconds,
        "typical_stall_seconds": overall.typical_stall_seconds,
        "minimum_driver": overall.minimum_driver,
        **_releases(overall.rocm),
    }


def _suggestion(suggestion: Suggestion) -> Json:
    return {
        "requirements": suggestion.requirements,
        "command": suggestion.command,
        "checked": suggestion.checked,
    }


def _search(search: Search) -> Json:
    return {
        "requirement": search.requirement,
        "found": search.attempts[-1].version if search.command else None,
        "command": search.command,
        "tried": [attempt.version for attempt in search.attempts],
        "untried": search.untried,
    }
