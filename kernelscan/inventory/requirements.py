"""What a package requires of others."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kernelscan.inventory.model import Inventory


@lru_cache(maxsize=8192)
def _parsed(text: str) -> Requirement | None:
    with suppress(InvalidRequirement, RecursionError):
        return Requirement(text)
    return None


def required_names(package: Inventory) -> set[str]:
    """The canonical names of what it needs without any extra."""
    parsed = filter(None, map(_parsed, package.requires))
    return {canonicalize_name(item.name) for item in parsed if "extra" not in str(item.marker)}
