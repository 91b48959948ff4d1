"""Narrow a package's assessment to what a workload loads."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.kernels import embedded, kernel_names, stall
from kernelscan.checks.kernels.cuda import module_kinds
from kernelscan.checks.kernels.cuda.compilers import ToolChoice
from kernelscan.checks.kernels.cuda.loading import decide
from kernelscan.checks.kernels.decisions import Cause, Excuse, Judged, LibraryResult
from kernelscan.checks.kernels.kernel_families import names_an_architecture
from kernelscan.checks.verdict import Finding, Rule
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Inventory, Library, ModuleGroup, WorkloadUse, common_use
from kernelscan.model.library_names import maker_of

# With fewer lists of targets than this, an odd one is more likely an oversight than a plan.
_KINDS_OF_A_PLAN = 3
# PyTorch builds nine modules in ten alike, and calls the same kernels on every GPU.
_BUILT_ALIKE = 0.85
_NOT_FROM_PTXAS = re.compile(r"nvjet_|cudnn|cutlass|sm\d+_|_Z|.*\W")
_NAMES_SHOWN = 6
_CHOSEN_PER_GPU = (Excuse.PER_GPU, Excuse.OPTIONAL)


def narrowed(result: LibraryResult, use: WorkloadUse, device: Device) -> LibraryResult:
    library = result.library
    if not library.is_used:
        return replace(result, judged=())
    if device.gpu.arch not in use.archs and picks_other_kernels(library):
        return replace(result, counts_in_full=True)
    parents = {_kind(item.group): item for item in result.judged}
    judged = [
        Judged(module, decide(module, library, device), _excuse(module, parents, library))
        for module in library.used
    ]
    launched = {name for module in library.used for name in module.kernels}
    for item in result.judged:
        names = item.group.kernels if item.decision.cause is Cause.LINK_GAP else ()
        if lost := tuple(name for name in names if name in launched):
            judged.append(Judged(replace(item.group, kernels=lost, count=1), item.decision))
    if stall.is_eager(library, device):
        judged = [*result.running, *(item for item in judged if not item.decision.outcome.runs)]
    return replace(result, judged=tuple(judged), is_traced=True)


def picks_other_kernels(library: Library) -> bool:
    """Whether a trace from one GPU says only that the library is used on another."""
    if library.generates_used_code:
        return True
    if not module_kinds.picks_kernels_per_gpu(library) or module_kinds.is_optional(library):
        return False
    kinds = _kinds(library)
    if max(kinds.values()) >= _BUILT_ALIKE * kinds.total():
        return False
    launched = (name for module in library.used for name in module.kernels)
    return len(kinds) >= _KINDS_OF_A_PLAN or any(map(names_an_architecture, launched))


def is_called(tool: ToolChoice, use: WorkloadUse) -> bool:
    """A compiler matters only for kernels that no library holds. Triton's and XLA's are words."""
    if tool.compiler.tool == "nvrtc":
        return bool(use.unmatched)
    return not all(map(_NOT_FROM_PTXAS.match, use.unmatched))


def counted_in_full(result: LibraryResult, device: Device) -> Iterator[Finding]:
    if result.counts_in_full:
        yield Finding(
            rule=Rule.PICKS_PER_GPU,
            severity="note",
            library=result.library.path,
            message=f"the workload uses it, and it may pick other kernels on {device.gpu}, so all "
            f"{wording.counted(result.modules, 'module')} are judged.",
            inferred=True,
        )


def unmatched_kernels(packages: Sequence[Inventory], is_installation: bool) -> Iterator[Finding]:
    use = common_use(packages)
    if not use or not (missing := use.unmatched):
        return
    # Run-time compilers name their kernels with one word.
    precompiled = [n for n in missing if ("<" in n or n.startswith("_Z")) and not maker_of(n)]
    elsewhere = "from another build" if is_installation else "in other packages"
    is_suspect = is_installation and 10 * len(precompiled) > use.kernels
    yield Finding(
        rule=Rule.UNMATCHED_KERNELS,
        severity="warning" if is_suspect else "note",
        message=f"{len(missing)} of the workload's {wording.counted(use.kernels, 'kernel')} "
        "matched nothing: compiled at run time, and so up to a bundled compiler"
        + (f"; or {elsewhere}." if precompiled else "."),
        installer_advice="record the trace with these very packages." if is_suspect else "",
        kernels=tuple(map(kernel_names.shortened, (precompiled or missing)[:_NAMES_SHOWN])),
    )


def _kinds(library: Library) -> Counter[frozenset[int]]:
    """Its modules, by the generations that they are built for."""
    kinds: Counter[frozenset[int]] = Counter()
    for group in embedded.main_groups(library):
        kinds[frozenset(arch // 10 for arch in module_kinds.architectures(group))] += group.count
    return kinds


def _kind(group: ModuleGroup) -> object:
    return group.images, group.registered, group.device_linked, group.embedded


def _excuse(module: ModuleGroup, parents: dict[object, Judged], library: Library) -> Excuse | None:
    """The module was loaded, so only the existence of other kernels for other GPUs excuses it."""
    parent = parents.get(_kind(module))
    if parent is None or parent.excuse in (Excuse.SIBLINGS, Excuse.LINK_INPUT):
        return parent and parent.excuse
    has_a_plan = (
        len(_kinds(library)) >= _KINDS_OF_A_PLAN
        or module_kinds.is_marked_special(module)
        or all(map(names_an_architecture, module.kernels))
    )
    return parent.excuse if has_a_plan and parent.excuse in _CHOSEN_PER_GPU else None
