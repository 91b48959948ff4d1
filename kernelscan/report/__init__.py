"""From a run to text. Whatever came from an input is escaped for each format."""

from __future__ import annotations

from importlib import import_module

from kernelscan.errors import UsageError, suggestion
from kernelscan.policy.report import Run
from kernelscan.report.document import Detail

__all__ = ["FORMATS", "Detail", "render"]

_MODULES = {
    "text": "text",
    "json": "json_report",
    "github": "github",
    "markdown": "markdown",
    "sarif": "sarif",
    "junit": "junit",
    "html": "html",
}
FORMATS = tuple(_MODULES)


def render(run: Run, output_format: str, detail: Detail) -> str:
    if output_format not in _MODULES:
        hint = suggestion(output_format, FORMATS) or f"; use one of {', '.join(FORMATS)}"
        raise UsageError(f"unknown format {output_format!r}{hint}")
    module = import_module(f"{__name__}.{_MODULES[output_format]}")
    return str(module.render(run, detail))
