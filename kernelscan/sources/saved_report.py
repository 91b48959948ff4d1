"""A JSON report, read back as a baseline."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from kernelscan import limits
from kernelscan.errors import ReadError, reading
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Inventory
from kernelscan.text_files import decode, read_text
from kernelscan.version import SCHEMA_VERSION

if TYPE_CHECKING:
    from kernelscan.model.stored_schema import Report


def is_report(path: str) -> bool:
    """Whether a file starts as a JSON object does."""
    if not os.path.isfile(path):
        return False
    with reading(path), open(path, "rb") as file:
        return decode(file.read(limits.KIB), "replace").lstrip().startswith("{")


def read_report(path: str) -> list[Inventory]:
    """The packages of a saved report."""
    with reading(path):
        return [package.to_model() for package in _parsed(path).packages]


def read_installation(path: str) -> InstalledSet:
    """The installation that a saved report is about."""
    from kernelscan.model.stored_schema import Installation

    with reading(path):
        report = _parsed(path)
        if report.overall is None:
            raise ReadError(
                "this is the report of a wheel; an installation can only be compared with the "
                "report of an environment, an image or a set of requirements"
            )
        facts = report.installation or Installation(name=os.path.basename(path))
        return facts.to_model([package.to_model() for package in report.packages])


def is_of_installation(path: str, *, with_details: bool = False) -> bool:
    """Whether a report is an installation's. Only those from 0.3 on are `with_details`."""
    with suppress(ReadError):
        report = _parsed(path)
        return (report.installation if with_details else report.overall) is not None
    return False


def _parsed(path: str) -> Report:
    # Imported late, because most runs read no report.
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
        return report
