"""What is to be installed, before it is resolved."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from kernelscan.errors import ReadError
from kernelscan.model.installation import Unjudged
from kernelscan.model.requirements import name_of
from kernelscan.sources.index.artifact import Artifact, as_url
from kernelscan.sources.index.index import parse_requirement
from kernelscan.sources.index.pip_settings import PipSettings
from kernelscan.sources.index.platforms import Platform
from kernelscan.wording import without_secrets

_ARCHIVE = re.compile(r"\.(whl|zip|tar\.\w+|tgz)(\[.*\])?$", re.IGNORECASE)
_NEEDS_BUILDING = "it would have to be built from source"


@dataclass
class Wanted:
    platform: Platform
    settings: PipSettings
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    # By canonical name: the SHA-256 digests that a file may have.
    hashes: dict[str, frozenset[str]] = field(default_factory=dict)
    # Every requirements file that was read.
    files: list[str] = field(default_factory=list)

    def add(self, text: str, hashes: Iterable[str] = ()) -> None:
        """A requirement, or the path or URL of a wheel."""
        location, _, marker = (part.strip() for part in text.partition(";"))
        if not re.match(r"[\w.-]+\s*(\[.*\])?\s*@", location) and (
            _ARCHIVE.search(location) or re.search(r"[/\\]|^\.", location)
        ):
            path = re.sub(r"\[[\w, .-]*\]$", "", location)
            extras = location.removeprefix(path)
            name = Artifact.at(path).file_name
            if not name.lower().endswith(".whl"):
                self.add_source(location)
                return
            condition = f" ; {marker}" if marker else ""
            text = f"{name.partition('-')[0]}{extras} @ {as_url(path)}{condition}"
        if not (requirement := self._applicable(text, hashes)):
            return
        if requirement.url and not is_wheel_url(requirement.url):
            self.add_source(requirement.name)
        else:
            self.requirements.append(str(requirement))

    def add_source(self, location: str) -> None:
        self.unjudged.append(Unjudged(without_secrets(location), _NEEDS_BUILDING))

    def constrain(self, text: str, hashes: Iterable[str] = ()) -> None:
        if requirement := self._applicable(text, hashes):
            self.constraints.append(str(requirement))

    def constrained(self, requirement: Requirement) -> Requirement:
        narrowed = parse_requirement(str(requirement))
        for text in self.constraints:
            if name_of(text) == name_of(requirement.name):
                constraint = parse_requirement(text)
                narrowed.specifier &= constraint.specifier
                narrowed.url = narrowed.url or constraint.url
        return narrowed

    def chosen_from(self, pins: Sequence[Requirement]) -> set[str]:
        """The names that somebody chose. What `pip freeze` wrote names nearly all, and so none."""
        exact = {name_of(text) for text in self.requirements if "==" in text.partition(";")[0]}
        is_frozen = 2 * sum(name_of(pin.name) in exact for pin in pins) > len(pins)
        return set() if is_frozen else set(map(name_of, self.requirements))

    def _applicable(self, text: str, hashes: Iterable[str]) -> Requirement | None:
        requirement = parse_requirement(text)
        if requirement.marker and not requirement.marker.evaluate(self.platform.environment):
            return None
        digests = set()
        for written in hashes:
            algorithm, _, digest = written.lower().partition(":")
            if not digest:
                raise ReadError("--hash needs an algorithm and a digest, as in sha256:abcde")
            digests |= {digest} if algorithm == "sha256" else set()
        if digests:
            name = name_of(requirement.name)
            self.hashes[name] = self.hashes.get(name, frozenset(digests)) & digests
        return requirement


def is_wheel_url(url: str) -> bool:
    is_plain = url.startswith(("http:", "https:", "file:"))
    return is_plain and Artifact.at(url).file_name.lower().endswith(".whl")
