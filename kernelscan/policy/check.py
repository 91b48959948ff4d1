"""The one check: from wheels or an installation to a result of plain data.

A wheel is an installation of one package. The kernels are predicted for each GPU, the findings of
every check are collected, and the gate decides which of them fail.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan.checks.kernels.cuda.workload import unmatched_kernels
from kernelscan.checks.kernels.findings import outside_links, unread_files
from kernelscan.checks.mismatches import mismatches
from kernelscan.checks.verdict import Contribution, Finding, InstallationVerdict, Outcome
from kernelscan.errors import ReadError
from kernelscan.policy import describe, findings, gate
from kernelscan.policy.prediction import Prediction
from kernelscan.policy.result import Diagnostic, Diff, PackageResult, Result
from kernelscan.policy.settings import Settings
from kernelscan.policy.subject import Include, Subject


def check(
    subjects: Sequence[Subject],
    include: Include,
    *,
    errors: Sequence[ReadError] = (),
    warnings: Sequence[Finding] = (),
) -> Result:
    """Check any number of wheels, each on its own, or one installation.

    `errors` are inputs that could not be read, and `warnings` are about the caller's settings.
    """
    if not subjects:
        return Result(errors=tuple(errors))
    predictions = [Prediction(subject, include.all_kernels) for subject in subjects]
    settings = predictions[0].settings
    packages: list[PackageResult] = []
    shared = gate.apply(_input_findings(predictions), settings)
    installation = None
    for prediction in predictions:
        diff = _compare_wheels(prediction.subject)
        diagnostics = _diagnose(prediction, diff)
        packages += describe.packages(prediction, diagnostics, diff, include)
        shared += [diagnostic for diagnostic in diagnostics if diagnostic.package is None]
        if not prediction.subject.is_wheel:
            installation = describe.installation(prediction, include)
            shared = _compare_installations(prediction) + shared
    if not subjects[0].is_wheel_diff:
        shared += gate.apply(gate.unused_ignores(packages, shared, settings), settings)
    shared += gate.apply(warnings, settings)
    return Result(
        packages=tuple(packages),
        shared=tuple(shared),
        errors=(*errors, *(error for subject in subjects for error in subject.errors)),
        installation=installation,
    )


def _diagnose(prediction: Prediction, diff: Diff | None) -> list[Diagnostic]:
    """Every finding about one subject, held against its settings."""
    subject, settings = prediction.subject, prediction.settings
    diagnostics = []
    for verdict in prediction.verdicts:
        diagnostics += _diagnose_gpu(subject, verdict, settings)
    diagnostics += gate.apply(
        _subject_findings(prediction, diff), settings, package=subject.own_package
    )
    for index in range(len(prediction.packages)):
        diagnostics += gate.apply(_package_findings(prediction, index), settings, package=index)
    if subject.only_regressions and not subject.is_wheel:
        # The regressions of an installation are added later, and nothing else may fail.
        return [replace(diagnostic, fails=False) for diagnostic in diagnostics]
    return diagnostics


def _diagnose_gpu(
    subject: Subject, overall: InstallationVerdict, settings: Settings
) -> list[Diagnostic]:
    """The findings of the kernel check on one GPU: each package's, and then those of the whole."""
    diagnostics = []
    for index, contribution in enumerate(overall.contributions):
        counted = _counted_findings(contribution, subject, settings)
        diagnostics += gate.apply(counted, settings, contribution.verdict, index)
    too_long = gate.stall_over_limit(diagnostics, overall.gpu, settings)
    if subject.is_wheel:
        return diagnostics + gate.apply(too_long, settings, overall.contributions[0].verdict, 0)
    return diagnostics + gate.apply([*too_long, *overall.shared_findings], settings, overall)


def _counted_findings(
    contribution: Contribution, subject: Subject, settings: Settings
) -> Iterator[Finding]:
    """A package's findings, each counting for no more than the package does in its subject."""
    effect = contribution.effect
    for finding in contribution.verdict.findings:
        if subject.is_wheel:
            # Nothing else is installed that could make up for it.
            effect = finding.outcome
        if finding.outcome is None:
            yield finding
        elif effect is None:
            yield replace(finding, outcome=Outcome.NATIVE, stall_seconds=(0, 0))
        elif effect is Outcome.NO_CUDA_CODE and not settings.devices:
            # A package need not have code for a GPU that was only detected.
            yield finding.without_effect()
        elif finding.outcome.runs or finding.outcome <= effect:
            yield finding
        else:
            yield replace(finding, outcome=effect)


# Findings that hold on any GPU join in one of the next three functions, by what they are about.


def _package_findings(prediction: Prediction, index: int) -> Iterator[Finding]:
    """The findings about one package's files."""
    package = prediction.packages[index]
    # A verdict already says what was not judged for its vendor.
    if not prediction.verdicts:
        for vendor in prediction.vendors:
            yield from prediction.checks.package_checks[index].not_judged(vendor)
        # What is wrong inside an installation fails without a GPU too.
        faults = prediction.checks.loading_faults(prediction.vendors[0])
        yield from (fault.finding for fault in faults if fault.package == index)
    yield from unread_files(package, prediction.settings.strict)
    yield from outside_links(package)


def _subject_findings(prediction: Prediction, diff: Diff | None) -> Iterator[Finding]:
    """The findings about a wheel or an installation as a whole."""
    subject = prediction.subject
    yield from findings.no_gpu(prediction)
    yield from findings.no_gpu_code(prediction)
    if subject.is_wheel:
        yield from findings.wrong_targets(prediction.packages[0], prediction.settings)
        yield from findings.too_large(prediction.packages[0], prediction.settings.max_bytes)
    yield from findings.driver_too_old(prediction)
    if diff:
        yield from diff.findings
    elif subject.old_wheels:
        yield findings.NO_COUNTERPART


def _input_findings(predictions: Sequence[Prediction]) -> Iterator[Finding]:
    """The findings about how the inputs fit together: the packages, a workload and a fleet."""
    first = predictions[0]
    subject = first.subject
    if subject.is_wheel_diff:
        # The old wheel may be for another vendor, so no node is left out.
        yield from findings.doubtful_nodes(subject.settings)
        return
    if subject.is_wheel:
        yield from findings.inconsistent_wheels(predictions)
    else:
        yield from mismatches(subject.installation, first.vendors[0])
    packages = [package for prediction in predictions for package in prediction.packages]
    yield from unmatched_kernels(packages, not subject.is_wheel)
    yield from findings.doubtful_nodes(first.settings)


def _compare_wheels(subject: Subject) -> Diff | None:
    """The changes from a wheel's baseline. None if it has none, or none is its counterpart."""
    if not subject.old_wheels:
        return None
    # Imported late, because most runs have no baseline.
    from kernelscan.policy.diff import compare_wheels

    return compare_wheels(subject)


def _compare_installations(prediction: Prediction) -> list[Diagnostic]:
    """The regressions from an installation's baseline."""
    old = prediction.subject.old_installation
    if old is None:
        return []
    from kernelscan.policy.diff import compare_installations

    return gate.apply(compare_installations(old, prediction), prediction.settings)
