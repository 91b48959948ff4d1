"""The CSV tables of GPUs, toolkits and cloud instances."""

from __future__ import annotations

import csv
import os


def rows(table: str) -> list[dict[str, str]]:
    """The rows of the table with this name."""
    path = os.path.join(os.path.dirname(__file__), f"{table}.csv")
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
