"""The GPUs of cloud instance types."""

from __future__ import annotations

import re
from functools import cache

from kernelscan.devices import tables


@cache
def _patterns() -> list[tuple[str, str]]:
    return [(row["pattern"], row["gpu"]) for row in tables.rows("instances")]


def gpu_of(instance_type: str) -> str | None:
    # SageMaker puts ml. before EC2's names.
    typed = instance_type.strip().removeprefix("ml.")
    return next((gpu for known, gpu in _patterns() if re.fullmatch(known, typed, re.I)), None)
