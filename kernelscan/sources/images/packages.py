"""Divide the files of an image among its packages."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelscan.binary.reader import FileFacts
from kernelscan.errors import ReadError
from kernelscan.model.inventory import Inventory, Unread
from kernelscan.model.requirements import name_of
from kernelscan.sources.files.identity import assemble
from kernelscan.sources.images.files import Entry
from kernelscan.sources.images.owners import Owner, is_download, owners
from kernelscan.sources.images.tree import Tree

# Each replaces the ptxas of this name that Triton ships.
_TRITON_VARIABLES = {"TRITON_PTXAS_PATH": "ptxas", "TRITON_PTXAS_BLACKWELL_PATH": "ptxas-blackwell"}


def packages_of(
    tree: Tree, name: str, layers: Sequence[str]
) -> tuple[list[Inventory], list[ReadError]]:
    """`layers` describes each layer, and is empty for an unpacked root."""
    files = list(tree.files())
    telling = [(path, entry, layer) for path, entry, layer in files if entry.facts or entry.error]
    every = owners(tree, [path for path, entry, _ in files if entry.text])
    names = {posixpath.basename(path) for path, _, _ in telling}
    claims: dict[str, Owner] = {}
    for owner in every:
        for path in owner.files:
            folder, file_name = posixpath.split(path)
            if file_name in names:
                claims.setdefault(posixpath.join(tree.real(folder), file_name), owner)
    owned: dict[Owner, list[tuple[str, Entry, int]]] = defaultdict(list)
    strays: dict[str, Owner] = {}
    # Of hard links, a name that somebody claims comes first, and stands for the unclaimed ones.
    seen: set[Entry] = set()
    for path, entry, layer in sorted(telling, key=lambda file: file[0] not in claims):
        if path in claims:
            owned[claims[path]].append((path, entry, layer))
        elif entry not in seen and not is_download(path):
            folder = posixpath.dirname(path)
            stray = Owner(Inventory(f"/{folder} (no distribution)", is_local=False), "", ())
            owned[strays.setdefault(folder, stray)].append((path, entry, layer))
        seen.add(entry)
    packages, errors = {}, []
    for owner in (*every, *strays.values()):
        damaged = [ReadError(e.error, name, path) for path, e, _ in owned[owner] if e.error]
        if damaged and owner.is_python:
            errors += damaged
        else:
            packages[owner] = _assembled(owner, owned[owner], name, layers)
    return _relevant(packages), errors


def with_tritons_ptxas(package: Inventory, tree: Tree, variables: Mapping[str, str]) -> Inventory:
    if not package.name.lower().endswith("triton"):
        return package
    compilers = list(package.compilers)
    for variable, own in _TRITON_VARIABLES.items():
        path = variables.get(variable, "")
        named = tree.entry(path)
        if named and named.facts and (compiler := named.facts[0].compiler):
            compilers = [c for c in compilers if posixpath.basename(c.path) != own]
            compilers.append(replace(compiler, path=path))
    return replace(package, compilers=tuple(compilers))


def _assembled(
    owner: Owner, files: Sequence[tuple[str, Entry, int]], source: str, layers: Sequence[str]
) -> Inventory:
    found = []
    for path, entry, _ in files:
        shown = path.removeprefix(f"{owner.base}/")
        found += [facts.moved("", shown) for facts in entry.facts]
        # Toolchains ship damaged binaries as test data.
        found += [FileFacts(shown, unread=Unread(shown, entry.error))] * bool(entry.error)
    bringing = [n for _, entry, n in files if any(f.has_gpu_code for f in entry.facts)]
    layer = layers[max(bringing)] if bringing and layers else None
    return assemble(replace(owner.named, layer=layer), source, found)


def _relevant(packages: dict[Owner, Inventory]) -> list[Inventory]:
    """Python's, and of the system's those with GPU files and those that brought them."""
    with_code = {name_of(p.name) for o, p in packages.items() if p.holds_gpu_files and o.files}
    return [
        package
        for owner, package in packages.items()
        if owner.is_python
        or package.holds_gpu_files
        or not with_code.isdisjoint(map(name_of, package.requires))
    ]
