"""Releases on package indexes and in find-links folders."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernelscan.errors import NoReleaseError, ReadError, reading
from kernelscan.remote.artifact import Artifact, as_url, local_path
from kernelscan.remote.http import Http, NotFoundError
from kernelscan.remote.pages import ACCEPT, ListedFile, listed_file, parse_page
from kernelscan.remote.pip_settings import PipSettings
from kernelscan.remote.platforms import Platform
from kernelscan.wording import listed, without_secrets


class Release(NamedTuple):
    version: Version
    wheel: Artifact
    yanked: bool


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        raise ReadError(f"not a valid requirement: {reason}", without_secrets(text)) from None


class Index:
    def __init__(self, http: Http, settings: PipSettings, platform: Platform) -> None:
        self._http = http
        self._settings = settings
        self._platform = platform

    def releases(self, requirement: Requirement) -> list[Release]:
        """Those that match and have a wheel for the platform, newest first."""
        files = list(self._files(canonicalize_name(requirement.name)))
        if not files:
            places = listed(map(without_secrets, self._settings.indexes)) or "the find-links"
            raise NoReleaseError(f"no such file, and project not found (404) on {places}")
        matching = [file for file in files if requirement.specifier.contains(file.version, True)]
        if not matching:
            versions = sorted({file.version for file in files}, reverse=True)
            raise NoReleaseError(f"no release matches; there are {listed(versions)}")
        best: dict[Version, tuple[tuple[bool, int], Release]] = {}
        for file in matching:
            rank = self._platform.rank(file.artifact.file_name)
            if rank is not None and self._platform.allows(file.requires_python):
                order = file.yanked, rank
                if file.version not in best or order < best[file.version][0]:
                    best[file.version] = order, Release(file.version, file.artifact, file.yanked)
        if not best:
            has_wheels = any(file.is_wheel for file in matching)
            raise NoReleaseError(
                f"no wheel for {self._platform}; try --platform or --python-version"
                if has_wheels
                else "it is distributed only as source, which cannot be judged"
            )
        return [best[version][1] for version in sorted(best, reverse=True)]

    def best(self, requirement: Requirement) -> Artifact:
        """The wheel that pip would take."""
        if requirement.url:
            return Artifact.at(requirement.url)
        pinned = any(
            spec.operator in ("==", "===") and "*" not in spec.version
            for spec in requirement.specifier
        )
        usable = {r.version: r for r in self.releases(requirement) if pinned or not r.yanked}
        for version in requirement.specifier.filter(usable):
            return usable[version].wheel
        raise ReadError("every matching release is yanked; pin one with == to scan it")

    def _files(self, project: str) -> Iterator[ListedFile]:
        pages = [f"{as_url(index).rstrip('/')}/{project}/" for index in self._settings.indexes]
        for url in (*pages, *map(as_url, self._settings.find_links)):
            with reading(without_secrets(url)):
                files = self._page(url, project)
            yield from (f for f in files if f.project == project)

    def _page(self, url: str, project: str) -> list[ListedFile]:
        if path := local_path(url):
            return _local_page(Path(path), project)
        try:
            response = self._http.page(url, ACCEPT)
        except NotFoundError:
            return []
        text = response.content.decode(errors="replace")
        return parse_page(text, response.headers.get("Content-Type", ""), response.url, project)


def _local_page(path: Path, project: str) -> list[ListedFile]:
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        text = page.read_text("utf-8", "replace")
        return parse_page(text, "text/html", page.as_uri(), project)
    names = sorted(os.listdir(path)) if path.is_dir() else []
    return list(filter(None, (listed_file(Artifact((path / name).as_uri())) for name in names)))
