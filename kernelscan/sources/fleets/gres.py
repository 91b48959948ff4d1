"""Slurm's lists of generic resources, such as gpu:a100:4(S:0-1),shard:a100:64."""

from __future__ import annotations

import re

from kernelscan.devices.nvidia.gpus import Gpu
from kernelscan.sources.fleets.nodes import Description, Listing, known_gpu

USE_WHOLE_COLUMNS = "use sinfo -o '%N %G'"

# A comma within brackets, as in (S:0,2), separates nothing.
_BETWEEN_RESOURCES = re.compile(r",(?![\d,-]*(?:\)|$)(?<!,))")
# KIND[:TYPE][:no_consume][:COUNT], and then sockets such as (S:0-1). A number is no type.
_RESOURCE = re.compile(
    r"(?P<kind>[\w./-]+)(?::(?!no_consume|\d+[KMGTP]?(?:\(|$))(?P<type>[^:(]*))?(?::no_consume)?"
    r"(?::(?P<count>\d+)[KMGTP]?)?(?P<rest>.*)"
)
_SOCKETS = re.compile(r"(\([^)]*\))*")
# Shards and MPS are shares of a GPU, and may name it.
_SHARES = ("shard", "mps")
# The ends of a100_3g.20gb and a100-mig.
_MIG_PROFILE = re.compile(r"[-_.]?(mig[-_.]?)?(?<![a-z\d])(\d+c[._])?\d+g[._]\d+gb.*|[-_.]mig$")
# The ends of h100-80, a100_40gb and v100m32.
_MEMORY = re.compile(r"(?<=\d)([a-z]*)([-_.]\d{2,3}(g|gb)?|m\d{2,3})$")
_ONLY_A_PROFILE = Description(doubt="its GPU is not named, only a MIG profile")
# Of the GPUs since the A100, these have no MIG.
_WITHOUT_MIG = (86, 87, 89)
# What `sinfo -O Gres` allots.
_FIELD_WIDTH = 20


def looks_like_one(word: str) -> bool:
    return ":" in word.rstrip(":") or word in ("(null)", "N/A", "gpu")


def describe(resources: str, is_padded: bool) -> list[Description]:
    """The GPUs in a list. Where columns are padded to a width, they are also cut to it."""
    if resources in ("(null)", "N/A"):
        return []
    texts = _BETWEEN_RESOURCES.split(resources)
    items = [item for item in map(_RESOURCE.fullmatch, texts) if item]
    gpus = [item for item in items if item["kind"].lower() == "gpu"]
    gpus = gpus or [item for item in items if item["kind"] in _SHARES]
    found = [_of_type(item["type"] or "") for item in gpus if item["count"] != "0"]
    last = _RESOURCE.fullmatch(texts[-1])
    is_whole = last and last["count"] and _SOCKETS.fullmatch(last["rest"])
    fills_its_column = is_padded and len(resources) == _FIELD_WIDTH
    if not fills_its_column and (is_whole or (len(texts) == 1 and not is_padded and found)):
        return found
    doubt = f"{resources[:60]} may be cut short; {USE_WHOLE_COLUMNS}"
    # The cut has hidden a GPU, or may have hidden the only one.
    hides_a_gpu = "gpu:".startswith(texts[-1])
    if hides_a_gpu or not found:
        return [*found, Description(doubt=doubt)]
    return [description._replace(doubt=doubt) for description in found]


def _of_type(name: str) -> Description:
    """The GPU of a type, which is the site's own text, such as h100-80 or a100_3g.20gb."""
    model = _MIG_PROFILE.sub("", name.lower())
    if name and not model:
        return _ONLY_A_PROFILE
    return Description(tuple(dict.fromkeys([model, _MEMORY.sub(r"\1", model)])))


def drop_explained_profiles(listing: Listing) -> None:
    """Take a bare MIG profile as a part of its node's other GPU, if that has MIG."""
    if _ONLY_A_PROFILE not in listing.nodes:
        return
    sliced = set(listing.nodes[_ONLY_A_PROFILE])
    explained = set()
    for description, names in listing.nodes.items():
        if not sliced.isdisjoint(names) and any(map(_has_mig, description.products)):
            explained.update(names)
    rest = [name for name in listing.nodes.pop(_ONLY_A_PROFILE) if name not in explained]
    if rest:
        listing.nodes[_ONLY_A_PROFILE] = rest


def _has_mig(product: str) -> bool:
    gpu = known_gpu(product)
    return isinstance(gpu, Gpu) and gpu.arch >= 80 and gpu.arch not in _WITHOUT_MIG
