"""From a run to text. Whatever came from an input is escaped for each format."""

from __future__ import annotations

from importlib import import_module

from kernelscan.gate.report import Run
from kernelscan.render.tables import Detail

_MODULES = {
    "text": "text",
    "json": "json_report",
    "github": "github",
    "markdown": "markdown",
    "sarif": "sarif",
    "junit": "junit",
}
FORMATS = tuple(_MODULES)


def render(run: Run, output_format: str, detail: Detail) -> str:
    module = import_module(f"{__name__}.{_MODULES[output_format]}")
    return str(module.render(run, detail))
