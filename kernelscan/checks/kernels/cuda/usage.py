"""Which modules a package does not use on a GPU. Every such inference is a rule here.

What the driver does with a module is exact. These rules only say that nobody will ask it to.
"""

from __future__ import annotations

from dataclasses import replace

from kernelscan.checks.kernels import embedded, variants
from kernelscan.checks.kernels.cuda import module_kinds
from kernelscan.checks.kernels.decisions import (
    Cause,
    Excuse,
    Judged,
    LibraryResult,
    count,
    excuse_for,
)
from kernelscan.checks.kernels.kernel_families import families, names_an_architecture
from kernelscan.checks.kernels.roles import Role
from kernelscan.checks.verdict import Outcome
from kernelscan.model.inventory import ModuleGroup
from kernelscan.model.targets import SASS

# The faults that do not matter in a module that is never loaded.
_CURABLE = (None, Cause.NO_IMAGE, Cause.PTX_TOO_NEW, Cause.JIT_DISABLED)


def within_library(
    result: LibraryResult, arch: int, is_dependency: bool, helper_limit: int
) -> LibraryResult:
    if result.library.is_unlinked:
        return result
    # Embedded code says nothing about how the fatbins beside it are chosen.
    main = replace(result, judged=tuple(i for i in result.judged if not i.group.embedded))
    bare = replace(result, judged=tuple(i for i in result.judged if i.group.embedded))
    main = _among_fatbins(main, arch, is_dependency)
    if not bare.judged:
        return main
    bare = _among_embedded(bare, bool(main.running), helper_limit)
    return replace(result, judged=main.judged + bare.judged)


def _among_fatbins(result: LibraryResult, arch: int, is_dependency: bool) -> LibraryResult:
    if len(result.judged) < 2:
        return result
    if module_kinds.picks_kernels_per_gpu(result.library) and common_code_loads(result):
        result = result.excusing(_for_other_gpus(result, arch), Excuse.PER_GPU)
        result = result.excusing(_compiled_piecewise(result, is_dependency), Excuse.PIECEWISE)
    return result.excusing(_served_by_siblings(result), Excuse.SIBLINGS)


def _among_embedded(
    result: LibraryResult, has_other_code: bool, helper_limit: int
) -> LibraryResult:
    helpers = [item for item in result.judged if embedded.is_helper(item.group, helper_limit)]
    result = result.excusing(helpers, Excuse.HELPER)
    result = result.excusing(_served_by_siblings(result), Excuse.SIBLINGS)
    if not (has_other_code or result.running):
        return result
    cubins = embedded.cubin_set(result.library)
    chosen_per_gpu = [
        item
        for item in _without_image(result)
        if item.group in cubins or module_kinds.is_marked_special(item.group)
    ]
    return result.excusing(chosen_per_gpu, Excuse.PER_GPU)


def within_package(results: list[LibraryResult], has_compiler: bool) -> list[LibraryResult]:
    groups = [item.group for result in results for item in result.judged]
    if has_compiler or not all(map(variants.is_link_input, groups)):
        results = [result.excusing(_link_inputs(result), Excuse.LINK_INPUT) for result in results]
    main_runs = any(result.running for result in results if result.unit.is_main)
    has_main = any(result.unit.is_main for result in results)
    excused = []
    for result in results:
        if excuse := excuse_for(result.unit):
            result = result.excusing(result.judged, excuse)
        elif (main_runs or not has_main) and _is_optional(result):
            result = result.excusing(_without_image(result), Excuse.OPTIONAL)
        excused.append(result)
    return excused


def common_code_loads(result: LibraryResult) -> bool:
    """Whether most of the modules that are built for the most generations have an image."""
    general = [i for i in result.judged if module_kinds.is_general(i.group)]
    if not general:
        return any(map(_has_image, result.judged))
    widest = max(module_kinds.generations(item.group) for item in general)
    common = [item for item in general if module_kinds.generations(item.group) == widest]
    return 2 * count(list(filter(_has_image, common))) >= count(common)


def _has_image(item: Judged) -> bool:
    return item.decision.cause not in (Cause.NO_IMAGE, Cause.ONLY_LTO, Cause.UNKNOWN_KIND)


def _without_image(result: LibraryResult) -> list[Judged]:
    return [item for item in result.judged if item.decision.cause is Cause.NO_IMAGE]


def _takes_sass(item: Judged) -> bool:
    image = item.decision.image
    return item.decision.outcome.runs and image is not None and image.target.kind == SASS


def _served_by_siblings(result: LibraryResult) -> list[Judged]:
    """Modules whose kernels have a better home in modules that were built for other targets.

    A template that every module instantiates proves nothing, so the targets must not overlap.
    """
    homes = [item for item in result.judged if not item.excuse and _takes_sass(item)]
    served = []
    for item in result.judged:
        decision = item.decision
        if item.excuse or decision.outcome is Outcome.NATIVE or decision.cause not in _CURABLE:
            continue
        if decision.cause is Cause.NO_IMAGE and 2 * item.group.count > result.modules:
            continue  # A stray module is no home for most of a library.
        own = module_kinds.architectures(item.group)
        siblings = [
            families(home.group)
            for home in homes
            if home.decision.outcome < decision.outcome
            and own.isdisjoint(module_kinds.architectures(home.group))
        ]
        wanted = families(item.group)
        homeless = len(wanted.difference(*siblings))
        # Names are only sampled. Where the doubt is about a stall, most of them will do.
        if wanted and (2 * homeless < len(wanted) if decision.image else not homeless):
            served.append(item)
    return served


def _for_other_gpus(result: LibraryResult, arch: int) -> list[Judged]:
    """In a library that picks per GPU: all but the modules that seem to have been forgotten."""
    groups = embedded.main_groups(result.library)
    common = max(groups, key=lambda group: (module_kinds.generations(group), group.count))
    widest = module_kinds.generations(common)
    older = {built // 10 for built in module_kinds.architectures(common) if built < arch}
    narrow = [group for group in groups if 0 < module_kinds.generations(group) < max(widest, 2)]
    has_several_kinds = len(set(map(module_kinds.architectures, narrow))) > 1

    def is_deliberate(group: ModuleGroup) -> bool:
        built = module_kinds.architectures(group)
        if not built or min(built) > arch or module_kinds.is_marked_special(group):
            return True
        if any(map(names_an_architecture, group.kernels)):
            return True
        if module_kinds.generations(group) == 1:
            return has_several_kinds
        # Forgotten code has the common list of targets, but for this GPU.
        is_wide = 2 * module_kinds.generations(group) > widest
        return not (is_wide and older <= {target // 10 for target in built})

    return [item for item in _without_image(result) if is_deliberate(item.group)]


def _compiled_piecewise(result: LibraryResult, is_dependency: bool) -> list[Judged]:
    """As in cuFFT, most of whose kernels are small pieces of PTX on every GPU."""
    has_sass = any(map(_takes_sass, result.running))
    causes = (None, Cause.PTX_TOO_NEW) if has_sass else (None,) if is_dependency else ()
    return [
        item
        for item in result.judged
        if item.decision.cause in causes and module_kinds.is_ptx_as_data(item.group, result.library)
    ]


def _link_inputs(result: LibraryResult) -> list[Judged]:
    is_binary = result.library.kind == "binary"
    return [
        item
        for item in result.judged
        if item.decision.cause is Cause.ONLY_LTO
        or (is_binary and not item.group.registered and module_kinds.has_lto(item.group))
    ]


def _is_optional(result: LibraryResult) -> bool:
    return result.unit.role is not Role.CORE and module_kinds.is_optional(result.library)
