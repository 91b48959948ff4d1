"""Kernels that ran on a GPU in one build and do not in the next. No inference excuses these."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from kernelscan.checks.kernels import roles
from kernelscan.checks.kernels.package import backend_of
from kernelscan.devices.naming import AnyDevice
from kernelscan.model.inventory import NAMES_PER_GROUP, Inventory, Library, ModuleGroup

# nvcc names an anonymous namespace after a hash of its file, with the length in front.
_PRIVATE = re.compile(r"(\d+)(?:_GLOBAL__N|_INTERNAL_)")


class Lost(NamedTuple):
    library: str
    kernels: tuple[str, ...]


class _Fates(NamedTuple):
    running: set[str]
    running_modules: int
    # By library, and then by stable name: the name as it is mangled.
    failing: dict[str, dict[str, str]]


class KernelComparison:
    def __init__(self, old: Inventory, new: Inventory) -> None:
        self._old, self._new = _libraries(old), _libraries(new)
        groups = (group for library in self._new for group in library.judged_groups)
        self._is_cut_off = any(len(group.kernels) == NAMES_PER_GROUP for group in groups)

    def lost_on(self, device: AnyDevice) -> Iterator[Lost]:
        before, after = _fates(self._old, device), _fates(self._new, device)
        # In a sample, a kernel's other home may just not be listed; lost modules are the proof.
        if self._is_cut_off and after.running_modules >= before.running_modules:
            return
        for path, kernels in after.failing.items():
            if lost := (kernels.keys() & before.running) - after.running:
                yield Lost(path, tuple(name for key, name in kernels.items() if key in lost))


def _libraries(package: Inventory) -> list[Library]:
    units = (unit for unit in roles.components(package) if unit.role is not roles.Role.TEST)
    return [library for unit in units for library in unit.builds]


def _fates(libraries: Sequence[Library], device: AnyDevice) -> _Fates:
    backend = backend_of(device.gpu.vendor)
    running: set[str] = set()
    modules = 0
    failing: dict[str, dict[str, str]] = defaultdict(dict)
    for library in libraries:
        dropped = {
            key: n for g in backend.lost_in_link(library, device) for key, n in _names(g).items()
        }
        failing[library.path] |= dropped
        for group in library.judged_groups:
            names = _names(group)
            if group.device_linked:
                names = names | {k: n for g in library.link_inputs for k, n in _names(g).items()}
            if backend.loads(group, library, device):
                running |= names.keys() - dropped.keys()
                modules += group.count
            else:
                failing[library.path] |= names
    return _Fates(running, modules, failing)


def _names(group: ModuleGroup) -> dict[str, str]:
    return _by_stable_name(group.kernels)


@lru_cache(maxsize=1024)
def _by_stable_name(kernels: tuple[str, ...]) -> dict[str, str]:
    return {_stable(name): name for name in kernels}


def _stable(name: str) -> str:
    pieces, position = [], 0
    while match := _PRIVATE.search(name, position):
        pieces.append(name[position : match.start()])
        position = max(match.end(1) + int(match[1][-3:]), match.end())
    return "".join([*pieces, name[position:]])
