"""The GPUs in one row of a table: by the titles of its columns, or by the looks of its cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from kernelscan.devices.amd.gpus import sounds_like_amd
from kernelscan.sources.fleets.nodes import Description, not_understood

# The titles of the columns that name a GPU, the most exact first.
_PRODUCTS = (
    *("gpu_name", "gpu_model", "gpu_type", "gpu_product", "gfx_version", "card_series"),
    *("market_name", "gpu", "gpus", "accelerator", "product", "product_name", "instance_type"),
)
# These name the GPU only where no other column does.
_VAGUE_PRODUCTS = ("model", "card", "type", "name")
_MORE_PRODUCTS = re.compile(r"gpu_?\d*")
_DRIVERS = ("driver_version", "driver", "nvidia_driver", "gpu_driver")
_CAPABILITIES = ("compute_cap", "compute_capability")
_HOSTS = ("host", "hostname", "host_name", "node", "node_name", "server", "machine")

DRIVER = re.compile(r"[3-9]\d\d([.,]\d+){0,2}")
_CAPABILITY = re.compile(r"\d{1,2}[.,]\d")
_COUNT = re.compile(r"\d|1[0-6]")
_NO_GPU = ("none", "<none>", "no", "cpu")
# The other things that nvidia-smi can be asked for. 4090 and its like are GPUs.
_OTHER_VALUE = re.compile(
    r"(?![1-5]0[5-9]0$)[\d.,]*( (%|[KMG]i?B|W|MHz|C))?|(GPU|MIG)-[\da-f-]+|\[.*\]|N/A|P[0-8]"
    r"|[\dA-Fa-f]{2,8}([:.][\dA-Fa-f]{1,2}){3,}|0x\w+|(En|Dis)abled|Default|Exclusive_Process"
)
_MOST_WORDS_OF_A_NAME = 8


class Columns(NamedTuple):
    """The positions of the columns of a header."""

    width: int
    # Each list has the names of one GPU.
    products: list[list[int]]
    vague_products: list[int]
    driver: list[int]
    capability: list[int]
    host: list[int]


def columns_of(cells: Sequence[str]) -> Columns | None:
    """The columns of a header. None if the row is no header."""
    titles = [re.sub(r"[ .-]+", "_", cell.lower()) for cell in cells]

    def positions(wanted: Sequence[str]) -> list[int]:
        return [titles.index(title) for title in wanted if title in titles]

    products, vague = positions(_PRODUCTS), positions(_VAGUE_PRODUCTS)
    more = [i for i, title in enumerate(titles) if _MORE_PRODUCTS.fullmatch(title)]
    capability, host = positions(_CAPABILITIES), positions(_HOSTS)
    # A host may be called gpu1, and its row has a GPU's number or a driver's.
    has_figures = any(re.search(r"\d\d", title) for title in titles)
    if has_figures or not (products or vague or capability or len(more) > 1):
        return None
    groups = [products, *([i] for i in more if i not in products)]
    return Columns(
        len(cells), list(filter(None, groups)), vague, positions(_DRIVERS), capability, host
    )


def host_column(columns: Columns, cells: Sequence[str]) -> int | None:
    """The column of the hosts' names, to judge by one row. "name" is it if it is not the GPU's."""
    if columns.host:
        return columns.host[0]
    if columns.vague_products and _names_its_gpus(columns, cells):
        return columns.vague_products[-1]
    return None


def by_columns(columns: Columns, cells: Sequence[str]) -> list[Description]:
    if _is_a_sentence(cells):
        return [not_understood(", ".join(cells))]
    driver = _first(cells, columns.driver) or next(filter(DRIVER.fullmatch, cells[1:]), "")
    capability = _first(cells, columns.capability)
    groups = columns.products if _names_its_gpus(columns, cells) else [columns.vague_products]
    named = [_names(cells, group) for group in groups]
    found = []
    for names in [names for names in named if names] or [[]]:
        if not names or names[0].lower() not in _NO_GPU:
            found.append(_described(names, driver, capability))
    # The header is too short for these cells.
    if extra := [cell for cell in cells[columns.width :] if not _OTHER_VALUE.fullmatch(cell)]:
        found += by_looks([*extra, *filter(DRIVER.fullmatch, cells[columns.width :])])
    return found


def by_looks(cells: Sequence[str]) -> list[Description]:
    """The GPUs of a row without a header. Each cell that is no other known value is a GPU."""
    if _is_a_sentence(cells):
        return [not_understood(", ".join(cells))]
    # A lone 970 is a GPU.
    drivers = [i for i, cell in enumerate(cells) if i and DRIVER.fullmatch(cell)]
    names = [i for i, cell in enumerate(cells) if not _OTHER_VALUE.fullmatch(cell)]
    numbers = [i for i, cell in enumerate(cells) if i not in drivers and _is_a_capability(cell)]
    capability = ""
    if len(names) == 1 and (drivers or len(numbers) == 1):
        capability = next((cells[i] for i in numbers if _CAPABILITY.fullmatch(cells[i])), "")
    if not names or not (drivers or capability):
        names = sorted({*names, *numbers}) or [0]
    found = []
    for position in names:
        later = [i for i in drivers if i > position] or drivers
        found.append(_described([cells[position]], cells[later[0]] if later else "", capability))
    return found


def _is_a_capability(cell: str) -> bool:
    return bool(_CAPABILITY.fullmatch(cell) or re.fullmatch(r"[3-9]\d|1[0-3]\d", cell))


def _is_a_sentence(cells: Sequence[str]) -> bool:
    return len(cells[0].split()) > _MOST_WORDS_OF_A_NAME


def _names_its_gpus(columns: Columns, cells: Sequence[str]) -> bool:
    """Whether a row has a column for its GPU. One called "gpu" may hold an index or a count."""
    return any(not _COUNT.fullmatch(_cell(cells, i)) for group in columns.products for i in group)


def _names(cells: Sequence[str], positions: list[int]) -> list[str]:
    texts = (_cell(cells, position) for position in positions)
    return [text for text in texts if text and not _COUNT.fullmatch(text)]


def _cell(cells: Sequence[str], position: int) -> str:
    return cells[position] if position < len(cells) else ""


def _first(cells: Sequence[str], positions: list[int]) -> str:
    return _cell(cells, positions[0]) if positions else ""


def _described(names: Sequence[str], driver: str, capability: str) -> Description:
    """A GPU with these names, each of which may have its driver after an @."""
    products = tuple(name.partition("@")[0].strip() for name in names)
    after_at = "".join(name.partition("@")[2].strip() for name in names[:1])
    # Beside an AMD GPU, a column of drivers holds the kernel module's version.
    if any(map(sounds_like_amd, products[:1])):
        driver = ""
    return Description(products, capability, after_at or driver.replace(",", "."))
