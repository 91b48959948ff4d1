"""A package's name, version and tags, and assembling its inventory."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from kernelscan.formats.reader import FileFacts
from kernelscan.inventory.model import Inventory

_WHEEL_NAME = re.compile(
    r"(?P<name>[^-]+)-(?P<version>[^-]+)(?:-\d[^-]*)?-(?P<tag>[^-]+-[^-]+-[^-]+?)"
    r"(?: ?\(\d+\)| - copy| copy)*\.whl",
    re.IGNORECASE,
)


class Identity(NamedTuple):
    name: str
    version: str | None = None
    tag: str | None = None


def from_file_name(file_name: str) -> Identity:
    """Tolerates what browsers do to a download's name."""
    match = _WHEEL_NAME.fullmatch(unquote(file_name))
    if not match:
        return Identity(file_name)
    return Identity(match["name"], match["version"], match["tag"].lower())


def from_metadata(fallback: Identity, metadata: str, wheel: str) -> Identity:
    """From the text of METADATA and WHEEL. Installers go by the file name's tags, as we do."""
    return Identity(
        _field(metadata, "Name") or fallback.name,
        _field(metadata, "Version") or fallback.version,
        fallback.tag or _field(wheel, "Tag"),
    )


def _field(text: str, name: str) -> str | None:
    match = re.search(rf"^{name}:[ \t]*(\S{{1,200}})", text, re.MULTILINE)
    return match[1] if match else None


def assemble(identity: Identity, source: str, files: Iterable[FileFacts]) -> Inventory:
    ordered = sorted(files, key=lambda facts: facts.path)
    return Inventory(
        name=identity.name,
        version=identity.version,
        source=source,
        tag=identity.tag,
        libraries=tuple(facts.library for facts in ordered if facts.library),
        compilers=tuple(facts.compiler for facts in ordered if facts.compiler),
        nvrtc_users=tuple(facts.path for facts in ordered if facts.calls_nvrtc),
        amd_libraries=tuple(facts.path for facts in ordered if facts.has_amd_code),
    )
