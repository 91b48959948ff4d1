"""What the HIP runtime does with one bundle. Nothing here is inferred from structure."""

from __future__ import annotations

from kernelscan.checks.kernels.decisions import Cause, Decision
from kernelscan.checks.verdict import Outcome
from kernelscan.devices.amd import tables
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.model.inventory import Image, ModuleGroup
from kernelscan.model.targets import SPIRV, Target, features_of, processor_of

_UNREADABLE_PACKING = 1


def decide(group: ModuleGroup, gpu: AmdGpu) -> Decision:
    """The GPU's own processor, then its generic family, then SPIR-V."""
    usable = [image for image in group.images if not image.empty]
    settings, near_miss = gpu.features, None
    for wanted in filter(None, (gpu.processor, tables.described(gpu.processor).generic, SPIRV)):
        for image in (image for image in usable if processor_of(image.target) == wanted):
            if not _suits(image.target, settings):
                near_miss = near_miss or image
            elif image.packing == _UNREADABLE_PACKING:
                return Decision(Outcome.FAILS, Cause.FIRST_PACKING, image=image)
            else:
                return Decision(Outcome.JIT if wanted == SPIRV else Outcome.NATIVE, image=image)
    return Decision(Outcome.FAILS, Cause.FEATURE if near_miss else Cause.NO_IMAGE, image=near_miss)


def is_generic(image: Image) -> bool:
    return processor_of(image.target).endswith("-generic")


def processors_of(group: ModuleGroup) -> frozenset[str]:
    return frozenset(processor_of(image.target) for image in group.images)


def _suits(target: Target, settings: dict[str, bool]) -> bool:
    return all(settings.get(name, False) == is_on for name, is_on in features_of(target).items())
