"""From a workload's kernels to the modules that the driver loads for them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelscan.devices.nvidia.compatibility import runs_on
from kernelscan.errors import ReadError
from kernelscan.model import library_names
from kernelscan.model.inventory import Inventory, ModuleGroup, WorkloadUse
from kernelscan.model.library_names import maker_of
from kernelscan.sources.traces.workload import HOW_TO_RECORD, Workload


class _Place(NamedTuple):
    """Positions. Builds of one library share a family, and each is marked for itself."""

    family: tuple[int, str]
    library: tuple[int, int]
    module: int


def attribute(workload: Workload, packages: Sequence[Inventory]) -> list[Inventory]:
    """The packages of one installation, with the modules that the workload uses."""
    places: dict[str, list[_Place]] = defaultdict(list)
    modules: dict[_Place, ModuleGroup] = {}
    for p, package in enumerate(packages):
        for n, library in enumerate(package.libraries):
            family = p, library_names.variant_key(library.path)
            for m, module in enumerate(library.candidates):
                modules[place := _Place(family, (p, n), m)] = module
                for name in module.kernels:
                    places[name].append(place)
    matches = workload.matches(places)
    holders = {}
    for name in sorted(matches):
        every = list(dict.fromkeys(place for m in matches[name] for place in places[m]))
        ran = [
            p for p in every if any(runs_on(modules[p].targets, arch) for arch in workload.archs)
        ]
        holders[name] = ran or every
    used: dict[tuple[int, int], list[ModuleGroup]] = defaultdict(list)
    for place, names in sorted(_loaded(holders, modules).items()):
        launched = {mangled for name in names for mangled in matches[name]}
        kernels = tuple(name for name in modules[place].kernels if name in launched)
        used[place.library].append(replace(modules[place], kernels=kernels))
    unmatched = tuple(sorted(workload.names - matches.keys()))
    use = WorkloadUse(len(workload.names), unmatched, workload.archs)
    makers = set(map(maker_of, unmatched))
    return [
        replace(
            package,
            workload=use,
            libraries=tuple(
                replace(
                    library,
                    used=tuple(used[p, n]),
                    generates_used_code=library_names.stem(library.path) in makers,
                )
                for n, library in enumerate(package.libraries)
            ),
        )
        for p, package in enumerate(packages)
    ]


def require_a_match(workload: Workload, packages: Iterable[Inventory]) -> None:
    if not any(library.used for package in packages for library in package.libraries):
        raise ReadError(
            f"none of its {len(workload.names)} kernel names is in what was scanned. "
            f"{HOW_TO_RECORD}",
            ", ".join(workload.files),
        )


def _loaded(
    holders: dict[str, list[_Place]], modules: dict[_Place, ModuleGroup]
) -> dict[_Place, list[str]]:
    """A kernel that several modules hold adds one only if none of them is loaded anyway."""
    loaded: dict[_Place, list[str]] = {}
    for places in holders.values():
        if len({place.family for place in places}) == 1:
            per_library = Counter(place.library for place in places)
            loaded |= {place: [] for place in places if per_library[place.library] == 1}
    certain = Counter(place.family for place in loaded)
    held = Counter(place for places in holders.values() for place in places)
    for name, places in sorted(holders.items(), key=lambda item: len(item[1])):
        families = {place.family for place in places if place in loaded}
        if not families:
            likeliest = max(certain[place.family] for place in places)
            families = {place.family for place in places if certain[place.family] == likeliest}
        by_library: dict[tuple[int, int], list[_Place]] = defaultdict(list)
        for place in places:
            if place.family in families:
                by_library[place.library].append(place)
        for own in by_library.values():
            # In doubt the largest, so that a stall is not understated.
            chosen = [place for place in own if place in loaded] or [
                max(own, key=lambda place: (held[place], modules[place].weight))
            ]
            for place in chosen:
                loaded.setdefault(place, []).append(name)
    return loaded
