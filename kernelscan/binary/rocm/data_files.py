"""Files of kernels that AMD's libraries look up by name. They are named, and not read."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernelscan.model.inventory import DataKind, KernelData
from kernelscan.model.targets import AmdTarget, in_order

_TENSILE = re.compile(
    r"(^|/)(rocblas|hipblaslt|hipsparselt)/library/.*\.(dat|co|hsaco|yaml|zlib)$"
    r"|(^|/)(Tensile\w*Library[^/]*\.(dat|co|hsaco|yaml|zlib)|Kernels\.so-\d+-gfx[^/]*)$"
)
_AOTRITON = re.compile(r"(^|/)aotriton\.images/|\.aks2$")
_KPACK = re.compile(rb"KPAK[\x01-\x0f]\0\0\0.{5}\0\0\0", re.DOTALL)
_TOP_FOLDER = re.compile(r"(.*?(?:^|/)(?:aotriton\.images|(?:rocblas|hip\w+lt)/library))/")
# AOTriton and kpack write an x for any digit.
_GPU = re.compile(r"gfx(?:9[0-9x][0-9acx]|1[0-9]{1,2}[0-9x]{1,2}|80[0-9])", re.IGNORECASE)


def kind_of(path: str, head: bytes) -> DataKind | None:
    if _KPACK.match(head) or path.endswith(".kpack"):
        return "kpack"
    if "aotriton" in path or path.endswith(".aks2"):
        return "AOTriton" if _AOTRITON.search(path) else None
    is_likely = "ibrary" in path or "Kernels.so" in path
    return "Tensile" if is_likely and _TENSILE.search(path) else None


def by_folder(files: Iterable[tuple[str, DataKind]]) -> Iterator[KernelData]:
    """PyTorch ships thousands."""
    places: dict[tuple[str, DataKind], list[str]] = defaultdict(list)
    for path, kind in files:
        top = _TOP_FOLDER.match(path)
        folder = top[1] if top else posixpath.dirname(path)
        places[path if kind in ("stub", "kpack") else folder or path, kind].append(path)
    for (place, kind), paths in places.items():
        inner = (path.removeprefix(f"{posixpath.dirname(place)}/") for path in paths)
        named = {AmdTarget.parse(name.lower()) for path in inner for name in _GPU.findall(path)}
        gpus = () if kind == "stub" else tuple(map(str, in_order(named)))
        yield KernelData(place, kind, len(paths), gpus)
