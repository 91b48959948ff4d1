"""requirements.txt. Anything that would have to be built is set aside here, unread."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from kernelscan.errors import ReadError, suggestion
from kernelscan.inventory.installation import Unjudged
from kernelscan.inventory.requirements import name_of
from kernelscan.remote.artifact import Artifact, as_url
from kernelscan.remote.index import parse_requirement
from kernelscan.remote.platforms import Platform
from kernelscan.text_files import read_text
from kernelscan.wording import without_secrets

_OPTION = re.compile(r"(--[\w-]+|-[a-z])[=\s]*(.*)")
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_WITHOUT_EFFECT = (
    "--no-binary",
    "--only-binary",
    "--prefer-binary",
    "--require-hashes",
    "--use-feature",
)
_KNOWN = (*_SHORT.values(), "--extra-index-url", "--no-index", "--pre", "--trusted-host")
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.\w+|tgz)(\[.*\])?$", re.IGNORECASE)
_NEEDS_BUILDING = "it would have to be built from source"


@dataclass
class Wanted:
    """What is to be installed, before resolving."""

    platform: Platform
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    prereleases: bool = False

    def add(self, text: str) -> None:
        """A requirement, or the path or URL of a wheel."""
        location, _, marker = (part.strip() for part in text.partition(";"))
        if not re.match(r"[\w.-]+\s*(\[.*\])?\s*@", location) and (
            _ARCHIVE.search(location) or re.search(r"[/\\]|^\.", location)
        ):
            path = re.sub(r"\[[\w, .-]*\]$", "", location)
            extras = location.removeprefix(path)
            name = Artifact.at(path).file_name
            if not name.lower().endswith(".whl"):
                self.unjudged.append(Unjudged(without_secrets(location), _NEEDS_BUILDING))
                return
            condition = f" ; {marker}" if marker else ""
            text = f"{name.partition('-')[0]}{extras} @ {as_url(path)}{condition}"
        requirement = parse_requirement(text)
        if requirement.marker and not requirement.marker.evaluate(self.platform.environment):
            return
        if requirement.url and not is_wheel_url(requirement.url):
            self.unjudged.append(Unjudged(requirement.name, _NEEDS_BUILDING))
        else:
            self.requirements.append(str(requirement))

    def chosen_from(self, pins: Sequence[Requirement]) -> set[str]:
        """The names that somebody chose. What `pip freeze` wrote names nearly all, and so none."""
        names = set(map(name_of, self.requirements))
        exact = {name_of(text) for text in self.requirements if "==" in text.partition(";")[0]}
        is_frozen = 2 * sum(name_of(pin.name) in exact for pin in pins) > len(pins)
        return set() if is_frozen else names

    def read(self, path: str, *, constrains: bool = False, parents: tuple[str, ...] = ()) -> None:
        if os.path.realpath(path) in parents:
            raise ReadError("the file includes itself", path)
        for number, line in _logical_lines(read_text(path)):
            try:
                if option := _OPTION.fullmatch(line):
                    name, value = _SHORT.get(option[1], option[1]), option[2].strip("\"'")
                    self._apply(name, value, path, (*parents, os.path.realpath(path)))
                    continue
                requirement = re.split(r"\s--(?:hash|config-settings)\b", line)[0].strip()
                if constrains:
                    self.constraints.append(str(parse_requirement(requirement)))
                else:
                    self.add(requirement)
            except ReadError as error:
                raise ReadError(str(error), path, f"line {number}") from None

    def _apply(self, name: str, value: str, path: str, parents: tuple[str, ...]) -> None:
        beside = os.path.join(os.path.dirname(path), value)
        if name in ("--requirement", "--constraint"):
            if "://" in value:
                raise ReadError("includes by URL are not supported; download that file first")
            self.read(beside, constrains=name == "--constraint", parents=parents)
        elif name == "--editable":
            self.unjudged.append(Unjudged(without_secrets(value), _NEEDS_BUILDING))
        elif name == "--index-url":
            self.index_url = value
        elif name == "--extra-index-url":
            self.extra_index_urls.append(value)
        elif name == "--find-links":
            self.find_links.append(beside if os.path.exists(beside) else value)
        elif name == "--trusted-host":
            self.trusted_hosts.append(value)
        elif name == "--no-index":
            self.no_index = True
        elif name == "--pre":
            self.prereleases = True
        elif name not in _WITHOUT_EFFECT:
            raise ReadError(f"unknown option {name}{suggestion(name, _KNOWN)}")


def is_wheel_url(url: str) -> bool:
    is_plain = url.startswith(("http:", "https:", "file:"))
    return is_plain and Artifact.at(url).file_name.lower().endswith(".whl")


def _logical_lines(text: str) -> list[tuple[int, str]]:
    lines = []
    pending, first = "", 1
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first = first if pending else number
        pending += re.sub(r"(^|\s)#.*", "", line).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        expanded = re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), pending)
        if words := " ".join(expanded.split()):
            lines.append((first, words))
        pending = ""
    return lines
