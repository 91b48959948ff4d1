"""What was found in a layer, by its verified digest."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from kernelscan.binary.reader import FileFacts
from kernelscan.binary.rocm.facts import AmdFacts
from kernelscan.errors import ReadError
from kernelscan.model import stored
from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.identity import assemble
from kernelscan.sources.images.files import Entry
from kernelscan.sources.index import cache

_FLAGS = ("calls_nvrtc", "takes_ptx", "takes_cubins", "loads_modules")


def load(digest: str) -> list[Entry] | None:
    with suppress(ReadError, ValueError, KeyError, TypeError):
        return [
            Entry(path, kind, target, list(map(_load_facts, facts)), text, error)
            for path, kind, target, facts, text, error in cache.load_json(f"layer {digest}")
        ]
    return None


def store(digest: str, entries: list[Entry]) -> None:
    rows = [
        [e.path, e.kind, e.target, list(map(_dump_facts, e.facts)), e.text, e.error]
        for e in entries
    ]
    cache.store_json(f"layer {digest}", rows)


def _dump_facts(facts: FileFacts) -> Any:
    flags = [flag for flag in _FLAGS if getattr(facts, flag)]
    return stored.dump(assemble(Inventory(facts.path), "", [facts])), flags


def _load_facts(data: Any) -> FileFacts:
    found = stored.load(data[0])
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
