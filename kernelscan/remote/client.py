"""Everything that is asked of the network."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement

from kernelscan.containers.packages import Scanned
from kernelscan.containers.work import ScanOptions, largest_first
from kernelscan.errors import NoReleaseError, ReadError, UsageError, reading
from kernelscan.inventory.installation import Unjudged
from kernelscan.inventory.model import Library
from kernelscan.inventory.requirements import name_of
from kernelscan.remote import lock_files, resolver
from kernelscan.remote.artifact import Artifact
from kernelscan.remote.fetch import Fetcher
from kernelscan.remote.http import Http
from kernelscan.remote.index import Index, Release, parse_requirement
from kernelscan.remote.pip_settings import PipSettings, load_pip_settings
from kernelscan.remote.platforms import Platform
from kernelscan.remote.requirements_file import Wanted
from kernelscan.wording import without_secrets

# Stands for a size that is unknown but worth a thread.
_ANY_WHEEL = 1 << 30


class Resolved(NamedTuple):
    scanned: list[Scanned]
    unjudged: list[Unjudged]
    # By canonical name: the requirements that were typed, and all that the user chose.
    requested: dict[str, str]
    named: frozenset[str]
    left_out: list[str]


class Client:
    def __init__(
        self,
        options: ScanOptions,
        *,
        platform: str | None,
        python_version: str | None,
        index_url: str | None,
        extra_index_urls: Sequence[str],
        use_cache: bool,
    ) -> None:
        self._options = options
        self._platform = Platform.parse(platform, python_version)
        self._index_url = index_url
        self._use_cache = use_cache
        self._connect(load_pip_settings().with_indexes(index_url, extra_index_urls))

    def _connect(self, settings: PipSettings) -> None:
        self._settings = settings
        http = Http(settings)
        self._index = Index(http, settings, self._platform)
        self._fetcher = Fetcher(http, self._options, self._use_cache)
        # Lock files leave out the credentials that an index's URL has.
        for url in (*settings.indexes, *settings.find_links):
            http.remember_credentials(url)

    def read_url(self, url: str) -> list[Scanned]:
        return self._read(Artifact.at(url))

    def read_requirement(self, text: str) -> list[Scanned]:
        return self._read(parse_requirement(text))

    def with_extra_indexes(self, urls: Sequence[str]) -> Client:
        if not urls:
            return self
        other = copy(self)
        other._connect(self._settings.with_indexes(None, urls))
        return other

    def releases(self, text: str, *, only_from: str | None = None) -> list[Release]:
        """Newest first, without yanked releases and pre-releases."""
        index = self._index
        if only_from:
            # A server that is out of reach is not worth the usual patience here.
            alone = replace(self._settings.with_indexes(only_from, ()), retries=1)
            alone = replace(alone, extra_index_urls=(), find_links=())
            index = Index(Http(alone), alone, self._platform)
        with reading(without_secrets(text)):
            found = index.releases(parse_requirement(text))
            if final := [r for r in found if not r.yanked and not r.version.is_prerelease]:
                return final
            raise NoReleaseError("every matching release is yanked or a pre-release")

    def first_modules(self, release: Release, path: str, most: int) -> Library | None:
        return self._fetcher.first_modules(release.wheel, path, most)

    def resolve(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str] = (),
        preferred: Sequence[str] = (),
        *,
        lowest: bool = False,
    ) -> tuple[list[Requirement], list[Unjudged]]:
        """`preferred` pins stay where they can; `lowest` takes the oldest of what was asked for."""
        wanted = Wanted(self._platform, list(requirements), list(constraints))
        return resolver.resolve(wanted, self._settings, preferred, lowest=lowest)

    def read_all(self, wheels: Sequence[Artifact | Requirement]) -> list[Scanned]:
        found = largest_first(wheels, lambda _: _ANY_WHEEL, self._read, self._options.jobs)
        return [scanned for results in found for scanned in results]

    def read_installation(
        self,
        inputs: Sequence[str],
        files: Sequence[str],
        extras: Sequence[str] = (),
        groups: Sequence[str] = (),
    ) -> Resolved:
        """Everything that installing these requirements, wheels and files would bring."""
        locks = [path for path in files if lock_files.is_lock_file(path)]
        if (extras or groups) and not locks:
            raise UsageError("--extra and --group choose from a lock file; name one with -r")
        wanted = Wanted(self._platform)
        for text in inputs:
            wanted.add(text)
        requested = {name_of(text): text for text in wanted.requirements}
        items: list[Artifact | Requirement | Unjudged] = []
        left_out: list[str] = []
        for path in files:
            if path in locks:
                locked = lock_files.read_lock(path, self._platform, extras, groups)
                items += locked.items
                left_out += locked.left_out
            else:
                wanted.read(path)
        self._connect(self._settings_for(wanted))
        pins, source_only = resolver.resolve(wanted, self._settings)
        items += [*pins, *wanted.unjudged, *source_only]
        wheels = [item for item in dict.fromkeys(items) if not isinstance(item, Unjudged)]
        return Resolved(
            scanned=self.read_all(wheels),
            unjudged=[item for item in items if isinstance(item, Unjudged)],
            requested=requested,
            named=frozenset(requested) | wanted.chosen_from(pins),
            left_out=left_out,
        )

    def _settings_for(self, wanted: Wanted) -> PipSettings:
        index_url = self._index_url or wanted.index_url
        settings = self._settings.with_indexes(index_url, wanted.extra_index_urls)
        return replace(
            settings,
            find_links=(*settings.find_links, *wanted.find_links),
            trusted_hosts=(*settings.trusted_hosts, *wanted.trusted_hosts),
            no_index=settings.no_index or wanted.no_index,
        )

    def _read(self, item: Artifact | Requirement) -> list[Scanned]:
        if isinstance(item, Artifact):
            return self._fetcher.read(item)
        try:
            with reading(without_secrets(str(item))):
                return self._fetcher.read(self._index.best(item))
        except ReadError as error:
            return [error]
