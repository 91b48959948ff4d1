"""The loading check of an installation: which packages will not load, and whose fault that is."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan.checks.kernels import roles
from kernelscan.checks.loader import gpu_libraries, mismatched_builds, missing_libraries
from kernelscan.checks.loader.attempt import Attempt, Reach
from kernelscan.checks.loader.entry_points import EntryPoint
from kernelscan.checks.loader.faults import WILL_NOT_LOAD, Fault
from kernelscan.checks.loader.host import Host, host_of
from kernelscan.checks.loader.imports import Importer
from kernelscan.checks.loader.installed_files import LibraryIndex
from kernelscan.checks.loader.load import MissingLibrary
from kernelscan.checks.loader.overwrites import overwrites
from kernelscan.checks.loader.package_facts import facts_about
from kernelscan.checks.remedies import commands_for
from kernelscan.checks.verdict import Outcome, Rule
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import is_extension_path
from kernelscan.model.vendors import Vendor

_log = logging.getLogger(__name__)


def loading_faults(
    installation: InstalledSet, vendor: Vendor, is_this_machine: bool
) -> list[Fault]:
    """The faults that matter on any of a vendor's GPUs, the errors first."""
    index, host = LibraryIndex(installation), host_of(installation, is_this_machine)
    importer = Importer(index, host, vendor)
    found = list(overwrites(index))
    for package in range(len(index.packages)):
        if _is_python_package(package, index):
            found += _PackageCheck(package, index, importer, host, vendor).faults()
    return [_with_commands(fault, installation, host) for fault in _without_repeats(found)]


class _PackageCheck:
    """Decides what the attempts to load one package's entry points mean for the package."""

    def __init__(
        self, package: int, index: LibraryIndex, importer: Importer, host: Host, vendor: Vendor
    ) -> None:
        self._package = package
        self._inventory = index.packages[package]
        self._index = index
        self._importer = importer
        self._host = host
        self._vendor = vendor
        self._attempts = importer.attempts(package)
        primary = [attempt for entry, attempt in self._attempts if entry.is_primary]
        self._has_primary = bool(primary)
        self._a_primary_loads = any(map(self._loads, primary))

    def faults(self) -> Iterator[Fault]:
        for entry, attempt in self._attempts:
            _log_attempt(self._inventory.title, attempt)
            is_only_hope = entry.is_primary and not self._a_primary_loads
            if _is_optional_back_end(attempt) and not is_only_hope:
                continue
            for fault in self._faults_of(attempt):
                yield self._graded(fault, entry, attempt)
            if entry.is_primary and self._host.is_known and self._loads(attempt):
                for fault in self._faults_of(self._importer.first_calls(self._package, attempt)):
                    yield self._as_later_fault(fault)

    def _faults_of(self, attempt: Attempt) -> Iterator[Fault]:
        package, index = self._package, self._index
        if attempt.undefined:
            yield mismatched_builds.undefined_symbols(package, attempt, index)
        if lacking := self._lacking(attempt):
            yield missing_libraries.missing_library(package, attempt, lacking, index)
        elif doubtful := [each for each in attempt.off_path if each.reach is not Reach.PRELOADED]:
            yield missing_libraries.loads_only_if(package, attempt, doubtful, index)
        if fault := mismatched_builds.old_cudnn(package, attempt, index):
            yield fault

    def _loads(self, attempt: Attempt) -> bool:
        return not attempt.undefined and not self._lacking(attempt)

    def _lacking(self, attempt: Attempt) -> list[MissingLibrary]:
        """The libraries that it does not get. An unknown host may have any that is not lost."""
        if self._host.is_known:
            return attempt.not_found
        is_lost = missing_libraries.is_lost_from_installation
        return [each for each in attempt.missing if is_lost(each.name, self._index)]

    def _graded(self, fault: Fault, entry: EntryPoint, attempt: Attempt) -> Fault:
        """An error with its outcome, or as a warning if nobody may ever load its file."""
        finding = fault.finding
        if finding.severity != "error":
            return fault
        if not self._is_certainly_loaded(entry, attempt, finding.rule):
            return self._as_later_fault(fault)
        if self._is_vital(entry, attempt):
            return fault._replace(finding=replace(finding, outcome=Outcome.FAILS))
        brief = finding.brief.replace(WILL_NOT_LOAD, "will load only in part", 1)
        return fault._replace(finding=replace(finding, outcome=Outcome.PARTIAL, brief=brief))

    def _as_later_fault(self, fault: Fault) -> Fault:
        if fault.finding.severity != "error":
            return fault
        message = f"a part of {self._inventory.title} may fail: {fault.finding.message}"
        finding = replace(fault.finding, severity="warning", message=message, inferred=True)
        return fault._replace(finding=finding)

    def _is_certainly_loaded(self, entry: EntryPoint, attempt: Attempt, rule: Rule) -> bool:
        if rule is not Rule.MISSING_LIBRARY:
            return entry.is_primary or is_extension_path(attempt.binary.path)
        if not entry.is_primary:
            return False
        return bool(self._inventory.vendors) or not _is_optional_back_end(attempt)

    def _is_vital(self, entry: EntryPoint, attempt: Attempt) -> bool:
        """Whether the package cannot do without the file that fails."""
        if self._has_primary and not entry.is_primary:
            return False
        if not self._a_primary_loads or facts_about(self._inventory).essential:
            return True
        components = roles.components(self._inventory.seen_by(self._vendor))
        if not components:
            # No kernels tell its core from a feature, and a wrong build is wrong as a whole.
            return bool(attempt.undefined)
        core = {b.path for each in components if each.role is roles.Role.CORE for b in each.builds}
        needers = [each.needed_by for each in attempt.not_found if each.needed_by]
        for path in (*needers, *(symbol.needed_by for symbol in attempt.undefined)):
            file = self._index.at(path)
            if file and file.package == self._package and file.binary.path in core:
                return True
        return False


def _log_attempt(package: str, attempt: Attempt) -> None:
    _log.debug("loading %s of %s", attempt.binary.path, package)
    for library in attempt.loaded:
        _log.debug("  %s is found %s: %s", library.name, library.step.value, library.path)
    for missing in attempt.not_found:
        _log.debug("  %s is not found", missing.name)


def _is_python_package(package: int, index: LibraryIndex) -> bool:
    """Whether Python loads its files. A system's own are loaded by programs of any kind."""
    is_in_site = index.installation.placements[package].base.endswith("-packages")
    return is_in_site or any(is_extension_path(b.path) for b in index.packages[package].binaries)


def _is_optional_back_end(attempt: Attempt) -> bool:
    """Whether it lacks a library that no GPU program needs by itself, such as TensorRT or sox."""
    libraries = (gpu_libraries.identify(each.name) for each in attempt.missing)
    return any(library is None or library.kind == "extra" for library in libraries)


def _without_repeats(faults: Sequence[Fault]) -> list[Fault]:
    """One fault of each rule and cause for a package, and no warning that an error explains."""
    errors = [fault for fault in faults if fault.finding.outcome]
    errors.sort(key=lambda fault: fault.finding.outcome is not Outcome.FAILS)
    broken = {fault.package for fault in errors}
    remedies = {fault.finding.remedy for fault in errors if any(fault.finding.remedy)}
    others = [f for f in faults if f.package not in broken and f.finding.remedy not in remedies]
    distinct: dict[tuple[int, Rule, str], Fault] = {}
    for fault in (*errors, *others):
        finding = fault.finding
        distinct.setdefault((fault.package, finding.rule, finding.brief or finding.message), fault)
    return list(distinct.values())


def _with_commands(fault: Fault, installation: InstalledSet, host: Host) -> Fault:
    # For requirements, the advice says what to change in them.
    is_changed_by_commands = installation.origin.is_installed or installation.container
    if not is_changed_by_commands:
        return fault
    library_path = host.library_path if host.is_known else None
    commands = commands_for(fault.finding.remedy, installation, library_path)
    return fault._replace(finding=replace(fault.finding, commands=tuple(commands)))
