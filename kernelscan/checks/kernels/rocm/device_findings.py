"""Findings about an AMD GPU itself: what was assumed of it, and the GPUs beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.amd import tables
from kernelscan.devices.amd.device import AmdDevice
from kernelscan.devices.amd.gpus import AmdGpu

OutcomeOn = Callable[[AmdGpu], Outcome]


def unknown_gpu(gpu: AmdGpu) -> Iterator[Finding]:
    if gpu.is_uncertain:
        message = f"{gpu.name} is taken as {gpu.processor}, which no source lists; ask rocminfo."
    elif gpu.processor not in tables.processors():
        message = f"{gpu.processor} is not in kernelscan's table, so no generic target matches it."
    else:
        return
    yield Finding(Rule.UNKNOWN_GPU, "note", message=message, inferred=True)


def assumed_features(gpu: AmdGpu, outcome: Outcome, outcome_on: OutcomeOn) -> Iterator[Finding]:
    """Only those on which the outcome depends."""
    for name, is_on in gpu.features.items():
        if name not in dict(gpu.stated):
            other = outcome_on(replace(gpu, stated=(*gpu.stated, (name, not is_on))))
            if other is not outcome:
                yield Finding(
                    rule=Rule.ASSUMED_FEATURE,
                    severity="note",
                    message=f"{gpu} is judged as {gpu.isa}, which is usual. With {name} "
                    f"{'off' if is_on else 'on'} the outcome is {other}.",
                    inferred=True,
                )


def integrated(device: AmdDevice, outcome: Outcome, outcome_on: OutcomeOn) -> Iterator[Finding]:
    if device.discrete is not None and not outcome.runs:
        yield Finding(
            rule=Rule.INTEGRATED_GPU,
            severity="warning",
            message=f"the integrated {device.gpu} comes first, so programs use it.",
            installer_advice=f"set ROCR_VISIBLE_DEVICES={device.discrete} to use the other GPU.",
        )
    for gpu in device.idle if outcome.runs else ():
        if not outcome_on(gpu).runs:
            yield Finding(
                rule=Rule.INTEGRATED_GPU,
                severity="warning",
                message=f"there is no code for the integrated {gpu}, which comes later and is not "
                "judged. ROCm 6.3 runs beside such a GPU, and 6.0 crashes.",
                installer_advice="hide it with ROCR_VISIBLE_DEVICES.",
            )
