"""Read an image, or a root file system on disk, as an installation."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping, Sequence

from kernelscan.binary.module import SAMPLE_ONLY
from kernelscan.errors import UsageError, reading
from kernelscan.model.installation import InstalledSet
from kernelscan.sources.files.folder import DiskFile
from kernelscan.sources.files.walker import Walker
from kernelscan.sources.files.work import ScanOptions, largest_first
from kernelscan.sources.images import archives
from kernelscan.sources.images.files import Entry, read_entry
from kernelscan.sources.images.layers import read_layer
from kernelscan.sources.images.manifests import DEFAULT_ARCHITECTURE, Image, Layer
from kernelscan.sources.images.packages import packages_of, with_tritons_ptxas
from kernelscan.sources.images.recognition import REGISTRY
from kernelscan.sources.images.settings import container_of
from kernelscan.sources.images.tree import Tree
from kernelscan.wording import without_secrets

_ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64"}
_OF_THE_KERNEL = ("proc", "sys", "dev")
_LONGEST_COMMAND = 120


def read_image(
    location: str, tag: str | None, platform: str | None, options: ScanOptions, use_cache: bool
) -> InstalledSet:
    architecture = _architecture(platform)
    name = without_secrets(location) + (f":{tag}" if tag else "")
    with reading(name):
        if not location.startswith(REGISTRY):
            with archives.opened(location, tag, architecture) as image:
                return _read_layers(image, name, options, use_cache=False)
        from kernelscan.sources.images.registry import Registry

        use_cache = use_cache and options.naming == SAMPLE_ONLY
        return _read_layers(Registry(location).image(architecture), name, options, use_cache)


def read_root(path: str, options: ScanOptions) -> InstalledSet:
    with reading(path):
        return _installation(Tree([list(_on_disk(path, Walker(options)))]), path, (), {})


def _architecture(platform: str | None) -> str:
    if platform in (None, "linux"):
        return DEFAULT_ARCHITECTURE
    for word, architecture in _ARCHITECTURES.items():
        if platform and "linux" in platform and word in platform:
            return architecture
    raise UsageError(f"an image's platform is linux/amd64 or linux/arm64, not {platform!r}")


def _read_layers(image: Image, name: str, options: ScanOptions, use_cache: bool) -> InstalledSet:
    def read(layer: Layer) -> list[Entry]:
        with reading(member=f"layer {layer.digest[:19]}"):
            if not use_cache:
                return read_layer(layer, options)
            from kernelscan.sources.images import layer_cache

            if (entries := layer_cache.load(layer.digest)) is None:
                layer_cache.store(layer.digest, entries := read_layer(layer, options))
            return entries

    options.progress.expect(name, sum(layer.size for layer in image.layers))
    found = largest_first(image.layers, lambda layer: layer.size, read, options.jobs)
    commands = image.commands if len(image.commands) == len(found) else [""] * len(found)
    described = [
        f"{number} of {len(found)}, {layer.digest[:19]}"
        + f": {text[:_LONGEST_COMMAND]}" * bool(text)
        for number, (layer, text) in enumerate(zip(image.layers, commands, strict=True), 1)
    ]
    return _installation(Tree(found), name, described, image.environment)


def _installation(
    tree: Tree, name: str, layers: Sequence[str], variables: Mapping[str, str]
) -> InstalledSet:
    packages, errors = packages_of(tree, name, layers)
    return InstalledSet(
        name,
        tuple(with_tritons_ptxas(package, tree, variables) for package in packages),
        errors=tuple(errors),
        container=container_of(tree, variables),
    )


def _on_disk(root: str, walker: Walker) -> Iterator[Entry]:
    """No link is followed here: the tree resolves them, within the root."""
    first_names: dict[tuple[int, int], str] = {}
    waiting = [name for name in sorted(os.listdir(root)) if name not in _OF_THE_KERNEL]
    while waiting:
        path = waiting.pop()
        located = os.path.join(root, path)
        with reading(member=path):
            status = os.lstat(located)
            if stat.S_ISDIR(status.st_mode):
                waiting += (f"{path}/{name}" for name in sorted(os.listdir(located)))
            elif stat.S_ISLNK(status.st_mode):
                yield Entry(path, "symlink", os.readlink(located))
            elif stat.S_ISREG(status.st_mode):
                key = status.st_dev, status.st_ino
                if status.st_nlink > 1 and first_names.setdefault(key, path) != path:
                    yield Entry(path, "hardlink", first_names[key])
                else:
                    file = DiskFile(located, os.path.basename(path), status.st_size)
                    yield read_entry(path, file, walker)
