"""The cache of what was found in each layer, by its verified digest."""

from __future__ import annotations

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kernelscan.binary.reader import FileFacts
from kernelscan.binary.rocm.facts import AmdFacts
from kernelscan.errors import ReadError
from kernelscan.model import stored
from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.identity import assemble
from kernelscan.sources.images.files import Entry, Permissions
from kernelscan.sources.index import cache

_FLAGS = ("calls_nvrtc", "takes_ptx", "takes_cubins", "loads_modules")


def load(digest: str) -> list[Entry] | None:
    """The entries of a layer; None if the cache lacks them, or has them damaged."""
    with suppress(ReadError, ValueError, KeyError, TypeError):
        return [_load_entry(row) for row in cache.load_json(_key(digest))]
    return None


def store(digest: str, entries: list[Entry]) -> None:
    cache.store_json(_key(digest), [_dump_entry(entry) for entry in entries])


def _key(digest: str) -> str:
    return f"entries of layer {digest}"


def _dump_entry(entry: Entry) -> list[Any]:
    facts = [_dump_facts(each) for each in entry.facts]
    data = base64.b64encode(entry.data).decode()
    contents = [facts, entry.error, entry.size, data, entry.note]
    return [entry.path, entry.kind, entry.target, *contents, entry.permissions]


def _load_entry(row: Any) -> Entry:
    path, kind, target, dumped, error, size, data, note, permissions = row
    facts = [_load_facts(each) for each in dumped]
    data = base64.b64decode(data)
    return Entry(path, kind, target, facts, error, size, data, note, Permissions(*permissions))


def _dump_facts(facts: FileFacts) -> Any:
    """One file's facts as JSON, in the stored form of a package that has only this file."""
    flags = [flag for flag in _FLAGS if getattr(facts, flag)]
    return stored.dump_with_tables(assemble(Inventory(facts.path), "", [facts])), flags


def _load_facts(data: Any) -> FileFacts:
    found = stored.load_with_tables(data[0])
    facts = FileFacts(
        found.name,
        library=next(iter(found.libraries), None),
        compiler=next(iter(found.compilers), None),
        binary=next(iter(found.binaries), None),
        unread=next(iter(found.unread), None),
        amd=AmdFacts(
            library=next(iter(found.rocm_libraries), None),
            data=next((data.kind for data in found.rocm_data), None),
            damage=next((damage.reason for damage in found.rocm_damage), None),
            has_section=bool(found.amd_libraries),
            loads_modules=bool(found.rocm_loaders),
        ),
    )
    flags: dict[str, Any] = {flag: flag in data[1] for flag in _FLAGS}
    return replace(facts, **flags)
