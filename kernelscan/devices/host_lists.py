"""Slurm's host lists, in which hazel[01-04],oak stands for five machines."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from kernelscan import limits

# ClusterShell's own operators, such as @ and !, are no part of Slurm's syntax.
_HOST_LIST = re.compile(r"[\w.,\[\]-]+")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_RANGE = re.compile(r"(\d{1,18})-(\d{1,18})")
# A comma outside brackets.
_BETWEEN_HOSTS = re.compile(r",(?![\d,-]*\])")


def machines(names: Iterable[str]) -> set[str]:
    """The machines that these names stand for. A name that is no host list is one machine."""
    found = set(names)
    for name in [name for name in found if "[" in name or "," in name]:
        found.remove(name)
        found.update(_expanded(name))
    return found


def most_machines(name: str) -> int:
    """A bound on the number of machines in a host list, found without expanding it."""
    total = 0
    for host in _BETWEEN_HOSTS.split(name):
        product = 1
        for ranges in _BRACKETS.findall(host):
            widths = (abs(int(last) - int(first)) for first, last in _RANGE.findall(ranges))
            product *= sum(widths) + ranges.count(",") + 1
        total += product
    return total


@lru_cache(maxsize=limits.NODES)
def _expanded(name: str) -> tuple[str, ...]:
    # Imported late, because few listings have host lists.
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    if _HOST_LIST.fullmatch(name):
        with suppress(NodeSetException, ValueError):
            return tuple(NodeSet(name, resolver=RESOLVER_NOGROUP))
    return (name,)
