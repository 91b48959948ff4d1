"""Say wherever inference let something pass, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.kernels import on_demand, stall
from kernelscan.checks.kernels.cuda import advice
from kernelscan.checks.kernels.decisions import Excuse, Judged, LibraryResult, count
from kernelscan.checks.kernels.findings import (
    file_name,
    on_demand_library,
    sample_kernels,
    share_of,
)
from kernelscan.checks.kernels.variants import builds_for
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Inventory, Version, dotted

_OPENINGS = {
    Excuse.SIBLINGS: "no SASS of its own for {gpu} in {which}.",
    Excuse.PER_GPU: "no image for {gpu} in {which}.",
    Excuse.OPTIONAL: "no image for {gpu} in {which}.",
    Excuse.PIECEWISE: "only PTX for {gpu} in {which}.",
    Excuse.LINK_INPUT: "LTO-IR in {which}.",
    Excuse.HELPER: "no SASS for {gpu} in {which}.",
    Excuse.TEST: "no SASS for {gpu} in {which}.",
}


def usage_findings(
    result: LibraryResult,
    package: Inventory,
    device: Device,
    newer_than_package: bool,
    most_kernels: int | None,
) -> Iterator[Finding]:
    for excuse, opening in _OPENINGS.items():
        if not (items := result.excused(excuse)):
            continue
        which = share_of(items, result)
        note = Finding(
            rule=Rule.LINK_TIME_CODE if excuse is Excuse.LINK_INPUT else Rule.SPECIALIZED_CODE,
            severity="note",
            library=result.library.path,
            message=f"{opening.format(gpu=device.gpu, which=which)} {excuse.value}",
            modules=count(items),
            inferred=True,
        )
        is_a_guess = excuse in (Excuse.PER_GPU, Excuse.OPTIONAL)
        if is_a_guess and result.is_traced:
            yield _doubted(note, items, device, most_kernels, "the workload launched these kernels")
        elif is_a_guess and newer_than_package:
            reason = "this GPU is of a later generation than all SASS in the package"
            yield _doubted(note, items, device, most_kernels, reason)
        else:
            yield note
    feature = on_demand.feature_of(result.library, package)
    if feature and (items := result.excused(Excuse.ON_DEMAND)):
        runs = all(item.decision.outcome.runs for item in items)
        outcome = stall.longer_kind(item.decision for item in items) if runs else Outcome.FAILS
        yield on_demand_library(
            feature, result.library.path, outcome, device.gpu, advice.NO_KERNEL_IMAGE
        )


def _doubted(
    note: Finding, items: Sequence[Judged], device: Device, most_kernels: int | None, reason: str
) -> Finding:
    arch = device.gpu.arch
    return replace(
        note,
        severity="warning",
        message=f"{note.message} But {reason}, so that choice may be wrong.",
        installer_advice=f"test on this GPU; if it fails, {advice.other_build(arch)}",
        maintainer_advice=advice.add_sass(arch),
        error=advice.NO_KERNEL_IMAGE,
        kernels=sample_kernels(items, most_kernels),
    )


def chosen_build(result: LibraryResult, cuda: Version | None) -> Iterator[Finding]:
    builds = result.unit.builds
    if len(builds) == 1:
        return
    others = wording.listed((file_name(b) for b in builds if b is not result.library), 2)
    if cuda and len(builds_for(builds, cuda)) < len(builds):
        message = (
            f"of {len(builds)} builds (others: {others}), this one is judged, because the "
            f"installation is for CUDA {dotted(cuda)}."
        )
    else:
        message = (
            f"judged as the best of {len(builds)} builds that differ by a tag (others: {others}). "
            "The package may load another."
        )
    yield Finding(
        rule=Rule.ALTERNATIVE_LIBRARIES,
        severity="note",
        library=result.library.path,
        message=message,
        inferred=True,
    )
