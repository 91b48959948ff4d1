"""Explain what happens to one library."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest

from kernelscan import wording
from kernelscan.devices import drivers
from kernelscan.devices.device import Device
from kernelscan.inventory.model import Library, dotted, targets_of
from kernelscan.inventory.targets import PTX, UNKNOWN, Target
from kernelscan.predict import advice, kernel_names, stall
from kernelscan.predict.loading import Cause
from kernelscan.predict.rollup import Judged, LibraryResult, Role, core_runs, count
from kernelscan.predict.verdict import Finding, Outcome, Rule

_DRIVER_LIMITS = {
    Cause.ZSTD: ("compressed with zstd", advice.INVALID_IMAGE, "pass --compress-mode=speed"),
    Cause.CONCAT: ("packed with nvcc --concat", advice.NO_KERNEL_IMAGE, "leave out --concat"),
    Cause.TILE: ("shipped as Tile IR", advice.NO_KERNEL_IMAGE, "ship SASS as well"),
    Cause.ORIN: ("built for desktop Ampere, not sm_87", advice.NO_KERNEL_IMAGE, "add sm_87"),
}


def gap_findings(
    result: LibraryResult, device: Device, outcome: Outcome, most_kernels: int | None
) -> Iterator[Finding]:
    gaps = result.having(Role.GAP)
    for cause in dict.fromkeys(item.decision.cause for item in gaps):
        items = [item for item in gaps if item.decision.cause is cause]
        rule, message, error, installer, maintainer = _explain_gap(result, items, device)
        yield Finding(
            rule=rule,
            severity="error",
            library=result.library.path,
            message=message,
            installer_advice=installer,
            maintainer_advice=maintainer,
            error=error,
            outcome=outcome,
            modules=count(items),
            kernels=_kernels(items, most_kernels),
        )


def _explain_gap(
    result: LibraryResult, items: Sequence[Judged], device: Device
) -> tuple[Rule, str, str | None, str, str]:
    """The rule, the message, the error, and the fixes for an installer and a maintainer."""
    gpu, driver = device.gpu, device.driver
    which = wording.share(count(items), result.modules)
    decision = max((item.decision for item in items), key=lambda d: d.needs or (0, 0))
    needs = drivers.requirement(decision.needs) if decision.needs else ""
    add_sass = advice.add_sass(gpu.arch)
    if decision.cause is Cause.TOOLKIT:
        return (
            Rule.DRIVER_TOO_OLD,
            f"built with CUDA {dotted(result.library.toolkit or ())}, which needs {needs}, "
            f"not {driver.described}.",
            advice.DRIVER_INSUFFICIENT,
            f"install {needs}, or a build for CUDA {driver.cuda[0]}.",
            f"also publish a build made with CUDA {driver.cuda[0]}.",
        )
    if decision.cause in _DRIVER_LIMITS:
        how, error, fix = _DRIVER_LIMITS[decision.cause]
        return (
            Rule.DRIVER_TOO_OLD,
            f"the code for {gpu} in {which} is {how}, which needs {needs}, not {driver.described}.",
            error,
            f"install {needs}.",
            f"{fix} to support older drivers.",
        )
    if decision.cause is Cause.PTX_TOO_NEW and decision.image:
        return (
            Rule.PTX_TOO_NEW,
            f"no SASS for {gpu} in {which}, and the PTX is version "
            f"{dotted(decision.image.ptx_isa or ())}; {driver.described} compiles up to "
            f"{dotted(driver.ptx_isa)}.",
            advice.UNSUPPORTED_TOOLCHAIN,
            f"install {needs}, or a build with SASS for {gpu.compute_capability}.",
            add_sass,
        )
    if decision.cause is Cause.JIT_DISABLED:
        variable = device.jit.disabled_by
        message = f"only PTX fits {gpu} in {which}, and {variable}=1 forbids compiling it."
        return Rule.JIT_DISABLED, message, advice.JIT_DISABLED, f"unset {variable}.", add_sass
    if decision.cause is Cause.JIT_FORCED:
        return (
            Rule.NO_KERNEL_IMAGE,
            f"{device.jit.forced_by}=1 hides all SASS, and there is no PTX for {gpu} in {which}.",
            advice.NO_KERNEL_IMAGE,
            f"unset {device.jit.forced_by}.",
            advice.add_targets([Target(PTX, gpu.arch)]),
        )
    targets = targets_of(item.group for item in items)
    if decision.cause is Cause.UNKNOWN_KIND:
        unknown = wording.listed(t for t in targets if t.kind.startswith(UNKNOWN))
        return (
            Rule.UNKNOWN_CODE,
            f"no known image for {gpu} in {which}; entries of an unknown kind ({unknown}) "
            "may or may not run.",
            None,
            "update kernelscan, or try it on the GPU.",
            add_sass,
        )
    message = f"no image for {gpu} in {which}, built for {wording.listed(targets, 16)}."
    error = advice.NO_KERNEL_IMAGE
    if specific := [t for t in targets if t.kind == PTX and t.suffix and t.arch < gpu.arch]:
        message += f" Unlike plain PTX, {specific[-1]} does not carry over to this GPU."
    if any(item.group.device_linked for item in items):
        message += (
            f' The driver cannot relink it, so the error may also be "{advice.INVALID_IMAGE}" or '
            '"named symbol not found".'
        )
    return Rule.NO_KERNEL_IMAGE, message, error, advice.other_build(gpu.arch), add_sass


def _kernels(items: Sequence[Judged], most: int | None) -> tuple[str, ...]:
    in_turn = chain.from_iterable(zip_longest(*(item.group.kernels for item in items)))
    return tuple(dict.fromkeys(map(kernel_names.readable, islice(filter(None, in_turn), most))))


def stall_findings(result: LibraryResult, device: Device) -> Iterator[Finding]:
    gpu = device.gpu
    for outcome, rule in ((Outcome.JIT, Rule.PTX_JIT), (Outcome.RECOMPILE, Rule.SASS_RECOMPILE)):
        items = [item for item in result.having(Role.RUNS) if item.decision.outcome is outcome]
        if not items:
            continue
        cost = stall.estimate(item.decision for item in items)
        amount = wording.size(sum(item.decision.stall_bytes for item in items))
        sources = sorted({str(item.decision.image.target) for item in items if item.decision.image})
        verb = "compiles" if outcome is Outcome.JIT else "recompiles"
        kind = "PTX" if outcome is Outcome.JIT else "SASS"
        forced = f" ({device.jit.forced_by}=1 forces it)" if device.jit.forced_by else ""
        seconds = f"{wording.duration_range(cost.seconds)} if all are used"
        if count(items) > 1 and cost.seconds[1] >= 1:
            seconds += f" ({wording.duration_range(cost.largest_module_seconds)} for the largest)"
        yield Finding(
            rule=rule,
            severity="warning",
            library=result.library.path,
            message=f"the driver {verb} {amount} of {wording.listed(sources)} {kind} for {gpu} in "
            f"{wording.share(count(items), result.modules)}{forced}: "
            f"{seconds}, and {wording.size(cost.cache_bytes)} of cache.",
            installer_advice="expect no error but a pause, again in every container with an empty "
            "cache. Keep "
            "CUDA_CACHE_PATH on a persistent volume, or use a build that includes "
            f"{gpu.compute_capability}.",
            maintainer_advice=advice.add_sass(gpu.arch),
            outcome=outcome,
            modules=count(items),
            stall_seconds=cost.seconds,
            inferred=outcome is Outcome.RECOMPILE,
        )


def inference_findings(
    result: LibraryResult, device: Device, newer_than_package: bool, most_kernels: int | None
) -> Iterator[Finding]:
    """Say wherever the roll-up let something pass."""
    gpu = device.gpu
    inferred = partial(Finding, library=result.library.path, inferred=True)
    if items := result.having(Role.FOR_OTHER_GPUS):
        which = wording.share(count(items), result.modules)
        runs = bool(result.having(Role.RUNS))
        reason = (
            "The library holds code for particular GPUs, so it presumably picks what fits."
            if runs
            else "All of it is for particular GPUs, so the package presumably checks before use."
        )
        message = f"no image for {gpu} in {which}. {reason}"
        if newer_than_package or (runs and not core_runs(result)):
            doubt = (
                "this GPU is newer than all SASS in the package"
                if newer_than_package
                else "its most widely built modules are among them"
            )
            yield inferred(
                rule=Rule.SPECIALIZED_CODE,
                severity="warning",
                message=f"{message} But {doubt}, so that choice may be wrong.",
                installer_advice=f"test on this GPU; if it fails, {advice.other_build(gpu.arch)}",
                maintainer_advice=advice.add_sass(gpu.arch),
                error=advice.NO_KERNEL_IMAGE,
                modules=count(items),
                kernels=_kernels(items, most_kernels),
            )
        else:
            yield inferred(
                rule=Rule.SPECIALIZED_CODE, severity="note", message=message, modules=count(items)
            )
    if items := result.having(Role.ON_DEMAND):
        message = (
            f"PTX is kept as data in {wording.share(count(items), result.modules)}, beside SASS "
            f"for {gpu}. It is presumably compiled one piece at a time, and is not in the stall."
        )
        yield inferred(
            rule=Rule.SPECIALIZED_CODE, severity="note", message=message, modules=count(items)
        )
    if items := result.having(Role.LINK_TIME):
        message = (
            f"only LTO-IR in {wording.share(count(items), result.modules)}: input for a run-time "
            "linker, not judged."
        )
        yield inferred(
            rule=Rule.LINK_TIME_CODE, severity="note", message=message, modules=count(items)
        )
    if result.passed_over:
        message = (
            f"judged as the best of {len(result.passed_over) + 1} builds that differ by a tag "
            f"(others: {wording.listed(map(file_name, result.passed_over), 2)}). "
            "The package may load another."
        )
        yield inferred(rule=Rule.ALTERNATIVE_LIBRARIES, severity="note", message=message)


def file_name(library: Library) -> str:
    return library.path if library.path.endswith("*") else posixpath.basename(library.path)
