"""Identify a node's GPU and driver from what a listing says about it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from kernelscan.devices.fleet import Node
from kernelscan.devices.naming import AnyGpu, device_of, parse_gpu
from kernelscan.errors import UsageError


def identified(name: str, products: Iterable[str], capability: str = "", driver: str = "") -> Node:
    """A node with the first of these products that is known.

    A capability that the node reports has the last word.
    """
    doubt = ""
    reported = _of_capability(capability)
    for product in filter(None, products):
        try:
            gpu = parse_gpu(product)
        except UsageError as error:
            doubt = doubt or str(error).partition(" (give")[0].partition("; name one")[0]
            continue
        if reported is None or reported.target == gpu.target:
            return _with_version(name, gpu, driver)
    if reported:
        return _with_version(name, reported, driver)
    return Node(name, None, doubt=doubt or "its GPU is not named")


def _of_capability(text: str) -> AnyGpu | None:
    # A spreadsheet turns 9.0 into 9, or into 9,0.
    major, _, minor = text.replace(",", ".").partition(".")
    if major.isdecimal():
        with suppress(UsageError):
            return parse_gpu(f"{major}.{minor or 0}")
    return None


def _with_version(name: str, gpu: AnyGpu, version: str) -> Node:
    """A node with this GPU and driver. A driver that makes no sense makes the node unknown."""
    if not any(map(str.isdigit, version)):
        return Node(name, gpu)
    try:
        device_of(gpu, version)
    except UsageError as error:
        return Node(name, None, doubt=str(error), maker=gpu.vendor)
    return Node(name, gpu, version=version)
