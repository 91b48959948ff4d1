"""Which installed distribution owns which file, from RECORD and conda-meta."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from kernelscan.errors import reading
from kernelscan.inventory.model import canonical_name
from kernelscan.sources.identity import Identity, from_metadata


@dataclass(frozen=True, eq=False)
class Distribution:
    identity: Identity
    location: str
    # Absolute paths, with the recorded size where there is one.
    files: dict[str, int | None]
    requires: frozenset[str] = frozenset()
    editable: bool = False


def file_key(path: str) -> str:
    return os.path.normcase(os.path.abspath(path))


def python_distributions(folder: str, ignored: tuple[str, ...]) -> Iterator[Distribution]:
    with reading(folder):
        names = sorted(os.listdir(folder))
    for name in names:
        if name.endswith(".dist-info"):
            location = os.path.join(folder, name)
            project, _, version = name.removesuffix(".dist-info").partition("-")
            headers = _text(location, "METADATA").partition("\n\n")[0]
            rows = [line for line in _text(location, "RECORD").split("\n") if line]
            required = re.findall(r"^Requires-Dist:\s*([\w.-]+)(?!.*extra\s*==)", headers, re.M)
            yield Distribution(
                from_metadata(Identity(project, version or None), headers, ""),
                location,
                dict(_recorded(folder, rows, ignored)),
                frozenset(map(canonical_name, required)),
                bool(re.search(r'"editable":\s*true', _text(location, "direct_url.json"))),
            )


def _recorded(
    folder: str, lines: list[str], ignored: tuple[str, ...]
) -> Iterator[tuple[str, int | None]]:
    # A damaged RECORD costs only the attribution: every file is still scanned.
    with suppress(csv.Error):
        for path, *rest in csv.reader(lines):
            if not path.endswith(ignored):
                size = int(rest[-1]) if rest and rest[-1].isdecimal() else None
                yield file_key(os.path.join(folder, path.replace("\\", "/"))), size


def conda_distributions(prefix: str, ignored: tuple[str, ...]) -> Iterator[Distribution]:
    folder = os.path.join(prefix, "conda-meta")
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if name.endswith(".json"):
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                record = json.loads(_text(folder, name))
                paths = [path for path in record["files"] if not path.endswith(ignored)]
                yield Distribution(
                    Identity(str(record["name"]), str(record["version"])),
                    os.path.join(folder, name),
                    dict.fromkeys(file_key(os.path.join(prefix, path)) for path in paths),
                )


def _text(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return ""
    with reading(path), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()
