"""What stays the same in a kernel's name when it is built for another GPU."""

from __future__ import annotations

import re
from functools import lru_cache

from kernelscan.model.inventory import ModuleGroup

_ARCHITECTURE = re.compile(
    r"(?<![a-z])(?:sm_?\d{2,3}[af]?|kepler|maxwell|pascal|volta|turing|ampere|ada|hopper"
    r"|blackwell|rubin)(?![a-z])",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+")
# These name a translation unit, not a kernel.
_PRIVATE = ("_GLOBAL__N", "_INTERNAL_")
# CUB puts the first into every module, and the second are device functions.
_EVERYWHERE = re.compile(r"EmptyKernel|^__cuda_")
# Launchers that take the real kernel as their template argument.
_LAUNCHER = re.compile(r"(device_|global_)?kernel\d?(entrypoint)?", re.IGNORECASE)


def names_an_architecture(name: str) -> bool:
    return bool(_ARCHITECTURE.search(name))


def families(group: ModuleGroup) -> frozenset[str]:
    return _families(group.kernels)


@lru_cache(maxsize=4096)
def _families(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_family(name) for name in names if not _EVERYWHERE.search(name))


def _family(mangled: str) -> str:
    words = _identifiers(mangled) if mangled.startswith("_Z") else [mangled]
    return "::".join(_ARCHITECTURE.sub("", word) for word in words) or mangled


def _identifiers(mangled: str) -> list[str]:
    """The qualified name without its template arguments; for a launcher, with the first one's."""
    words: list[str] = []
    position = len("_Z")
    while position < len(mangled):
        if length := _NUMBER.match(mangled, position, position + 4):
            position = length.end() + int(length[0])
            words.append(mangled[length.end() : position])
        elif mangled.startswith("S_", position):
            position += 2
        elif mangled[position] in "NL" or (
            mangled[position] == "I" and words and _LAUNCHER.fullmatch(words[-1])
        ):
            position += 1
        else:
            break
        if words and not mangled.startswith("_ZN") and not _LAUNCHER.fullmatch(words[0]):
            break
    return [word for word in words if not word.startswith(_PRIVATE)]
