"""The JSON report. report.schema.json describes it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from kernelscan.devices.gpus import Gpu
from kernelscan.fleets.nodes import machines
from kernelscan.gate.report import PackageReport, Run, Search, Suggestion
from kernelscan.gate.rulings import Ruling
from kernelscan.inventory import stored
from kernelscan.inventory.model import NAMES_PER_GROUP, common_use
from kernelscan.inventory.stored import Json
from kernelscan.inventory.targets import capability
from kernelscan.predict.verdict import InstallationVerdict, Verdict
from kernelscan.render.document import Detail
from kernelscan.version import SCHEMA_VERSION, __version__

if TYPE_CHECKING:
    from kernelscan.gate.diff import Diff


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
        document["matrix"] = [_matrix_row(row) | {"at_fault": row.at_fault} for row in run.matrix()]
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
    return {
        **stored.dump(report.package, None if detail.all_kernels else NAMES_PER_GROUP),
        **({"layer": report.package.layer} if report.package.layer else {}),
        "passed": report.passed,
        "verdicts": [_verdict(verdict, report) for verdict in report.verdicts],
        "findings": [_finding(ruling) for ruling in report.about(None)],
        "matrix": list(map(_matrix_row, report.matrix)),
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


def _gpu(gpu: Gpu) -> Json:
    return {"name": gpu.name, "compute_capability": gpu.compute_capability}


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
