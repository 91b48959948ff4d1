"""Read the output of `kubectl get nodes -o json` and of `kubectl get resourceslices -o json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from kernelscan.errors import ReadError
from kernelscan.model.vendors import AMD, NVIDIA
from kernelscan.sources.fleets.labels import NodeReader
from kernelscan.sources.fleets.lines import content_lines, is_warning
from kernelscan.sources.fleets.nodes import Description, Listing

_DRA_DRIVERS = {"gpu.nvidia.com": NVIDIA, "gpu.amd.com": AMD}
_NEXT_LINE = re.compile(r"\s*(.{0,200})")


def read_kubernetes(text: str, start: int) -> Listing:
    """The nodes in the JSON documents that follow each other from this position."""
    listing = Listing(is_cluster=True)
    reader = NodeReader()
    nodes: list[tuple[str, Description | None]] = []
    slices: dict[str, list[Description]] = {}
    try:
        for item in _items(text, start, listing.remarks):
            kind = item.get("kind", "ResourceSlice" if "driver" in item.get("spec", ()) else "Node")
            if kind == "Node":
                nodes.append((str(item["metadata"]["name"]), reader.describe(item)))
            elif kind == "ResourceSlice":
                name = item["spec"].get("nodeName") or item["spec"]["pool"]["name"]
                slices.setdefault(str(name), []).extend(_devices(item["spec"]))
            else:
                raise ReadError(f"it lists a {str(kind)[:40]}; give 'kubectl get nodes -o json'")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ReadError("not the whole output of 'kubectl get nodes -o json'") from None
    for name, described in nodes:
        # A slice comes from the driver, and knows more than labels do.
        if exact := slices.pop(name, None):
            is_on_gke = bool(described and described.is_on_gke)
            listing.add(name, [each._replace(is_on_gke=is_on_gke) for each in exact])
        else:
            listing.add(name, [described] if described else [])
    for name, found in slices.items():
        listing.add(name, found)
    return listing


def _items(text: str, position: int, remarks: list[str]) -> Iterator[Any]:
    """The objects in lists or on their own. Warnings between them are added to `remarks`."""
    decoder = json.JSONDecoder()
    while (line := _NEXT_LINE.match(text, position)) and line[1]:
        if is_warning(line[1]) or line[1].startswith("```"):
            remarks += content_lines(line[1])
            position = text.find("\n", line.start(1)) + 1 or len(text)
            continue
        document, position = decoder.raw_decode(text, line.start(1))
        if isinstance(document, list):
            yield from document
        elif (document.get("metadata") or {}).get("continue"):
            raise ReadError("it is only one page of a longer list")
        else:
            yield from document.get("items", [document])


def _devices(spec: Any) -> Iterator[Description]:
    """The GPUs in a ResourceSlice."""
    maker = _DRA_DRIVERS.get(spec["driver"])
    if maker is None:
        return
    for device in spec.get("devices") or ():
        # v1beta1 nests them.
        attributes = device.get("basic", device).get("attributes") or {}
        values = {
            name.rpartition("/")[2]: str(value.get("string") or value.get("version") or "")
            for name, value in attributes.items()
        }
        yield Description(
            products=(values.get("productName", ""),),
            capability=values.get("cudaComputeCapability", ""),
            # AMD's is that of the kernel module.
            driver=values.get("driverVersion", "") if maker is NVIDIA else "",
            maker=maker,
        )
