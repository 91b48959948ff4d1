"""Find the modules that the driver loads for a workload's kernels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelscan.devices.nvidia.compatibility import runs_on
from kernelscan.errors import ReadError
from kernelscan.model import library_names
from kernelscan.model.inventory import Inventory, ModuleGroup, WorkloadUse, common_use
from kernelscan.sources.traces.workload import HOW_TO_RECORD, Workload


class _Place(NamedTuple):
    """Where a module is, by its positions in the lists of packages, libraries and modules."""

    # The package and the library's variant key, which all builds of one library share.
    variants: tuple[int, str]
    # The package and the library.
    library: tuple[int, int]
    module: int


def attribute(workload: Workload, packages: Sequence[Inventory]) -> list[Inventory]:
    """The packages of one installation, with the modules that the workload uses."""
    modules = _candidate_modules(packages)
    places: dict[str, list[_Place]] = defaultdict(list)
    for place, module in modules.items():
        for mangled in module.kernels:
            places[mangled].append(place)
    matches = workload.matches(places)

    holders = {}
    for name in sorted(matches):
        every = list(dict.fromkeys(place for mangled in matches[name] for place in places[mangled]))
        runnable = [place for place in every if _could_have_run(modules[place], workload)]
        holders[name] = runnable or every

    used: dict[tuple[int, int], list[ModuleGroup]] = defaultdict(list)
    for place, names in sorted(_loaded(holders, modules).items()):
        launched = {mangled for name in names for mangled in matches[name]}
        kernels = tuple(name for name in modules[place].kernels if name in launched)
        used[place.library].append(replace(modules[place], kernels=kernels))

    unmatched = tuple(sorted(workload.names - matches.keys()))
    use = WorkloadUse(len(workload.names), unmatched, workload.archs)
    return _with_use(packages, use, used)


def _candidate_modules(packages: Sequence[Inventory]) -> dict[_Place, ModuleGroup]:
    """The modules that may hold one of the workload's kernels."""
    modules = {}
    for package_index, package in enumerate(packages):
        for library_index, library in enumerate(package.libraries):
            variants = package_index, library_names.variant_key(library.path)
            for index, module in enumerate(library.candidates):
                modules[_Place(variants, (package_index, library_index), index)] = module
    return modules


def _could_have_run(module: ModuleGroup, workload: Workload) -> bool:
    """Whether a module has code for a GPU that the workload was recorded on."""
    return any(runs_on(module.targets, arch) for arch in workload.archs)


def _with_use(
    packages: Sequence[Inventory], use: WorkloadUse, used: dict[tuple[int, int], list[ModuleGroup]]
) -> list[Inventory]:
    """The packages with their workload, and each library with the modules that it loads."""
    generators = {library_names.maker_of(kernel) for kernel in use.unmatched}
    marked = []
    for package_index, package in enumerate(packages):
        libraries = tuple(
            replace(
                library,
                used=tuple(used.get((package_index, index), ())),
                generates_used_code=library_names.stem(library.path) in generators,
            )
            for index, library in enumerate(package.libraries)
        )
        marked.append(replace(package, workload=use, libraries=libraries))
    return marked


def require_a_match(workload: Workload, packages: Sequence[Inventory]) -> None:
    """Raise ReadError if the workload uses no module of these packages, or its file was cut."""
    if not any(library.used for package in packages for library in package.libraries):
        raise ReadError(
            f"none of its {len(workload.names)} kernel names is in what was scanned. "
            f"{HOW_TO_RECORD}",
            ", ".join(workload.files),
        )
    use = common_use(packages)
    if use and (cut := workload.doubtful.intersection(use.unmatched)):
        raise ReadError(
            f"it ends without a line break in {min(cut)[:80]!r}, which matches no kernel, so it "
            "may be cut short. If it is whole, end it with a line break.",
            ", ".join(workload.files),
        )


def _loaded(
    holders: dict[str, list[_Place]], modules: dict[_Place, ModuleGroup]
) -> dict[_Place, list[str]]:
    """The modules that are loaded, each with the kernels that are launched from it.

    `holders` gives the modules that hold each kernel. A kernel that several modules hold adds one
    only if none of them is loaded anyway. Each build of a library gets a module of its own.
    """
    loaded: dict[_Place, list[str]] = {place: [] for place in _certainly_loaded(holders)}
    certain_modules = Counter(place.variants for place in loaded)
    kernels_held = Counter(place for places in holders.values() for place in places)
    for name, places in sorted(holders.items(), key=lambda item: len(item[1])):
        likely = {place.variants for place in places if place in loaded}
        if not likely:
            most = max(certain_modules[place.variants] for place in places)
            likely = {place.variants for place in places if certain_modules[place.variants] == most}
        by_library: dict[tuple[int, int], list[_Place]] = defaultdict(list)
        for place in places:
            if place.variants in likely:
                by_library[place.library].append(place)
        for choices in by_library.values():
            chosen = [place for place in choices if place in loaded]
            if not chosen:
                # In doubt the largest, so that a stall is not understated.
                chosen = [max(choices, key=lambda p: (kernels_held[p], modules[p].weight))]
            for place in chosen:
                loaded.setdefault(place, []).append(name)
    return loaded


def _certainly_loaded(holders: dict[str, list[_Place]]) -> Iterator[_Place]:
    """The modules with a kernel that is found nowhere else, but in other builds of the library."""
    for places in holders.values():
        if len({place.variants for place in places}) == 1:
            per_library = Counter(place.library for place in places)
            yield from (place for place in places if per_library[place.library] == 1)
