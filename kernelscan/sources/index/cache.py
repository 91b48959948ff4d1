"""The inventories of remote wheels and layers in the cache, as JSON."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from kernelscan.errors import ReadError
from kernelscan.model import stored
from kernelscan.model.inventory import Inventory
from kernelscan.sources import cache


def load(key: str) -> Inventory | None:
    """The inventory under a key, or None if it is absent or damaged."""
    with suppress(ReadError):
        return stored.load_with_tables(load_json(key))
    return None


def store(key: str, inventory: Inventory) -> None:
    store_json(key, stored.dump_with_tables(inventory))


def load_json(key: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(bytes(cache.load(key) or b""))
    return None


def store_json(key: str, data: Any) -> None:
    cache.store(key, json.dumps(data).encode())
