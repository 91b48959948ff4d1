"""The subcommands: each maps its flags onto a job, and prints the run."""

from __future__ import annotations

from typing import Any

import click

from kernelscan.api import jobs
from kernelscan.cli import options
from kernelscan.cli.invocation import Invocation
from kernelscan.cli.output import print_text
from kernelscan.devices.amd import gpus as amd_gpus
from kernelscan.devices.nvidia import gpus as gpu_names
from kernelscan.errors import UsageError
from kernelscan.report import tables, text
from kernelscan.sources import requests


@click.command()
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@options.device
@options.outcome
@options.fleet
@options.workload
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
@click.option("--extra", "extras", multiple=True, metavar="NAME", help="Add a lock file's extra.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Add a lock file's group.")
@options.suggest
@options.remote
@options.config
@options.output
def scan(inputs: tuple[str, ...], files: tuple[str, ...], with_deps: bool, **flags: Any) -> None:
    """Scan wheels, libraries, folders, images, URLs or requirements (the default)."""
    if not inputs and not files:
        raise UsageError("nothing to scan; name a wheel, or see 'kernelscan --help'")
    wanted, invocation = requests.parse(inputs), Invocation(flags, finds_config=True)
    if with_deps or files:
        request = requests.Dependencies(tuple(wanted), files, flags["extras"], flags["groups"])
        invocation.run(jobs.check_installed, request, suggest=flags["suggest"])
    elif len(wanted) == 1 and isinstance(wanted[0], requests.Image):
        invocation.run(jobs.check_installed, wanted[0], suggest=flags["suggest"])
    elif flags["suggest"] or flags["extras"] or flags["groups"]:
        raise UsageError(
            "--suggest, --extra and --group are for installations; add --with-deps or -r"
        )
    else:
        invocation.run(jobs.check_packages, wanted)


@click.command()
@click.argument("path", required=False)
@click.option("-n", "--name", metavar="NAME", help="The conda environment of this name.")
@options.device
@options.outcome
@options.fleet
@options.workload
@options.baseline
@options.suggest
@options.indexes
@options.config_file
@options.output
def env(path: str | None, name: str | None, **flags: Any) -> None:
    """Find the packages at fault in an installed environment.

    PATH is a venv, a conda prefix, a site-packages folder, a Python executable or an
    application's folder. The default is the active environment.
    """
    request = requests.Environment(path, name)
    Invocation(flags).run(jobs.check_installed, request, suggest=flags["suggest"])


@click.command()
@click.argument("old")
@click.argument("new")
@options.device
@options.fleet
@options.remote
@options.config
@options.output
def diff(old: str, new: str, **flags: Any) -> None:
    """Compare two builds; a regression fails.

    OLD and NEW are inputs or saved JSON reports; or images, environments or lock files.
    --gpu and --fleet limit the comparison to those GPUs.
    """
    was, now = map(requests.installation, (old, new))
    if was and now:
        Invocation(flags, finds_config=True).run(jobs.compare_installations, was, now)
        return
    before, after = (requests.parse([build], accept_reports=True) for build in (old, new))
    Invocation(flags, finds_config=True).run(jobs.compare_inputs, before, after)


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
@click.option("--with-deps", is_flag=True, help="Judge each release with its dependencies.")
@options.remote
@options.output
def find(requirement: str, limit: int, with_deps: bool, **flags: Any) -> None:
    """Find the newest release that works on a GPU."""
    Invocation(flags).run(jobs.search, requirement, limit, with_deps)


@click.command()
@click.argument("words", nargs=-1, metavar="[TEXT]...")
def gpus(words: tuple[str, ...]) -> None:
    """List the known GPUs, or those that match TEXT."""
    typed = " ".join(words)
    found = tables.product_tables(gpu_names.search(typed), amd_gpus.search(typed))
    if not found:
        raise UsageError(f"no GPU matches {typed!r}")
    print_text("\n".join(map(text.draw_table, found)))
