"""Who installed each file of an image: pip, conda or dpkg."""

from __future__ import annotations

import csv
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kernelscan.model.inventory import Inventory
from kernelscan.sources.files.metadata import describe
from kernelscan.sources.images.tree import Tree

_DPKG = "var/lib/dpkg"
_FIELD = re.compile(r"^(Package|Version|Depends|Status): *(.*)", re.MULTILINE)
_DEPENDENCY = re.compile(r"(?:^|[,|]) *([a-z\d][a-z\d.+-]*[a-z\d])")


@dataclass(frozen=True, eq=False)
class Owner:
    named: Inventory
    # The folder that its files' names start from.
    base: str
    files: Sequence[str]
    is_python: bool = False


def owners(tree: Tree, paths: Sequence[str]) -> list[Owner]:
    """A file that several claim belongs to the first: Python's records say the most."""
    infos = dict.fromkeys(
        posixpath.dirname(p) for p in paths if p.endswith(("METADATA", "PKG-INFO"))
    )
    return [
        *(_python(tree, info) for info in infos if _is_installed(info)),
        *(owner for path in paths if "conda-meta/" in path for owner in _conda(tree, path)),
        *_debian(tree),
    ]


def is_download(path: str) -> bool:
    """uv and conda keep unpacked packages that no Python imports."""
    return bool(re.search(r"(^|/)(\.cache|\w*(conda|mamba|forge)\w*/pkgs)/", path))


def _is_installed(info: str) -> bool:
    is_vendored = "-packages/" in posixpath.dirname(info)
    return info.endswith((".dist-info", ".egg-info")) and not (is_vendored or is_download(info))


def _text(tree: Tree, folder: str, name: str) -> str:
    entry = tree.entry(f"{folder}/{name}")
    return entry.text if entry else ""


def _python(tree: Tree, info: str) -> Owner:
    site, read = posixpath.dirname(info), partial(_text, tree, info)
    name = posixpath.basename(info).partition("-")[0]
    files: list[str] = []
    with suppress(csv.Error):
        files += (f"{site}/{row[0]}" for row in csv.reader(read("RECORD").splitlines()) if row)
    named = describe(Inventory(name, is_local=False), lambda file: read(file).encode())
    return Owner(named, site, files, is_python=True)


def _conda(tree: Tree, path: str) -> Iterator[Owner]:
    prefix = posixpath.dirname(posixpath.dirname(path))
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        record = json.loads(_text(tree, "", path))
        needs = tuple(text.split()[0] for text in record.get("depends", ()) if text[:1].isalnum())
        named = Inventory(
            str(record["name"]), str(record["version"]), requires=needs, is_local=False
        )
        yield Owner(named, prefix, [f"{prefix}/{file}" for file in record["files"]])


def _debian(tree: Tree) -> Iterator[Owner]:
    lists = [name for name in tree.names(f"{_DPKG}/info") if name.endswith(".list")]
    by_package = {name.removesuffix(".list").partition(":")[0]: name for name in lists}
    for paragraph in _text(tree, _DPKG, "status").split("\n\n"):
        fields = dict(_FIELD.findall(paragraph))
        if (name := fields.get("Package")) and name in by_package:
            needs = tuple(_DEPENDENCY.findall(fields.get("Depends", "")))
            named = Inventory(name, fields.get("Version"), requires=needs, is_local=False)
            yield Owner(named, "", _text(tree, f"{_DPKG}/info", by_package[name]).splitlines())
