"""What is kept of one file of an image: its GPU facts, or a record of who installed what."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from kernelscan import limits
from kernelscan.binary import sniff
from kernelscan.binary.reader import FileFacts
from kernelscan.errors import ReadError
from kernelscan.model.inventory import Unread
from kernelscan.sources.files.members import Member
from kernelscan.sources.files.walker import Walker

Kind = Literal["file", "folder", "symlink", "hardlink"]

_RECORDS = re.compile(
    r"\.(dist|egg)-info/(METADATA|PKG-INFO|WHEEL|RECORD|INSTALLER)$|/conda-meta/[^/]+\.json$"
    r"|^var/lib/dpkg/(status$|info/[^/]+\.list$)|^etc/ld\.so\.conf(\.d/[^/]+)?$"
)
_DRIVER = re.compile(r"(^|/)libcuda\.so\.\d+\.\d+[\d.]*$")
_NOTE = re.compile(rb'NVIDIA Corporation\0{1,4}(\{"format"[^\0]{1,2000})\0')
_NOTE_BYTES = 2100


@dataclass(eq=False)
class Entry:
    # From the root, without a leading slash.
    path: str
    kind: Kind
    target: str = ""
    # Their paths are relative to the file itself: "" for it, "/x" for a member of it.
    facts: list[FileFacts] = field(default_factory=list)
    text: str = ""
    error: str = ""


def read_entry(path: str, member: Member, walker: Walker) -> Entry:
    """A fault is kept with the entry, because a later layer may delete the file."""
    entry = Entry(path, "file")
    if path.endswith(sniff.SOURCE_SUFFIXES):
        return entry
    if _RECORDS.search(path) and member.size <= limits.IMAGE_DOCUMENT_BYTES:
        entry.text = b"".join(member.chunks()).decode("utf-8-sig", "replace")
    elif _DRIVER.search(path):
        entry.text = _compatibility_note(member)
    elif _is_worth_reading(path, member, entry):
        try:
            entry.facts = [f.moved(member.name, "") for f in walker.read_unnamed(member)]
        except ReadError as error:
            entry.error = f"{error.member}: {error.cause}" if error.member else error.cause
    return entry


def _is_worth_reading(path: str, member: Member, entry: Entry) -> bool:
    """Outside Python's packages, archives are downloads and manuals, which nothing loads."""
    if not member.size:
        return False
    if sniff.identify(member.head(), path) not in sniff.CONTAINERS:
        return True
    is_installed = "-packages/" in path and not path.endswith(".whl")
    if is_installed and member.size > limits.ARCHIVE_IN_LAYER_BYTES:
        reason = "an archive too large to be opened inside an image"
        entry.facts = [FileFacts("", unread=Unread("", reason))]
    return is_installed and not entry.facts


def _compatibility_note(member: Member) -> str:
    """The JSON in .note.cuda.fwd_compatibility. The driver's own code is not judged."""
    rest = b""
    for chunk in member.chunks():
        if note := _NOTE.search(rest := rest[-_NOTE_BYTES:] + chunk):
            return note[1].decode(errors="replace")
    return ""
