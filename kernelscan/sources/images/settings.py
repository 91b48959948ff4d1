"""What an image's variables and settings do to the driver and the compilers that it uses."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from kernelscan.model.installation import Container
from kernelscan.model.inventory import Inventory
from kernelscan.sources.images.compat import compat_of
from kernelscan.sources.images.driver_cache import cache_folder
from kernelscan.sources.images.manifests import Image
from kernelscan.sources.images.tree import ImageTree

# Each replaces the ptxas of this name that Triton ships.
_TRITON_VARIABLES = {"TRITON_PTXAS_PATH": "ptxas", "TRITON_PTXAS_BLACKWELL_PATH": "ptxas-blackwell"}


def container_of(tree: ImageTree, image: Image | None) -> Container:
    """What an image sets up. An unpacked root has no `image`, and so no variables and no user."""
    if image is None:
        return Container({}, compat_of(tree, {}))
    variables = image.environment
    return Container(variables, compat_of(tree, variables), cache_folder(tree, image))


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
