"""The GPUs of cloud instance types."""

from __future__ import annotations

import csv
import os
import re
from functools import cache


@cache
def _patterns() -> list[tuple[str, str]]:
    path = os.path.join(os.path.dirname(__file__), "data", "instances.csv")
    with open(path, encoding="utf-8", newline="") as file:
        return [(row["pattern"], row["gpu"]) for row in csv.DictReader(file)]


def gpu_of(instance_type: str) -> str | None:
    # SageMaker puts ml. before EC2's names.
    typed = instance_type.strip().removeprefix("ml.")
    return next((gpu for known, gpu in _patterns() if re.fullmatch(known, typed, re.I)), None)
