"""Nsight Systems' SQLite export."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from kernelscan.errors import ReadError

_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_NAMES = f"""
    SELECT value FROM (SELECT DISTINCT demangledName FROM {_KERNELS})
    LEFT JOIN StringIds ON id = demangledName
"""
_GPUS = "SELECT 10 * computeMajor + computeMinor FROM TARGET_INFO_GPU"


def read_sqlite(path: str, archs: set[int]) -> Iterator[str]:
    """The names of the kernels. The capabilities of its GPUs are added to `archs`."""
    address = f"{Path(path).absolute().as_uri()}?mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            # A view is a program, which an input must not get to run.
            listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
            tables = {name for (name,) in database.execute(listed)}
            if "TARGET_INFO_GPU" in tables:
                with suppress(sqlite3.OperationalError):
                    archs.update(int(arch) for (arch,) in database.execute(_GPUS) if arch)
            if {_KERNELS, "StringIds"} <= tables:
                for (name,) in database.execute(_NAMES):
                    if not isinstance(name, str):
                        raise ReadError("a damaged export: the name of a kernel is missing")
                    yield name
    except sqlite3.Error as error:
        raise ReadError(f"not an export of Nsight Systems, or a damaged one: {error}") from None
    except (ValueError, OverflowError):
        # SQLite's own message can quote the damaged bytes, which Python then fails to decode.
        raise ReadError("not an export of Nsight Systems, or a damaged one") from None
