"""The files that a page of a package index lists, in HTML or JSON."""

from __future__ import annotations

import html
import re
import warnings
from typing import Any, NamedTuple
from urllib.parse import urljoin

from mousebender import simple
from packaging import utils
from packaging.version import InvalidVersion, Version

from kernelscan.errors import ReadError
from kernelscan.sources.index.artifact import Artifact

ACCEPT = simple.ACCEPT_SUPPORTED

_MALFORMED = (
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    simple.UnsupportedMIMEType,
    simple.UnsupportedAPIVersion,
)
_BASE = re.compile(r"""<base\s[^>]*?href=["']([^"']+)""", re.IGNORECASE)
# mousebender takes every fragment for a hash, and an ordinary page has others.
_PLAIN_FRAGMENT = re.compile(r"""(href=["'][^"'#]*)#[^"'=]*(?=["'])""", re.IGNORECASE)
_LOGIN = re.compile(
    r"""<input\s[^>]*type=["']?password|<(title|h1)>[^<]*\b(log|sign) ?in\b[^<]*</""", re.IGNORECASE
)


class ListedFile(NamedTuple):
    """A wheel or a source distribution on an index."""

    artifact: Artifact
    project: str
    version: Version
    requires_python: str | None = None
    yanked: bool = False

    @property
    def is_wheel(self) -> bool:
        return self.artifact.file_name.endswith(".whl")


def parse_page(text: str, content_type: str, url: str, project: str) -> list[ListedFile]:
    """The distributions on a project's page, which was fetched from `url`."""
    content_type = content_type.partition(";")[0].strip().lower()
    if "html" in content_type:
        if _LOGIN.search(text) and not re.search(r"\.(whl|tar\.gz|zip)\b", text):
            raise ReadError(
                "its answer is a login page; check the credentials in the URL or .netrc"
            )
        text = _PLAIN_FRAGMENT.sub(r"\1", text)
        if base := _BASE.search(text):
            url = urljoin(url, html.unescape(base[1]))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", simple.APIVersionWarning)
            details = simple.parse_project_details(text, content_type, project)
        files = [_from_details(url, file) for file in details["files"]]
    except _MALFORMED:
        raise ReadError("its answer is not a package index page") from None
    return [file for file in files if file]


def _from_details(page: str, file: Any) -> ListedFile | None:
    artifact = Artifact(urljoin(page, file["url"]).partition("#")[0], file["hashes"].get("sha256"))
    return listed_file(artifact, file.get("requires-python"), bool(file.get("yanked")))


def listed_file(
    artifact: Artifact, requires_python: str | None = None, yanked: bool = False
) -> ListedFile | None:
    """A distribution, known by the name in its URL as pip knows it. None for any other file."""
    name = artifact.file_name
    parse = utils.parse_wheel_filename if name.endswith(".whl") else utils.parse_sdist_filename
    try:
        project, version, *_ = parse(name)
    except (utils.InvalidWheelFilename, utils.InvalidSdistFilename, InvalidVersion):
        return None
    return ListedFile(artifact, project, version, requires_python, yanked)
