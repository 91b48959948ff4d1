"""What an image's variables and settings do to the driver and the compilers that it uses."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from kernelscan.model.installation import Compat, Container
from kernelscan.model.inventory import Inventory
from kernelscan.sources.images.driver_cache import cache_folder
from kernelscan.sources.images.manifests import Image
from kernelscan.sources.images.tree import ImageTree
from kernelscan.text_files import decode

_USUAL_FOLDER = "/usr/local/cuda/compat"
_LIBRARY = re.compile(r"libcuda\.so\.(\d{3}\.\d+(?:\.\d+)?)")
# Each replaces the ptxas of this name that Triton ships.
_TRITON_VARIABLES = {"TRITON_PTXAS_PATH": "ptxas", "TRITON_PTXAS_BLACKWELL_PATH": "ptxas-blackwell"}


def container_of(tree: ImageTree, image: Image | None) -> Container:
    """What an image sets up. An unpacked root has no `image`, and so no variables and no user."""
    if image is None:
        return Container({}, _compat(tree, {}))
    return Container(image.environment, _compat(tree, image.environment), cache_folder(tree, image))


def _compat(tree: ImageTree, variables: Mapping[str, str]) -> Compat | None:
    """The first driver library that an image brings."""
    searched = [*filter(None, variables.get("LD_LIBRARY_PATH", "").split(":")), *_configured(tree)]
    for folder in (*searched, _USUAL_FOLDER):
        for name in tree.names(folder):
            match = _LIBRARY.fullmatch(name)
            if match and (entry := tree.entry(f"{folder}/{name}")):
                return Compat(folder, match[1], _branches(entry.note), folder in searched)
    return None


def _configured(tree: ImageTree) -> Iterator[str]:
    """The compat folders in ld.so.conf. The host's driver takes the place of any other libcuda."""
    included = [f"/etc/ld.so.conf.d/{name}" for name in tree.names("/etc/ld.so.conf.d")]
    for path in ("/etc/ld.so.conf", *included):
        lines = map(str.strip, decode(tree.read(path), "replace").splitlines())
        yield from (line for line in lines if line.startswith("/") and "compat" in line)


def _branches(note: str) -> tuple[int, ...]:
    """The host drivers that a compat library's note lists."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return tuple(map(int, json.loads(note)["driver"]))
    return ()


def with_tritons_ptxas(
    package: Inventory, tree: ImageTree, variables: Mapping[str, str]
) -> Inventory:
    """Triton with each ptxas that a variable names in place of its own; others as they are."""
    if not package.name.lower().endswith("triton"):
        return package
    compilers = list(package.compilers)
    for variable, own in _TRITON_VARIABLES.items():
        path = variables.get(variable, "")
        named = tree.entry(path)
        if named and named.facts and (compiler := named.facts[0].compiler):
            compilers = [each for each in compilers if posixpath.basename(each.path) != own]
            compilers.append(replace(compiler, path=path))
    return replace(package, compilers=tuple(compilers))
