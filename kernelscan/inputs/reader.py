"""The one reader of requests, for the command and the API alike."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kernelscan.containers.packages import Scanned, read_path, read_stream
from kernelscan.containers.work import ScanOptions
from kernelscan.errors import ReadError, UsageError
from kernelscan.inputs import requests, saved_report
from kernelscan.inventory.installation import InstalledSet
from kernelscan.inventory.model import Inventory
from kernelscan.wording import listed, without_secrets

if TYPE_CHECKING:
    from kernelscan.remote.client import Client


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """Where remote wheels come from, and for which machine. None means as pip would here."""

    platform: str | None = None
    python_version: str | None = None
    index_url: str | None = None
    extra_index_urls: Sequence[str] = ()
    use_cache: bool = True


class Found(NamedTuple):
    packages: list[Inventory]
    errors: list[ReadError]

    @classmethod
    def of(cls, scanned: Iterable[Scanned]) -> Found:
        items = list(scanned)
        return cls(
            [item for item in items if isinstance(item, Inventory)],
            [item for item in items if isinstance(item, ReadError)],
        )


@dataclass(frozen=True)
class Reader:
    options: ScanOptions = field(default_factory=ScanOptions)
    index: IndexOptions = field(default_factory=IndexOptions)

    @cached_property
    def client(self) -> Client:
        # Imported late, so that a local scan loads no network library.
        from kernelscan.remote.client import Client

        return Client(self.options, **vars(self.index))

    def packages(self, wanted: Iterable[requests.PackageRequest]) -> Found:
        scanned: list[Scanned] = []
        for request in wanted:
            try:
                scanned += self._read(request)
            except ReadError as error:
                scanned.append(error)
        return Found.of(scanned)

    def installation(self, request: requests.InstallationRequest) -> InstalledSet:
        if isinstance(request, requests.Environment):
            from kernelscan.environments.layout import active_layout, find_layout
            from kernelscan.environments.reader import read_environment

            layout = find_layout(request.path) if request.path else active_layout()
            return read_environment(layout, self.options)
        texts = [_installable(item) for item in request.wanted]
        scanned, unjudged = self.client.read_installation(texts, request.files)
        packages, errors = Found.of(scanned)
        name = listed(map(without_secrets, (*texts, *request.files)), 3)
        if not scanned:
            errors.append(ReadError("nothing to scan: no wheel would be installed", name))
        return InstalledSet(
            f"{name} with dependencies", tuple(packages), tuple(unjudged), tuple(errors)
        )

    def _read(self, request: requests.PackageRequest) -> Iterable[Scanned]:
        match request:
            case requests.LocalPath(path):
                return read_path(path, self.options)
            case requests.Stream(file, name):
                return read_stream(file, name, self.options)
            case requests.SavedReport(path):
                return saved_report.read_report(path)
            case requests.Url(url):
                return self.client.read_url(url)
            case requests.Project(requirement):
                return self.client.read_requirement(requirement)
            case requests.Unusable(argument, cause):
                raise ReadError(cause, argument)


def _installable(request: requests.PackageRequest) -> str:
    """A request as a resolver takes it."""
    match request:
        case requests.LocalPath(path) if os.path.isfile(path) and path.lower().endswith(".whl"):
            return path
        case requests.Url(text) | requests.Project(text):
            return text
        case requests.LocalPath(path):
            raise ReadError("only wheels and requirements have dependencies", path)
        case requests.Unusable(argument, cause):
            raise ReadError(cause, argument)
    raise UsageError("only wheels and requirements have dependencies")
