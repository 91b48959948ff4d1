"""Our own records in the cache. Reading one builds plain data, and can run nothing."""

from __future__ import annotations

import io
import logging
import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import is_dataclass
from enum import Enum
from functools import cache as once
from typing import Any, TypeVar

from kernelscan.sources import cache
from kernelscan.version import __version__

Record = TypeVar("Record")

_log = logging.getLogger(__name__)
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))


def load(key: str, kind: type[Record], shared: Sequence[object] = ()) -> Record | None:
    """The record that this very kernelscan stored under a key, with the same `shared` objects."""
    data = cache.load(key)
    if data is None:
        return None
    unpickler = _Unpickler(io.BytesIO(data), shared)
    try:
        found = unpickler.load() if unpickler.load() == _own_build() else None
    except Exception as error:  # A damaged pickle can raise anything.
        _log.debug("an entry of the cache cannot be used: %r", error)
        return None
    return found if isinstance(found, kind) else None


def store(key: str, record: object, shared: Sequence[object] = ()) -> None:
    """Store a record, with only a reference to each of the `shared` objects."""
    file = io.BytesIO()
    pickler = _SharingPickler(file, shared) if shared else pickle.Pickler(file)
    pickler.dump(_own_build())
    pickler.dump(record)
    cache.store(key, file.getvalue())


@once
def _own_build() -> str:
    """What tells this kernelscan from any other, even if it is edited in place."""
    size = newest = 0
    for folder, inner, names in os.walk(_PACKAGE_FOLDER):
        inner[:] = [name for name in inner if name != "__pycache__"]
        for name in names:
            status = os.stat(os.path.join(folder, name))
            size += status.st_size
            newest = max(newest, status.st_mtime_ns)
    return f"{__version__} {size} {newest} {sys.implementation.cache_tag}"


class _SharingPickler(pickle.Pickler):
    """A pickler that writes a position in place of each shared object."""

    def __init__(self, file: io.BytesIO, shared: Sequence[object]) -> None:
        super().__init__(file)
        self._positions = {id(each): position for position, each in enumerate(shared)}

    def persistent_id(self, obj: object) -> int | None:
        return self._positions.get(id(obj))


class _Unpickler(pickle.Unpickler):
    """An unpickler that builds only kernelscan's own records and enums."""

    def __init__(self, file: io.BytesIO, shared: Sequence[object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, pid: int) -> object:
        return self._shared[pid]

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("kernelscan.") and "." not in name:
            found = super().find_class(module, name)
            is_ours = isinstance(found, type) and found.__module__ == module
            if is_ours and (is_dataclass(found) or issubclass(found, tuple | Enum)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
