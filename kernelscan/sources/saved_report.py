"""A JSON report, read back as a baseline."""

from __future__ import annotations

import os

from kernelscan.errors import ReadError, reading
from kernelscan.model import stored
from kernelscan.model.inventory import Inventory
from kernelscan.text_files import read_text
from kernelscan.version import SCHEMA_VERSION


def is_report(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with reading(path), open(path, "rb") as file:
        return file.read(64).lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{")


def read_report(path: str) -> list[Inventory]:
    import json

    with reading(path), stored.malformed_as_error():
        report = json.loads(read_text(path))
        if report["schema_version"] != SCHEMA_VERSION:
            version = report["schema_version"]
            raise ReadError(f"its schema_version is {version!r}; update kernelscan to read it")
        if report.get("errors") or not report["packages"]:
            raise ReadError("the report is incomplete: its scan could not read every input")
        return [stored.load(package) for package in report["packages"]]
