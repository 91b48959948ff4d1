"""Targets, spelled as nvcc does, or as AMD's bundles do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kernelscan.model.vendors import AMD, NVIDIA, Vendor

SASS = "sm"
PTX = "compute"
LTO = "lto"
TILE = "tile"
UNKNOWN = "unknown"
GFX = "gfx"
SPIRV = "amdgcnspirv"

_KIND_ORDER = {SASS: 0, PTX: 1, LTO: 2, TILE: 3}
_GFX_NUMBER = re.compile(r"gfx([0-9a-f]{3,4})(?!-\S*generic)")
_AFTER_ALL_PROCESSORS = 1 << 16


class Target(NamedTuple):
    """What one image was built for, such as sm_90a."""

    kind: str
    arch: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.kind}_{self.number}"

    @property
    def number(self) -> str:
        return f"{self.arch}{self.suffix}"

    @property
    def vendor(self) -> Vendor:
        return NVIDIA

    @property
    def order(self) -> tuple[int, str, int, str]:
        return _KIND_ORDER.get(self.kind, len(_KIND_ORDER)), self.kind, self.arch, self.suffix

    @classmethod
    def parse(cls, text: str) -> Target:
        match = re.fullmatch(r"([a-z0-9-]+)_([0-9]{1,10})([af]?)", text)
        if not match:
            raise ValueError(f"not a target: {text!r}")
        return cls(match[1], int(match[2]), match[3])


class AmdTarget(Target):
    """Such as gfx90a:xnack-. Any name is kept as it is written, and `arch` only sorts it."""

    __slots__ = ()

    def __str__(self) -> str:
        return self.suffix

    @property
    def vendor(self) -> Vendor:
        return AMD

    @classmethod
    def parse(cls, text: str) -> AmdTarget:
        number = _GFX_NUMBER.match(text)
        return cls(GFX, int(number[1], 16) if number else _AFTER_ALL_PROCESSORS, text)


def processor_of(target: Target) -> str:
    return str(target).partition(":")[0]


def features_of(target: Target) -> dict[str, bool]:
    """Those that an AMD target names. It runs with either setting of any other."""
    return {word[:-1]: word.endswith("+") for word in str(target).split(":")[1:]}


def amd_target(processor: str, features: Mapping[str, bool]) -> AmdTarget:
    signs = (f":{name}{'+' if features[name] else '-'}" for name in sorted(features))
    return AmdTarget.parse(processor + "".join(signs))


def in_order(targets: Iterable[Target]) -> list[Target]:
    return sorted(targets, key=lambda target: target.order)


def capability(arch: int) -> str:
    """The compute capability of an architecture number: 120 is 12.0."""
    return f"{arch // 10}.{arch % 10}"
