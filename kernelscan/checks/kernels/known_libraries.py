"""Facts about the vendors' own libraries that no binary shows. They are kept in data/."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from kernelscan.model import library_names
from kernelscan.model.inventory import Inventory, Library
from kernelscan.text_files import packaged_table


class Feature(NamedTuple):
    """What an on-demand library is called, and what a program uses it for."""

    name: str
    purpose: str

    def __str__(self) -> str:
        return f"{self.name} ({self.purpose})"


def on_demand_feature(library: Library, package: Inventory) -> Feature | None:
    """The one feature that calls this library, if it is such a library."""
    stem = _stem(library, package)
    for row in _table("on_demand"):
        if row["library"] == stem:
            return Feature(row["name"], row["purpose"])
    return None


def picks_kernels_per_gpu(library: Library, package: Inventory) -> bool:
    """Whether it is one of NVIDIA's libraries whose host code chooses kernels for the GPU."""
    return _is_listed_per_gpu(_stem(library, package))


@cache
def _is_listed_per_gpu(stem: str) -> bool:
    return any(fnmatchcase(stem, row["library"]) for row in _table("per_gpu"))


def _stem(library: Library, package: Inventory) -> str:
    if library.kind != "binary":
        return ""
    binary = package.binary_at.get(library.path)
    return library_names.stem(binary.soname if binary and binary.soname else library.path)


@cache
def _table(name: str) -> list[dict[str, str]]:
    return packaged_table(os.path.dirname(__file__), name)
