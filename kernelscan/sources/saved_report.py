"""A JSON report, read back as a baseline."""

from __future__ import annotations

import os

from kernelscan import limits
from kernelscan.errors import ReadError, reading
from kernelscan.model.inventory import Inventory
from kernelscan.text_files import decode, read_text
from kernelscan.version import SCHEMA_VERSION


def is_report(path: str) -> bool:
    """Whether a file starts as a JSON object does."""
    if not os.path.isfile(path):
        return False
    with reading(path), open(path, "rb") as file:
        return decode(file.read(limits.KIB), "replace").lstrip().startswith("{")


def read_report(path: str) -> list[Inventory]:
    """The packages of a saved report."""
    import json

    from kernelscan.model import stored_schema as schema

    with reading(path):
        try:
            # msgspec's parser refuses the escapes of a file name that is not UTF-8.
            document = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise schema.not_a_report(error) from None
        version = schema.convert(document, schema.ReportHeader).schema_version
        if version != SCHEMA_VERSION:
            raise ReadError(f"its schema_version is {version!r}; update kernelscan to read it")
        report = schema.convert(document, schema.Report)
        if report.errors or not report.packages:
            raise ReadError("the report is incomplete: its scan could not read every input")
        return [package.to_model() for package in report.packages]
