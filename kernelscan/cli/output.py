"""Printing: reports, errors and the progress bar."""

from __future__ import annotations

import os
import sys
import threading
import time

import click

from kernelscan.cli.options import Flags
from kernelscan.containers.work import Progress
from kernelscan.errors import KernelscanError, UsageError, suggestion
from kernelscan.gate.report import Run
from kernelscan.render import FORMATS, Detail, render
from kernelscan.render.conclusion import conclusion
from kernelscan.wording import plain

_BAR_WIDTH = 24
_BAR_AFTER_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def print_error(error: KernelscanError) -> None:
    click.echo(f"kernelscan: error: {plain(str(error))}", err=True)


def print_text(text: str) -> None:
    click.echo(text, nl=False, color=False if os.environ.get("NO_COLOR") else None)


class Output:
    """Checks its flags at once, so that a mistake in them does not cost a scan."""

    def __init__(self, flags: Flags) -> None:
        self._detail = Detail(flags["verbose"], flags["kernels"])
        self._destinations = [(flags["output_format"], flags["output"] or "-")]
        for extra in flags["also"]:
            name, _, path = extra.partition("=")
            if name not in FORMATS or not path:
                hint = suggestion(name, FORMATS) if path else ""
                raise UsageError(f"--also takes FORMAT=FILE, not {extra!r}{hint}")
            self._destinations.append((name, path))

    def finish(self, run: Run) -> None:
        for error in run.errors:
            print_error(error)
        for name, path in self._destinations:
            text = render(run, name, self._detail._replace(colour=path == "-"))
            if path == "-":
                print_text(text)
            else:
                _write(path, text)
        if run.exit_code == 1 and all(path != "-" for _, path in self._destinations):
            click.echo(f"kernelscan: {conclusion(run) or 'Failed.'}", err=True)
        click.get_current_context().exit(run.exit_code)


def _write(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


class ProgressBar(Progress):
    """Appears on a terminal once a scan has taken a while. Its total grows as inputs open."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._label = ""
        self._total = self._done = 0
        self._drawn = False
        self._next_draw = time.monotonic() + _BAR_AFTER_SECONDS if sys.stderr.isatty() else None

    def expect(self, label: str, total: int) -> None:
        with self._lock:
            self._label = label
            self._total += total

    def advance(self, done: int) -> None:
        if self._next_draw is None:
            return
        with self._lock:
            self._done += done
            if self._next_draw is not None and time.monotonic() >= self._next_draw:
                self._next_draw = time.monotonic() + _REDRAW_SECONDS
                share = min(self._done / max(self._total, 1), 1)
                bar = "#" * round(share * _BAR_WIDTH)
                self._draw(f"[{bar:-<{_BAR_WIDTH}}] {share:4.0%}  {plain(self._label)}")

    def step(self, text: str) -> None:
        with self._lock:
            self._total = self._done = 0
            if self._drawn:
                self._draw("")
            click.echo(f"kernelscan: {plain(text)}", err=True)

    def close(self) -> None:
        with self._lock:
            self._next_draw = None
            if self._drawn:
                self._draw("")

    def _draw(self, line: str) -> None:
        self._drawn = True
        click.echo(f"\r{line:<79.79}\r", nl=False, err=True)
