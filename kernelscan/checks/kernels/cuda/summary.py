"""The reason for a package's outcome, in a few words."""

from __future__ import annotations

from collections.abc import Sequence

from kernelscan.checks.kernels import stall
from kernelscan.checks.kernels.cuda.assessment import Assessment
from kernelscan.checks.kernels.cuda.compiler_findings import named
from kernelscan.checks.kernels.cuda.compilers import Fit
from kernelscan.checks.kernels.decisions import Cause, count
from kernelscan.checks.kernels.findings import file_name
from kernelscan.checks.kernels.roles import Role
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.nvidia import drivers
from kernelscan.devices.nvidia.device import Device


def summarise(
    assessment: Assessment, findings: Sequence[Finding], cost: stall.Stall, device: Device
) -> str:
    if assessment.outcome.runs:
        rules = {finding.rule for finding in findings if finding.severity != "note"}
        remarks = {
            f"{stall.in_words(cost)} on first use": assessment.outcome is not Outcome.NATIVE,
            "can overflow the cache": Rule.CACHE_OVERFLOW in rules,
            "some code may not run": Rule.SPECIALIZED_CODE in rules,
        }
        return "; ".join(remark for remark, holds in remarks.items() if holds)
    broken = [result for result in assessment.libraries if result.gaps]
    if not broken:
        tool = next(tool for tool in assessment.tools if tool.blocks)
        if tool.fit is Fit.PTX_TOO_NEW:
            return f"the PTX of {named(tool.compiler)} is too new for the driver"
        age = "old" if tool.fit in (Fit.OLDER_THAN_GPU, Fit.SAME_MAJOR) else "new"
        return f"its {named(tool.compiler)} is too {age}"
    worst = max(broken, key=lambda result: (result.unit.role is Role.CORE, count(result.gaps)))
    decision = max(worst.gaps, key=lambda item: item.group.count).decision
    if decision.needs:
        return f"needs {drivers.requirement(decision.needs)}"
    if decision.cause is Cause.JIT_DISABLED:
        return "PTX JIT is disabled"
    if decision.cause is Cause.UNKNOWN_KIND:
        return "code of an unknown kind"
    if decision.cause is Cause.UNLINKED:
        return f"{file_name(worst.library)} was never device-linked"
    if assessment.outcome is Outcome.FAILS:
        return "no kernel image"
    name = file_name(worst.library)
    first = min((t for item in worst.judged for t in item.group.targets), key=lambda t: t.arch)
    if first.arch > device.gpu.arch:
        return f"{name} starts at sm_{first.arch}"
    return f"no kernel image in {'part of ' if worst.running else ''}{name}"
