"""The log of what a run read and decided, which --debug shows for a bug report."""

from __future__ import annotations

import logging

from kernelscan.model.inventory import Inventory, dotted
from kernelscan.policy.result import Diagnostic, Result

_log = logging.getLogger(__name__)


def log_result(result: Result) -> None:
    if not _log.isEnabledFor(logging.DEBUG):
        return
    for each in result.packages:
        _log_package(each.package)
        for verdict in each.verdicts:
            _log.debug("judged %s on %s: %s", verdict.package, verdict.device, verdict.label)
        for diagnostic in each.diagnostics:
            _log_diagnostic(diagnostic)
    for diagnostic in result.shared:
        _log_diagnostic(diagnostic)
    for overall in result.installation.verdicts if result.installation else ():
        at_fault = ", ".join(overall.at_fault) or "none"
        _log.debug("judged all on %s: %s; at fault: %s", overall.device, overall.label, at_fault)
    _log.debug("the exit code is %d", result.exit_code)


def _log_package(package: Inventory) -> None:
    _log.debug("read %s from %s: %d binaries", package.title, package.source, len(package.binaries))
    for library in (*package.libraries, *package.rocm_libraries):
        targets = " ".join(f"{target}:{count}" for target, count in library.targets.items())
        toolkit = f", built with {dotted(library.toolkit)}" if library.toolkit else ""
        _log.debug("  %s has modules for %s%s", library.path, targets, toolkit)
    for compiler in package.compilers:
        _log.debug("  %s: %s %s", compiler.path, compiler.tool, dotted(compiler.version or ()))


def _log_diagnostic(diagnostic: Diagnostic) -> None:
    finding = diagnostic.finding
    level = "ignored" if diagnostic.ignored_by else diagnostic.level
    _log.debug("  %s[%s] %s", level, finding.rule, finding.headline)
