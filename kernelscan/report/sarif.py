"""SARIF 2.1.0."""

from __future__ import annotations

import json
import os
from pathlib import Path
from urllib.parse import quote, unquote

from kernelscan.model.inventory import Inventory
from kernelscan.model.stored import Json
from kernelscan.policy.report import Run
from kernelscan.policy.rulings import Ruling
from kernelscan.report import messages
from kernelscan.report.document import Detail
from kernelscan.version import __version__
from kernelscan.wording import plain


def render(run: Run, detail: Detail) -> str:
    rulings = run.shown_rulings
    rules = dict.fromkeys(ruling.finding.rule for _, ruling in rulings)
    # Code scanning rejects a result without a location.
    fallback = run.reports[0].package.source if run.reports else run.installation or "."
    document = {
        "version": "2.1.0",
        "runs": [
            {
                "tool": {
                    "driver": {
                        "name": "kernelscan",
                        "version": __version__,
                        "rules": [
                            {"id": rule, "shortDescription": {"text": rule.replace("-", " ")}}
                            for rule in rules
                        ],
                    }
                },
                "invocations": [
                    {
                        "executionSuccessful": not run.errors,
                        "toolExecutionNotifications": [
                            {"level": "error", "message": _message([plain(str(error))])}
                            for error in run.errors
                        ],
                    }
                ],
                "results": [_result(package, r, detail, fallback) for package, r in rulings],
            }
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _result(package: Inventory | None, ruling: Ruling, detail: Detail, fallback: str) -> Json:
    location: Json = {
        "physicalLocation": {
            "artifactLocation": {"uri": _uri(package.source if package else fallback)}
        }
    }
    if ruling.finding.library:
        location["logicalLocations"] = [{"name": plain(ruling.finding.library), "kind": "module"}]
    result = {
        "ruleId": ruling.finding.rule,
        "level": ruling.level,
        "message": _message(messages.lines(package, ruling, detail)),
        "locations": [location],
    }
    if ruling.ignored_by:
        result["suppressions"] = [{"kind": "external", "justification": ruling.ignored_by.reason}]
    return result


def _message(lines: list[str]) -> Json:
    """In SARIF, brackets make links and braces make placeholders."""
    text = "\n".join(lines).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _uri(source: str) -> str:
    """Code scanning rejects an upload with a location that is not relative to the checkout."""
    if "://" in source:
        source = unquote(source.partition("?")[0].rstrip("/").rpartition("/")[2])
    else:
        path, here = Path(os.path.abspath(source)), Path.cwd()
        source = path.relative_to(here).as_posix() if path.is_relative_to(here) else path.name
    return quote(source or ".", errors="backslashreplace")
