"""The subcommands."""

from __future__ import annotations

from typing import Any

import click

from kernelscan.cli import options, runs
from kernelscan.cli.invocation import Invocation
from kernelscan.cli.output import Output, print_text
from kernelscan.devices import gpus as gpu_names
from kernelscan.errors import UsageError
from kernelscan.inventory.targets import capability
from kernelscan.render.tables import Table
from kernelscan.render.terminal import Page


@click.command()
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@options.device
@options.outcome
@options.targets
@click.option("--with-deps", is_flag=True, help="Judge everything that would be installed.")
@click.option(
    "-r",
    "--requirement",
    "files",
    multiple=True,
    metavar="FILE",
    help="Judge what a requirements.txt, pylock.toml or uv.lock installs.",
)
@options.remote
@options.config
@options.output
def scan(inputs: tuple[str, ...], files: tuple[str, ...], with_deps: bool, **flags: Any) -> None:
    """Scan wheels, libraries, folders, URLs or requirements (the default)."""
    if not inputs and not files:
        raise UsageError("nothing to scan; name a wheel, or see 'kernelscan --help'")
    output, invocation = Output(flags), Invocation(flags)
    if with_deps or files:
        output.finish(runs.installation(invocation, inputs, files))
    else:
        output.finish(runs.packages(invocation, inputs))


@click.command()
@click.argument("path", required=False)
@options.device
@options.outcome
@options.output
def env(path: str | None, **flags: Any) -> None:
    """Find the packages at fault in an installed environment.

    PATH is a venv, a conda prefix, a site-packages folder, a Python executable or an
    application's folder. The default is the active environment.
    """
    Output(flags).finish(runs.environment(Invocation(flags), path))


@click.command()
@click.argument("old")
@click.argument("new")
@options.device
@options.remote
@options.config
@options.output
def diff(old: str, new: str, **flags: Any) -> None:
    """Compare two builds; a regression fails.

    OLD and NEW are inputs or saved JSON reports. --gpu limits the comparison to those GPUs.
    """
    Output(flags).finish(runs.comparison(Invocation(flags), old, new))


@click.command()
@click.argument("requirement")
@options.device
@options.outcome
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The most releases to try.",
)
@options.remote
@options.output
def find(requirement: str, limit: int, **flags: Any) -> None:
    """Find the newest release that works on a GPU."""
    Output(flags).finish(runs.search(Invocation(flags), requirement, limit))


@click.command()
@click.argument("text", nargs=-1)
def gpus(text: tuple[str, ...]) -> None:
    """List the known GPUs, or those that match TEXT."""
    found = gpu_names.search(" ".join(text))
    if not found:
        raise UsageError(f"no GPU matches {' '.join(text)!r}")
    page = Page()
    rows = [[p.name, capability(p.arch), f"sm_{p.arch}", p.architecture] for p in found]
    page.table(Table(["GPU", "CC", "Target", "Architecture"], rows), indent=0)
    print_text(str(page))
