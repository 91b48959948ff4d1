"""Inventories of remote wheels and layers, kept in the user's cache folder."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from kernelscan.errors import ReadError
from kernelscan.model import stored
from kernelscan.model.inventory import Inventory
from kernelscan.version import READER_VERSION


def _path(key: str) -> Path:
    root = os.environ.get("KERNELSCAN_CACHE_DIR") or platformdirs.user_cache_dir("kernelscan")
    return Path(root, f"reader-{READER_VERSION}", f"{_checksum(key)}.json")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def load(key: str) -> Inventory | None:
    """The inventory under a key, or None if it is absent or damaged."""
    with suppress(ReadError):
        return stored.load_with_tables(load_json(key))
    return None


def store(key: str, inventory: Inventory) -> None:
    store_json(key, stored.dump_with_tables(inventory))


def load_json(key: str) -> Any:
    """The data under a key, or None if it is absent or its checksum is wrong."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        entry = json.loads(_path(key).read_bytes())
        if entry["checksum"] == _checksum(key + json.dumps(entry["inventory"])):
            return entry["inventory"]
    return None


def store_json(key: str, data: Any) -> None:
    """Store data under a key, so that no other process sees a part of it."""
    entry = json.dumps({"checksum": _checksum(key + json.dumps(data)), "inventory": data})
    path = _path(key)
    # A cache that cannot be written only costs time.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
        try:
            with open(descriptor, "w", encoding="ascii") as file:
                file.write(entry)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
