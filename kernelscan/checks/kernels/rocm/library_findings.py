"""Explain what happens to one library on an AMD GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.kernels import on_demand, variants
from kernelscan.checks.kernels.decisions import Cause, Excuse, Judged, LibraryResult, count
from kernelscan.checks.kernels.findings import (
    TRY_FIND,
    file_name,
    on_demand_library,
    sample_kernels,
    share_of,
)
from kernelscan.checks.kernels.rocm import advice, releases
from kernelscan.checks.kernels.rocm.assessment import Choice, Setting
from kernelscan.checks.kernels.rocm.loading import is_generic
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.devices.amd.tables import XNACK
from kernelscan.model.inventory import Inventory, Library, dotted
from kernelscan.model.targets import features_of, in_order

_FROM_SOURCE = "This was read in HIP's source, and not measured."
# Up to this major version, HIP loads every bundle as the program starts.
_LAST_EAGER = 5
_MOST_TARGETS = 18


def gap_findings(
    choice: Choice, package: Inventory, setting: Setting, outcome: Outcome, most_kernels: int | None
) -> Iterator[Finding]:
    gaps = choice.result.gaps
    for cause in dict.fromkeys(item.decision.cause for item in gaps):
        items = [item for item in gaps if item.decision.cause is cause]
        if cause is Cause.RELEASE:
            finding = _wrong_release(choice, setting)
        elif cause is Cause.FIRST_PACKING:
            finding = _first_packing(share_of(items, choice.result))
        else:
            finding = _no_image(choice.result, items, package, setting.gpu)
        yield replace(
            finding,
            library=choice.result.library.path,
            outcome=outcome,
            modules=count(items),
            kernels=sample_kernels(items, most_kernels),
        )


def _no_image(
    result: LibraryResult, items: Sequence[Judged], package: Inventory, gpu: AmdGpu
) -> Finding:
    which, wanted = share_of(items, result), gpu.target
    linked = releases.linked_major(result.library, package)
    aborts = linked is not None and linked <= _LAST_EAGER
    is_launched = items[0].group.registered and not aborts
    installer = advice.other_build(wanted)
    if near := items[0].decision.image:
        message = (
            f"the code for {wanted} in {which} is for {near.target}, and this GPU is {gpu.isa}."
        )
        named = features_of(near.target)
        if {name for name in named if named[name] != gpu.features.get(name)} == {XNACK}:
            installer = f"set HSA_XNACK={int(named[XNACK])}, or {installer}"
    else:
        held = {image.target for item in items for image in item.group.images if not image.empty}
        built = wording.listed(in_order(held), _MOST_TARGETS)
        what = f"built for {built}" if built else "whose entries are empty or unlinked"
        message = f"no code for {gpu} in {which}, {what}."
    if aborts and result.running:
        message += f" ROCm {linked} may abort at start-up, whichever kernels are used."
    return Finding(
        rule=Rule.NO_KERNEL_IMAGE,
        severity="error",
        message=message,
        installer_advice=installer,
        maintainer_advice=advice.add_targets([wanted]),
        error=advice.INVALID_FUNCTION if is_launched else advice.NO_BINARY,
        brief=f"has no code for this GPU ({gpu.isa if near else wanted})",
    )


def _wrong_release(choice: Choice, setting: Setting) -> Finding:
    has = dotted(setting.runtime or ())
    return Finding(
        rule=Rule.WRONG_ROCM,
        severity="error",
        message=f"its code for {setting.gpu} needs ROCm {choice.needs}, not {has}.",
        installer_advice=f"install ROCm {choice.needs}, or a build for ROCm {has}.{TRY_FIND}",
        maintainer_advice=f"also publish a build made with ROCm {has}.",
        inferred=True,
        brief=f"needs ROCm {choice.needs}",
    )


def _first_packing(which: str) -> Finding:
    return Finding(
        rule=Rule.UNLOADABLE_BUNDLE,
        severity="error",
        message=f"LLVM 18's format compresses {which}. HIP 5.2, 6.0 and 6.3 cannot open that, and "
        "later releases were not tried.",
        installer_advice=f"use another release.{TRY_FIND}",
        maintainer_advice="build with a newer compiler, or without --offload-compress.",
        inferred=True,
        brief="is compressed in a format that HIP cannot open",
    )


def fallback_findings(result: LibraryResult, gpu: AmdGpu) -> Iterator[Finding]:
    """Code that runs without being for this very processor."""
    path, fix = result.library.path, advice.add_targets([gpu.target])
    generic = [i for i in result.running if i.decision.image and is_generic(i.decision.image)]
    if generic and (image := generic[0].decision.image):
        # The runtime asks for the family with the GPU's sramecc setting, which it does not have.
        is_doubtful = gpu.processor == "gfx906"
        doubt = " HIP may refuse it on gfx906, for that GPU's sramecc setting." * is_doubtful
        yield Finding(
            rule=Rule.GENERIC_TARGET,
            severity="warning" if is_doubtful else "note",
            library=path,
            message=f"{image.target} serves {gpu} in {share_of(generic, result)}, probably from "
            f"ROCm 6.4 on. {_FROM_SOURCE}{doubt}",
            maintainer_advice=fix * is_doubtful,
            modules=count(generic),
            inferred=True,
        )
    if compiled := [item for item in result.running if item.decision.outcome is Outcome.JIT]:
        yield Finding(
            rule=Rule.SPIRV_JIT,
            severity="warning",
            library=path,
            message=f"the runtime compiles SPIR-V for {gpu} in {share_of(compiled, result)}, from "
            f"ROCm 6.4 on; how long that takes is not known. {_FROM_SOURCE}",
            installer_advice=f"expect a pause, or {advice.other_build(gpu.target)}",
            maintainer_advice=fix,
            outcome=Outcome.JIT,
            modules=count(compiled),
            inferred=True,
        )


def usage_findings(result: LibraryResult, package: Inventory, gpu: AmdGpu) -> Iterator[Finding]:
    feature = on_demand.feature_of(result.library, package)
    for excuse in Excuse:
        items = result.excused(excuse)
        if items and feature and excuse is Excuse.ON_DEMAND:
            outcome = max(item.decision.outcome for item in items)
            yield on_demand_library(
                feature, result.library.path, outcome, gpu, advice.INVALID_FUNCTION
            )
        elif items:
            yield Finding(
                rule=Rule.SPECIALIZED_CODE,
                severity="note",
                library=result.library.path,
                message=f"no code for {gpu} in {share_of(items, result)}. {excuse.value}",
                modules=count(items),
                inferred=True,
            )


def chosen_build(choice: Choice, setting: Setting) -> Iterator[Finding]:
    result, version = choice.result, setting.chooses_by
    if (total := len(result.unit.builds)) == 1:
        return
    # Builds that are named after GPUs are meant to differ.
    depends_on_release = bool(choice.worse and variants.rocm_tag(result.library.path))
    if len(choice.equals) + len(choice.worse) == 1 and version:
        release = version[0] if version[1] == releases.ANY_MINOR else dotted(version)
        message = f"of {total} builds, this is the one that is loaded with ROCm {release}."
    elif depends_on_release:
        message = (
            f"the builds for {_names(choice.equals)} have code for {setting.gpu} that those for "
            f"{_names(choice.worse)} lack. The package loads the one for your ROCm."
        )
    else:
        message = (
            f"judged as the best of {total} builds that differ by a tag: {_names(choice.equals)}."
        )
    yield Finding(
        rule=Rule.ALTERNATIVE_LIBRARIES,
        severity="warning" if depends_on_release else "note",
        library=result.library.path,
        message=message,
        installer_advice=f"use ROCm {choice.needs}." * depends_on_release,
        inferred=True,
    )


def _names(builds: Sequence[Library]) -> str:
    tags = [variants.rocm_tag(build.path) for build in builds]
    if all(tags):
        return f"ROCm {wording.listed((dotted(tag) for tag in tags if tag), 8)}"
    return wording.listed(map(file_name, builds), 3)
