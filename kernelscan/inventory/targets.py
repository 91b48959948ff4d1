"""Targets, spelled as nvcc does."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

SASS = "sm"
PTX = "compute"
LTO = "lto"
TILE = "tile"
UNKNOWN = "unknown"

_KIND_ORDER = {SASS: 0, PTX: 1, LTO: 2, TILE: 3}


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
    def order(self) -> tuple[int, str, int, str]:
        return _KIND_ORDER.get(self.kind, len(_KIND_ORDER)), self.kind, self.arch, self.suffix

    @classmethod
    def parse(cls, text: str) -> Target:
        match = re.fullmatch(r"([a-z0-9-]+)_([0-9]{1,10})([af]?)", text)
        if not match:
            raise ValueError(f"not a target: {text!r}")
        return cls(match[1], int(match[2]), match[3])


def in_order(targets: Iterable[Target]) -> list[Target]:
    return sorted(targets, key=lambda target: target.order)


def capability(arch: int) -> str:
    """The compute capability of an architecture number: 120 is 12.0."""
    return f"{arch // 10}.{arch % 10}"
