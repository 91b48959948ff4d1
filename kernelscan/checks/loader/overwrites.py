"""The findings for packages that write the same files, and for recorded files that are gone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from kernelscan import wording
from kernelscan.checks.kernels import roles
from kernelscan.checks.loader.faults import Cause, Fault, file_names, reinstalling, replacing_twin
from kernelscan.checks.loader.installed_files import LibraryIndex
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.model.inventory import Inventory, is_extension_path

# A package that has lost all of its binaries is known by its name alone.
_SAYS_GPU = re.compile(r"[-_](gpu|cuda\d*x?|cu\d\d|rocm)(?![a-z])|^nvidia[-_]", re.IGNORECASE)


def overwrites(index: LibraryIndex) -> Iterator[Fault]:
    """What the records of an installation say about files that are not the recorded ones."""
    titles = {package.title: position for position, package in enumerate(index.packages)}
    for loser, placement in enumerate(index.installation.placements):
        by_winner: dict[int, list[str]] = defaultdict(list)
        for path, title in placement.overwritten:
            if title in titles:
                by_winner[titles[title]].append(path)
        for winner, paths in by_winner.items():
            yield _overwritten(loser, winner, paths, index)
        gone = [path for path in placement.missing if not roles.is_test(path)]
        if gone and _is_for_gpus(index.packages[loser]):
            yield _gone(loser, gone, index)
    shared: dict[tuple[int, int], list[str]] = defaultdict(list)
    for path, packages in index.installation.collisions:
        for pair in combinations(packages, 2):
            shared[pair].append(path)
    for (one, other), paths in shared.items():
        # Either may win, so the order that does the harm is the one that is reported.
        if _is_for_gpus(index.packages[one]):
            yield _collision(one, other, paths, index)
        else:
            yield _collision(other, one, paths, index)


def _overwritten(loser: int, winner: int, paths: Sequence[str], index: LibraryIndex) -> Fault:
    lost, other = index.packages[loser], index.packages[winner]
    message = f"{other.title} has overwritten {file_names(paths, 3)} of {lost.title}."
    if _is_for_gpus(lost) and not _is_preferred(winner, loser, index):
        advice, remedy = replacing_twin(other, lost)
    else:
        advice, remedy = replacing_twin(lost, other)
    finding = _finding(loser, paths, message, index)
    if _loses_its_gpu_code(lost, other, paths):
        words = f"{other.title}, which is for the CPU, has overwritten it"
        cause = Cause(words, advice, remedy, to_change=winner)
        return cause.fault(loser, _as_error(finding), "will not use the GPU")
    return Fault(loser, replace(finding, installer_advice=advice, remedy=remedy))


def _collision(loser: int, winner: int, paths: Sequence[str], index: LibraryIndex) -> Fault:
    lost, other = index.packages[loser], index.packages[winner]
    message = (
        f"{lost.title} and {other.title} both install {file_names(paths, 3)}, and the one that is "
        "installed last wins."
    )
    finding = _finding(loser, paths, message, index)
    if not _loses_its_gpu_code(lost, other, paths):
        return Fault(loser, replace(finding, installer_advice="install only one of them."))
    advice = f"leave out {other.name}."
    if requirers := [index.packages[each].name for each in index.requirers_of(winner)]:
        advice = f"leave out {other.name}, which comes with {wording.listed(requirers, 2)}."
    words = f"{other.title}, which is for the CPU, installs the same files"
    cause = Cause(words, advice, replacing_twin(other, lost)[1], to_change=winner)
    return cause.fault(loser, _as_error(finding), "may not use the GPU")


def _gone(loser: int, paths: Sequence[str], index: LibraryIndex) -> Fault:
    """An error if its Python code has nothing left to import, and otherwise a warning.

    A deleted library that something needs is reported where it is missed.
    """
    package = index.packages[loser]
    message = (
        f"{package.title} has lost {file_names(paths, 3)}, as when another package with the same "
        "files is uninstalled."
    )
    finding = _finding(loser, paths, message, index)
    if any(map(_is_module, paths)) and not _has_module(package):
        finding = _as_error(finding)
    cause = Cause("some of its files have been deleted", *reinstalling(package))
    return cause.fault(loser, finding)


def _finding(loser: int, paths: Sequence[str], message: str, index: LibraryIndex) -> Finding:
    """A warning about a package for GPUs, and a note about any other."""
    return Finding(
        rule=Rule.OVERWRITTEN_FILES,
        severity="warning" if _is_for_gpus(index.packages[loser]) else "note",
        library=paths[0].removeprefix(f"{index.installation.placements[loser].base}/"),
        message=message,
    )


def _as_error(finding: Finding) -> Finding:
    return replace(finding, severity="error", outcome=Outcome.FAILS)


def _loses_its_gpu_code(loser: Inventory, winner: Inventory, paths: Sequence[str]) -> bool:
    """Whether a build for the CPU replaces the files through which a GPU build is used."""
    if not _is_for_gpus(loser) or _is_for_gpus(winner):
        return False
    return any(map(_is_module, paths)) or not _has_module(loser)


def _is_preferred(winner: int, loser: int, index: LibraryIndex) -> bool:
    """Whether something requires the winner and nothing the loser, as after an upgrade."""
    is_gpu_build = _is_for_gpus(index.packages[winner])
    return is_gpu_build and bool(index.requirers_of(winner)) and not index.requirers_of(loser)


def _is_for_gpus(package: Inventory) -> bool:
    return bool(package.vendors or _SAYS_GPU.search(package.name))


def _has_module(package: Inventory) -> bool:
    return any(_is_module(binary.path) for binary in package.binaries)


def _is_module(path: str) -> bool:
    return is_extension_path(path) or "pybind" in path
