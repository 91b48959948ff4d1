"""Decide what each argument is, and read it."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from kernelscan.cli.options import Flags
from kernelscan.errors import ReadError
from kernelscan.inventory.model import Inventory
from kernelscan.sources import local, saved_report
from kernelscan.sources.wheel import Scanned
from kernelscan.sources.work import ScanOptions
from kernelscan.wording import without_secrets

if TYPE_CHECKING:
    from kernelscan.remote.client import Client

_URL = re.compile(r"(https?|file)://", re.IGNORECASE)
_NAME = r"[A-Za-z0-9][\w.-]*\s*(\[[\w\s,.-]*\])?\s*"
_WITH_VERSION = re.compile(_NAME + r"(\(?\s*([=~!]=|[<>])|@\s*\w+(\+\w+)?://)")
# A dot, or a version after a hyphen, marks a file's name.
_BARE_NAME = re.compile(r"(?!.*-\d+(-|$))[A-Za-z0-9][\w-]*(\[[\w\s,.-]+\])?")
# A folder that a build did not produce, or a misplaced subcommand, must not be judged by a
# stranger's package of that name.
_NEVER_PROJECTS = (
    *("artifacts", "build", "dist", "out", "output", "target", "venv", "wheelhouse", "wheels"),
    *("diff", "env", "find", "gpus", "scan"),
)


def is_requirement(argument: str) -> bool:
    if os.path.lexists(argument) or argument.lower() in _NEVER_PROJECTS:
        return False
    return bool(_WITH_VERSION.match(argument) or _BARE_NAME.fullmatch(argument))


def expand(arguments: Iterable[str]) -> list[str]:
    """Expand globs, which Windows shells leave to the program."""
    expanded = []
    for argument in arguments:
        literal = os.path.lexists(argument) or _URL.match(argument) or is_requirement(argument)
        matches = [] if literal else glob.glob(os.path.expanduser(argument), recursive=True)
        expanded += sorted(matches) or [argument]
    return list(dict.fromkeys(expanded))


def split(found: Iterable[Scanned]) -> tuple[list[Inventory], list[ReadError]]:
    items = list(found)
    return (
        [item for item in items if isinstance(item, Inventory)],
        [item for item in items if isinstance(item, ReadError)],
    )


class Inputs:
    def __init__(self, flags: Flags, options: ScanOptions) -> None:
        self._flags = flags
        self.options = options

    @cached_property
    def client(self) -> Client:
        from kernelscan.remote.client import Client

        return Client(
            self.options,
            platform=self._flags["platform"],
            python_version=self._flags["python_version"],
            index_url=self._flags["index_url"],
            extra_index_urls=self._flags["extra_index_url"],
            use_cache=not self._flags["no_cache"],
        )

    def read(self, arguments: Iterable[str], *, accept_reports: bool = False) -> Iterator[Scanned]:
        for argument in expand(arguments):
            try:
                yield from self._read_one(argument, accept_reports)
            except ReadError as error:
                yield error

    def _read_one(self, argument: str, accept_reports: bool) -> Iterable[Scanned]:
        if accept_reports and saved_report.is_report(argument):
            return saved_report.read_report(argument)
        if os.path.lexists(argument):
            return local.read_path(argument, self.options)
        if _URL.match(argument):
            return self.client.read_url(argument)
        if is_requirement(argument):
            return self.client.read_requirement(argument)
        raise missing(argument)

    def installable(self, arguments: Iterable[str]) -> list[str]:
        """The arguments as a resolver takes them."""
        texts = []
        for argument in expand(arguments):
            if os.path.isfile(argument) and argument.lower().endswith(".whl"):
                texts.append(os.path.abspath(argument))
            elif os.path.lexists(argument):
                raise ReadError("only wheels and requirements have dependencies", argument)
            elif _URL.match(argument) or is_requirement(argument):
                texts.append(argument)
            else:
                raise missing(argument)
        return texts


def missing(argument: str) -> ReadError:
    cause = "no file matches this pattern" if "*" in argument else "no such file or folder"
    return ReadError(cause, without_secrets(argument))
