"""The `kernelscan` command and its exit codes."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from typing import Any

import click

from kernelscan.cli import commands
from kernelscan.cli.output import print_error
from kernelscan.errors import KernelscanError
from kernelscan.version import __version__

_UNUSABLE = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def _interrupt(*_: object) -> None:
    """Leave at once. A KeyboardInterrupt inside the import of a C++ extension would abort."""
    if os.isatty(2):
        os.write(2, b"\n")
    os._exit(_INTERRUPTED)


class _ScanByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "--version", "--help", "-h"):
            args = ["scan", *args]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands.scan.format_options(ctx, formatter)
        self.format_commands(ctx, formatter)

    def main(self, *args: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # Globs are expanded with the inputs; click would also expand "~" and "%NAME%" in URLs.
        return super().main(*args, **{"windows_expand_args": False, **options})

    def __call__(self, *args: Any, **options: Any) -> Any:
        # Tuning for our own process only. A thread that inflates needs the interpreter for
        # moments between chunks, and by default waits 5 ms for it each time.
        sys.setswitchinterval(0.0002)
        gc.set_threshold(100_000)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
        try:
            return self.main(*args, **options)
        finally:
            gc.freeze()  # Spares the collection at exit.

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KernelscanError as error:
            print_error(error)
            ctx.exit(_UNUSABLE)
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_PIPE_CLOSED)


@click.group(
    cls=_ScanByDefault,
    commands=[commands.scan, commands.env, commands.diff, commands.find, commands.gpus],
    context_settings={"help_option_names": ["-h", "--help"]},
    subcommand_metavar="INPUT... | COMMAND ...",
)
@click.version_option(__version__, prog_name="kernelscan", message="%(prog)s %(version)s")
def main() -> None:
    """Will this wheel work on that GPU?

    An INPUT is a wheel, a library, a folder, a URL or a requirement such as torch==2.11.0.

    \b
      kernelscan dist/*.whl
      kernelscan dist/*.whl --gpu "RTX 5070 Ti" --driver 576.02
      kernelscan dist/*.whl --require "7.5;8.0;12.0+PTX"
      kernelscan env

    Exit codes: 0 passed, 1 the check failed, 2 wrong usage or an unreadable input.
    """
