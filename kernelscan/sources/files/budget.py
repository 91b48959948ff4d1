"""A bound on what the archives inside one file may inflate to, however they are nested."""

from __future__ import annotations

import threading

from kernelscan import limits
from kernelscan.errors import LimitError


class Budget:
    def __init__(self, file_size: int) -> None:
        allowed = max(limits.NESTED_BYTES_ALWAYS_ALLOWED, limits.RATIO * file_size)
        self._allowed = self._left = min(allowed, limits.ARCHIVE_INFLATED_BYTES)
        self._lock = threading.Lock()

    def spend(self, size: int) -> None:
        with self._lock:
            self._left -= size
            if self._left < 0:
                raise LimitError(f"its archives inflate past the limit of {self._allowed} bytes")
