"""Printing: reports, errors and the progress bar."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import click

from kernelscan.cli.destinations import STANDARD_OUTPUT, destinations, refuse_to_overwrite
from kernelscan.cli.options import Flags
from kernelscan.errors import KernelscanError
from kernelscan.policy.report import Run
from kernelscan.report import Detail, render
from kernelscan.report.conclusion import conclusion
from kernelscan.sources.files.work import Progress
from kernelscan.wording import plain

_BAR_WIDTH = 24
_BAR_AFTER_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def print_error(error: KernelscanError) -> None:
    _say(f"error: {error}")


def _say(text: str) -> None:
    try:
        click.echo(f"kernelscan: {plain(text)}", err=True)
    except OSError:
        # There is nowhere left to say so, and the exit code must not suffer.
        with suppress(OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(f"warning: {record.getMessage()}")


@contextmanager
def warnings_on_standard_error() -> Iterator[None]:
    logger, handler = logging.getLogger("kernelscan"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def print_text(text: str) -> None:
    click.echo(text, nl=False, color=False if os.environ.get("NO_COLOR") else None)


class Output:
    """Checks its flags at once, so that a mistake in them does not cost a scan."""

    def __init__(self, flags: Flags) -> None:
        self._detail = Detail(flags["verbose"], flags["kernels"])
        self._destinations = destinations(flags)

    def protect(self, inputs: Iterable[str]) -> None:
        refuse_to_overwrite(inputs, self._destinations)

    def finish(self, run: Run) -> None:
        self.protect(run.files_read)
        for error in run.errors:
            print_error(error)
        for destination in self._destinations:
            is_shown = destination.path == STANDARD_OUTPUT
            text = render(run, destination.format, self._detail._replace(colour=is_shown))
            (print_text if is_shown else destination.write)(text)
        if run.exit_code == 1 and all(path != STANDARD_OUTPUT for _, path in self._destinations):
            _say(conclusion(run) or "Failed.")
        click.get_current_context().exit(run.exit_code)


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
            _say(text)

    def close(self) -> None:
        with self._lock:
            self._next_draw = None
            if self._drawn:
                self._draw("")

    def _draw(self, line: str) -> None:
        self._drawn = True
        click.echo(f"\r{line:<79.79}\r", nl=False, err=True)
