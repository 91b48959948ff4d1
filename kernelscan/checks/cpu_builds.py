"""The package to blame where nothing is made for a GPU: one that has GPU builds elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelscan.checks.loader.package_facts import facts_about
from kernelscan.checks.verdict import Outcome, Verdict
from kernelscan.model.inventory import Inventory


def find_cpu_builds(packages: Sequence[Inventory]) -> list[int]:
    """The positions of such packages. There are none if any package could use a GPU."""
    if any(package.vendors or package.holds_gpu_files for package in packages):
        return []
    return [index for index, package in enumerate(packages) if facts_about(package).builds_at]


def as_cpu_build(verdict: Verdict, package: Inventory) -> Verdict:
    """The verdict of such a package, with its own error and the place of its GPU builds."""
    facts, platform = facts_about(package), verdict.gpu.vendor.platform
    findings = []
    for finding in verdict.findings:
        if finding.outcome is Outcome.NO_CUDA_CODE:
            finding = replace(
                finding,
                brief=f"was built without {platform}",
                message=f"this build of {package.name} has no {platform} code.",
                error=facts.cpu_build_error,
                installer_advice=f"install a {platform} build from one of the indexes under "
                f"{facts.builds_at}.",
            )
        findings.append(finding)
    return replace(verdict, findings=tuple(findings))
