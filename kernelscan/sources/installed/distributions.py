"""Which installed distribution owns which file, from RECORD and conda-meta."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from kernelscan.errors import reading
from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.metadata import describe


@dataclass(frozen=True, eq=False)
class Distribution:
    # Its name, version, tag and requirements.
    named: Inventory
    location: str
    # Absolute paths, with the recorded size where there is one.
    files: dict[str, int | None]
    editable: bool = False
    installer: str = ""


def file_key(path: str) -> str:
    return os.path.normcase(os.path.abspath(path))


def python_distributions(folder: str, ignored: tuple[str, ...]) -> Iterator[Distribution]:
    with reading(folder):
        names = sorted(os.listdir(folder))
    for name in names:
        stem, suffix = os.path.splitext(name)
        if suffix in (".dist-info", ".egg-info"):
            location = os.path.join(folder, name)
            project, version, *_ = [*stem.split("-"), None]
            read = cache(partial(_read, location))
            files = dict(_recorded(folder, read("RECORD"), ignored))
            files |= _recorded(location, read("installed-files.txt"), ignored)
            named = describe(Inventory(str(project), version, is_local=False), read)
            yield Distribution(
                named,
                location,
                files,
                _is_editable(read("direct_url.json")),
                read("INSTALLER").decode(errors="replace").strip(),
            )


def _is_editable(direct_url: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        return json.loads(direct_url)["dir_info"]["editable"] is True
    return False


def _recorded(
    folder: str, record: bytes, ignored: tuple[str, ...]
) -> Iterator[tuple[str, int | None]]:
    # A damaged RECORD costs only the attribution: every file is still scanned.
    # importlib.metadata's `files` would raise, and looks up each file on disk.
    with suppress(csv.Error):
        for row in csv.reader(record.decode("utf-8-sig", "replace").splitlines()):
            if row and not row[0].endswith(ignored):
                size = int(row[-1]) if row[1:] and row[-1].isdecimal() else None
                yield file_key(os.path.join(folder, row[0].replace("\\", "/"))), size


def conda_distributions(prefix: str, ignored: tuple[str, ...]) -> Iterator[Distribution]:
    folder = os.path.join(prefix, "conda-meta")
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if name.endswith(".json"):
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                record = json.loads(_read(folder, name))
                paths = [path for path in record["files"] if not path.endswith(ignored)]
                yield Distribution(
                    Inventory(str(record["name"]), str(record["version"]), is_local=False),
                    os.path.join(folder, name),
                    dict.fromkeys(file_key(os.path.join(prefix, path)) for path in paths),
                    installer="conda",
                )


def _read(folder: str, name: str) -> bytes:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return b""
    with reading(path), open(path, "rb") as file:
        return file.read()
