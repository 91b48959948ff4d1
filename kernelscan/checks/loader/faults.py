"""A fault of the loading check, and the wording that all its kinds share."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelscan import wording
from kernelscan.checks.verdict import Finding, Outcome, Remedy, Rule, Verdict
from kernelscan.model.installation import InstalledSet, SavedFault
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


def to_saved(fault: Fault, installation: InstalledSet, is_of_host: bool) -> SavedFault:
    """A fault that has an outcome, as a report records it."""
    packages, finding = installation.packages, fault.finding
    return SavedFault(
        package=packages[fault.package].title,
        to_change=None if fault.to_change is None else packages[fault.to_change].title,
        rule=finding.rule,
        outcome=finding.outcome or Outcome.FAILS,
        message=finding.message,
        brief=finding.brief,
        is_of_host=is_of_host,
    )


def from_saved(installation: InstalledSet, is_this_machine: bool) -> list[Fault]:
    """The faults that the report of an installation recorded."""
    positions = {package.title: index for index, package in enumerate(installation.packages)}
    faults = []
    for saved in installation.saved_faults or ():
        if saved.package in positions and (is_this_machine or not saved.is_of_host):
            finding = Finding(
                rule=Rule(saved.rule),
                severity="error",
                message=saved.message,
                outcome=Outcome(saved.outcome),
                brief=saved.brief,
            )
            to_change = positions.get(saved.to_change or "")
            faults.append(Fault(positions[saved.package], finding, to_change))
    return faults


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
