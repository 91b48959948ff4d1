"""Decide every bundle of a package, in the builds that it would load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernelscan.checks.kernels import variants
from kernelscan.checks.kernels.decisions import Cause, Decision, Judged, LibraryResult, count
from kernelscan.checks.kernels.rocm import releases, usage
from kernelscan.checks.kernels.rocm.loading import decide
from kernelscan.checks.kernels.roles import Component
from kernelscan.checks.kernels.rollup import outcome_of
from kernelscan.checks.verdict import Outcome, Releases, joint_releases
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.model.inventory import Inventory, Library, Version


class Setting(NamedTuple):
    """Where a package runs."""

    gpu: AmdGpu
    # The release that is loaded, if that is known.
    runtime: Version | None = None
    # The one by which a package chooses among its builds.
    chooses_by: Version | None = None


class Choice(NamedTuple):
    """The build of a library that is judged."""

    result: LibraryResult
    # Of the builds that it could be, those that do as well, with it, and those that do worse.
    equals: tuple[Library, ...]
    worse: tuple[Library, ...]
    needs: Releases | None


class Assessment(NamedTuple):
    outcome: Outcome
    choices: tuple[Choice, ...]

    @property
    def libraries(self) -> list[LibraryResult]:
        return [choice.result for choice in self.choices]

    @property
    def needs(self) -> Releases | None:
        return joint_releases(choice.needs for choice in self.choices)


def assess(
    package: Inventory, units: Sequence[Component], setting: Setting, strict: bool
) -> Assessment:
    if strict:
        builds = ((build, unit) for unit in units for build in unit.builds)
        choices = [_best([_decided(b, unit, package, setting)], package) for b, unit in builds]
    else:
        choices = [_loaded_build(unit, package, setting) for unit in units]
        results = usage.within_package([choice.result for choice in choices])
        choices = [c._replace(result=result) for c, result in zip(choices, results, strict=True)]
    return Assessment(outcome_of([choice.result for choice in choices]), tuple(choices))


def _loaded_build(unit: Component, package: Inventory, setting: Setting) -> Choice:
    builds, version = unit.builds, setting.chooses_by
    if version and version[1] == releases.ANY_MINOR:
        same_major = (b for b in builds if (variants.built_for(b) or version)[0] == version[0])
        builds = tuple(same_major) or builds
    else:
        builds = variants.builds_for(builds, version)
    results = [usage.within_library(_decided(build, unit, package, setting)) for build in builds]
    return _best(results, package)


def _decided(
    library: Library, unit: Component, package: Inventory, setting: Setting
) -> LibraryResult:
    judged = []
    for group in library.judged_groups:
        decision = decide(group, setting.gpu)
        if setting.runtime and decision.outcome.runs and decision.image:
            needs = releases.needed([decision.image], library, package)
            if needs and (tag := _tag(library, unit)):
                needs = needs._replace(last_major=tag[0])
            if needs and not releases.allows(needs, setting.runtime):
                decision = Decision(Outcome.FAILS, Cause.RELEASE, image=decision.image)
        judged.append(Judged(group, decision))
    return LibraryResult(library, unit, tuple(judged))


def _best(results: Sequence[LibraryResult], package: Inventory) -> Choice:
    def badness(result: LibraryResult) -> tuple[float, bool, Outcome]:
        return (
            count(result.gaps) / result.modules,
            # Another release is the easier fix, so name the build that needs only that.
            any(item.decision.cause is not Cause.RELEASE for item in result.gaps),
            max((item.decision.outcome for item in result.running), default=Outcome.NATIVE),
        )

    ordered = sorted(results, key=lambda result: variants.built_for(result.library) or (0, 0))
    scored = [(badness(result), result) for result in ordered]
    least = min(score for score, _ in scored)
    equals = [result for score, result in scored if score == least]
    best = equals[-1] if least[1] else equals[0]
    images = (i.decision.image for i in best.judged if i.decision.image and not i.excuse)
    needs = releases.needed(images, best.library, package)
    first, last = (_tag(result.library, result.unit) for result in (best, equals[-1]))
    if needs and first and last:
        needs = Releases(max(needs.oldest, first), last[0])
    worse = tuple(result.library for score, result in scored if score != least)
    return Choice(best, tuple(result.library for result in equals), worse, needs)


def _tag(library: Library, unit: Component) -> Version | None:
    """A package with a build for each release loads none of another major version."""
    return variants.rocm_tag(library.path) if unit.builds[1:] else None
