"""A fault of the loading check, and the wording that all its kinds share."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelscan import wording
from kernelscan.checks.verdict import Finding, Outcome, Remedy, Verdict
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory

WILL_NOT_LOAD = "will not load"


class Fault(NamedTuple):
    """A finding about the package at a position, with what has to change."""

    package: int
    finding: Finding
    # Another package, if the fix lies there.
    to_change: int | None = None
    # LD_LIBRARY_PATH or PATH, if the fix lies in no package.
    variable: str | None = None


class Cause(NamedTuple):
    """Why a package does not load, in the user's words, and what to do about it."""

    words: str
    advice: str
    remedy: Remedy = Remedy()
    # As in Fault.
    to_change: int | None = None
    variable: str | None = None

    def fault(self, package: int, finding: Finding, effect: str = WILL_NOT_LOAD) -> Fault:
        """The fault for a finding that has this cause."""
        brief = f"{effect}: {self.words}"
        finding = replace(finding, brief=brief, installer_advice=self.advice, remedy=self.remedy)
        return Fault(package, finding, self.to_change, self.variable)


def with_faults(verdict: Verdict, faults: Sequence[Fault]) -> Verdict:
    """A package's verdict with its loading faults, which come before what its kernels do."""
    if not faults:
        return verdict
    errors = [fault.finding for fault in faults if fault.finding.outcome]
    others = [fault.finding for fault in faults if not fault.finding.outcome]
    if not errors:
        return replace(verdict, findings=(*verdict.findings, *others))
    worst = max(errors, key=lambda finding: finding.outcome or Outcome.NATIVE)
    outcome, summary = worst.outcome or Outcome.FAILS, worst.brief
    if verdict.outcome is Outcome.FAILS and outcome is Outcome.PARTIAL:
        outcome, summary = verdict.outcome, verdict.summary
    # That it has no kernels is beside the point now.
    kept = [each for each in verdict.findings if each.outcome is not Outcome.NO_CUDA_CODE]
    findings = (*errors, *kept, *others)
    return replace(verdict, outcome=outcome, summary=summary, findings=findings, cache_remedy=None)


def reinstalling(package: Inventory) -> tuple[str, Remedy]:
    """The advice and the remedy for a package that has lost files."""
    return f"reinstall {package.title}.", Remedy(reinstall=(pinned(package),))


def replacing_twin(unwanted: Inventory, wanted: Inventory) -> tuple[str, Remedy]:
    """The advice and the remedy for two packages with the same files, of which one is to stay."""
    advice = f"uninstall {unwanted.name}, which takes the shared files along, and then reinstall "
    remedy = Remedy(uninstall=(unwanted.name,), reinstall=(pinned(wanted),))
    return f"{advice}{wanted.title}.", remedy


def pinned(package: Inventory) -> str:
    """The requirement for exactly this release."""
    return f"{package.name}=={package.version}" if package.version else package.name


def path_variable(is_windows: bool) -> str:
    return "PATH" if is_windows else "LD_LIBRARY_PATH"


def file_names(paths: Iterable[str], most: int = 6) -> str:
    return wording.listed(dict.fromkeys(map(posixpath.basename, paths)), most)


def folder_names(folders: Sequence[str], installation: InstalledSet) -> str:
    """Folders in words. The site-packages that holds them all is named once."""
    for placement in installation.placements:
        site = f"{placement.base}/"
        if all(folder.startswith(site) for folder in folders):
            names = wording.joined([folder.removeprefix(site) for folder in folders])
            return f"{names} of {placement.base if placement.is_installed else 'site-packages'}"
    return wording.joined(folders)
