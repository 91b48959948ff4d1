"""Check the targets that a package holds against those that were asked for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.kernels import embedded, variants
from kernelscan.checks.kernels.kernel_families import families
from kernelscan.checks.kernels.package import backend_of
from kernelscan.checks.verdict import Finding, Rule
from kernelscan.model.inventory import Inventory, Library, ModuleGroup, bytes_per_target, targets_of
from kernelscan.model.targets import PTX, Target


def missing_targets(
    inventory: Inventory, required: Sequence[Target], strict: bool
) -> Iterator[Finding]:
    """The targets are all of one vendor, and the inventory is as that vendor sees it."""
    backend = backend_of(required[0].vendor)
    limit = 0 if strict else embedded.helper_limit(inventory)
    units = [
        u for u in variants.group_builds(inventory) if not embedded.has_only_helpers(u[0], limit)
    ]
    own = [unit for unit in units if not variants.is_vendored(unit[0])] or units
    has_general_code = not all(backend.is_optional(lib) for unit in own for lib in unit)

    def groups_to_check(library: Library) -> list[ModuleGroup]:
        if strict:
            return library.judged_groups
        if has_general_code and backend.is_optional(library):
            return []
        return backend.general_groups(library)

    if not units:
        yield _missing(None, "no precompiled kernels, so it lacks", required)
    for unit in units:
        held = {library.path: groups_to_check(library) for library in unit}
        lacking = {lib.path: _lacking(lib, required, held[lib.path], strict) for lib in unit}
        # A process loads one of several builds, so one that has the target will do.
        in_no_build = [t for t in required if all(t in gaps for gaps in lacking.values())]
        for library in unit:
            total = sum(group.count for group in library.judged_groups)
            by_count: dict[tuple[int, bool], list[Target]] = defaultdict(list)
            for target, count in lacking[library.path].items():
                by_count[count, strict or target in in_no_build].append(target)
            for (count, fatal), targets in by_count.items():
                which = wording.share(count, total)
                if fatal:
                    yield _missing(library.path, f"{which} {_lack(count)}", targets, count)
                else:
                    message = f"lacks {wording.listed(targets)}, which another build of it has."
                    yield replace(
                        _missing(library.path, "", targets), severity="warning", message=message
                    )
            yield from _exempt(library, required, held[library.path], limit)


def _lacking(
    library: Library, required: Sequence[Target], groups: Sequence[ModuleGroup], strict: bool
) -> dict[Target, int]:
    """For each target that falls short, the number of modules without it."""
    lacking = {}
    for target in required:
        holds = backend_of(target.vendor).holds
        having = [group for group in groups if holds(group, library, target)]
        homes = [group for group in having if embedded.is_one_of_a_set(group, library)]
        served = frozenset().union(*map(families, homes))
        without = [
            group
            for group in groups
            if group not in having
            and not (
                homes
                and embedded.is_one_of_a_set(group, library)
                and (not strict or families(group) <= served)
            )
        ]
        if without:
            lacking[target] = sum(group.count for group in without)
    return lacking


def _lack(count: int) -> str:
    return "lacks" if count == 1 else "lack"


def _missing(path: str | None, subject: str, targets: Sequence[Target], count: int = 0) -> Finding:
    return Finding(
        rule=Rule.MISSING_TARGET,
        severity="error",
        library=path,
        message=f"{subject} the required {wording.listed(targets, 16)}.",
        maintainer_advice=backend_of(targets[0].vendor).add_targets(targets),
        modules=count,
    )


def _exempt(
    library: Library, required: Sequence[Target], held: Sequence[ModuleGroup], helper_limit: int
) -> Iterator[Finding]:
    backend = backend_of(required[0].vendor)
    exempt = [
        group
        for group in library.judged_groups
        if group not in held
        and not all(backend.holds(group, library, target) for target in required)
    ]
    if exempt:
        targets = targets_of(exempt)
        count = sum(group.count for group in exempt)
        deliberate = all(
            embedded.is_helper(group, helper_limit) or backend.is_deliberate(group, library)
            for group in exempt
        )
        yield Finding(
            rule=Rule.SPECIALIZED_CODE,
            severity="note" if deliberate else "warning",
            library=library.path,
            message=f"{wording.counted(count, 'specialised module')} ({wording.listed(targets)}) "
            "not held "
            "to the required targets.",
            maintainer_advice="" if deliberate else "if that is an oversight, gate with --strict.",
            modules=count,
            inferred=True,
        )


def unexpected_targets(inventory: Inventory, required: Sequence[Target]) -> Iterator[Finding]:
    stands_for = backend_of(required[0].vendor).stands_for
    for library, sizes in _target_sizes(inventory):
        extra = {t: n for t, n in sizes.items() if not any(stands_for(t, r) for r in required)}
        if extra:
            yield _unwanted(
                Rule.UNEXPECTED_TARGET, library, "targets that were not asked for", extra
            )


def forbidden_ptx(inventory: Inventory) -> Iterator[Finding]:
    for library, sizes in _target_sizes(inventory):
        if ptx := {target: size for target, size in sizes.items() if target.kind == PTX}:
            yield _unwanted(Rule.PTX_FORBIDDEN, library, "PTX, which is forbidden", ptx)


def _target_sizes(inventory: Inventory) -> Iterator[tuple[Library, dict[Target, int]]]:
    for library in variants.judged_libraries(inventory):
        yield library, bytes_per_target([*library.judged_groups, *library.relocatable])


def _unwanted(rule: Rule, library: Library, what: str, sizes: dict[Target, int]) -> Finding:
    costs = wording.listed((f"{target} ({wording.size(n)})" for target, n in sizes.items()), 16)
    return Finding(
        rule=rule,
        severity="error",
        library=library.path,
        message=f"holds {what}: {costs}.",
        maintainer_advice="remove them from the build's list of architectures, which saves "
        f"{wording.size(sum(sizes.values()))} once installed.",
    )
