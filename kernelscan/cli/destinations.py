"""The files that reports are written to, and the guards against overwriting an input."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from kernelscan.binary import sniff
from kernelscan.cli.options import Flags
from kernelscan.errors import UsageError, suggestion
from kernelscan.report import FORMATS

STANDARD_OUTPUT = "-"


class Destination(NamedTuple):
    """A format, and the file that gets the report in it."""

    format: str
    path: str

    def write(self, text: str) -> None:
        try:
            os.makedirs(os.path.dirname(self.path) or ".", exist_ok=True)
            with open(self.path, "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None


def destinations(flags: Flags) -> list[Destination]:
    """The destinations of --output and --also. Raises UsageError for one that would do harm."""
    found = [Destination(flags["output_format"], flags["output"] or STANDARD_OUTPUT)]
    for extra in flags["also"]:
        name, _, path = extra.partition("=")
        if name not in FORMATS or not path:
            hint = suggestion(name, FORMATS) if path else ""
            raise UsageError(f"--also takes FORMAT=FILE, not {extra!r}{hint}")
        found.append(Destination(name, path))
    files: set[str] = set()
    for _, path in found:
        if path == STANDARD_OUTPUT or (os.path.exists(path) and not os.path.isfile(path)):
            continue
        if path.lower().endswith(".whl") or _is_scannable(path):
            raise UsageError(f"{path} is a wheel or a binary; a report is never written over one")
        if os.path.realpath(path) in files:
            raise UsageError(f"two reports would be written to {path}")
        files.add(os.path.realpath(path))
    return found


def refuse_to_overwrite(inputs: Iterable[str], chosen: Iterable[Destination]) -> None:
    existing = [path for _, path in chosen if path != STANDARD_OUTPUT and os.path.isfile(path)]
    for source in inputs:
        for path in existing:
            if os.path.isfile(source) and os.path.samefile(source, path):
                raise UsageError(f"{path} is an input; a report is never written over one")


def _is_scannable(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return sniff.identify(file.read(sniff.HEAD_BYTES), path) is not None
    return False
