"""The vendors' libraries that only a particular feature calls. No binary shows that."""

from __future__ import annotations

import csv
import os
from functools import cache
from typing import NamedTuple

from kernelscan.model import library_names
from kernelscan.model.inventory import Inventory, Library


class Feature(NamedTuple):
    name: str
    purpose: str

    def __str__(self) -> str:
        return f"{self.name} ({self.purpose})"


@cache
def _features() -> dict[str, Feature]:
    path = os.path.join(os.path.dirname(__file__), "data", "on_demand.csv")
    with open(path, encoding="utf-8", newline="") as file:
        return {
            row["library"]: Feature(row["name"], row["purpose"]) for row in csv.DictReader(file)
        }


def feature_of(library: Library, package: Inventory) -> Feature | None:
    binary = package.binary_at.get(library.path)
    name = binary.soname if binary and binary.soname else library.path
    return _features().get(library_names.stem(name)) if library.kind == "binary" else None
