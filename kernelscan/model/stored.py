"""An inventory as JSON, for reports, baselines and the cache.

It holds facts and no verdicts, so a baseline is judged by the rules of the release that reads it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, get_args

from kernelscan.errors import ReadError
from kernelscan.model.inventory import (
    Binary,
    Compiler,
    DataKind,
    Image,
    ImageBytes,
    Inventory,
    KernelData,
    Library,
    LibraryKind,
    ModuleGroup,
    Unread,
    Version,
    as_filed,
    bytes_per_target,
    dotted,
    parse_version,
)
from kernelscan.model.targets import AmdTarget, Target

Json = dict[str, Any]
Value = TypeVar("Value")

_IMAGE_FLAGS = ("zstd", "concatenated", "fast_path", "empty")
_IMAGE_VERSIONS = ("code_object", "packing")


def dump(inventory: Inventory, most_names: int | None = None) -> Json:
    return {
        "name": inventory.name,
        "version": inventory.version,
        "source": inventory.source,
        "tag": inventory.tag,
        "libraries": [
            _dump_library(library, most_names)
            | ({"workload_modules": library.workload_modules} if inventory.workload else {})
            for library in inventory.libraries
        ],
        "compilers": [
            {"path": c.path, "tool": c.tool, "version": _dump_version(c.version), "bytes": c.size}
            for c in inventory.compilers
        ],
        "nvrtc_users": list(inventory.nvrtc_users),
        "amd_libraries": list(inventory.amd_libraries),
        "binaries": [
            {"path": binary.path, "soname": binary.soname, "needed": list(binary.needed)}
            for binary in inventory.binaries
        ],
        "requires": list(inventory.requires),
        "ptx_callers": list(inventory.ptx_callers),
        "module_loaders": list(inventory.module_loaders),
        "unread": [item._asdict() for item in inventory.unread],
        "rocm_libraries": [_dump_library(lib, most_names) for lib in inventory.rocm_libraries],
        "rocm_loaders": list(inventory.rocm_loaders),
        "rocm_data": [item._asdict() for item in inventory.rocm_data],
        "rocm_damage": [item._asdict() for item in inventory.rocm_damage],
        "reader_version": inventory.reader_version,
    }


def _dump_library(library: Library, most_names: int | None) -> Json:
    sizes = bytes_per_target(as_filed(library.groups + library.relocatable + library.embedded))
    return {
        "path": library.path,
        "kind": library.kind,
        "toolkit": _dump_version(library.toolkit),
        "modules": library.modules,
        "targets": library.targets,
        "relocatable_targets": library.relocatable_targets,
        "target_bytes": {str(target): size for target, size in sizes.items()},
        "groups": [_dump_group(group, most_names) for group in library.groups],
        "relocatable_groups": [_dump_group(group, most_names) for group in library.relocatable],
        "embedded_targets": library.embedded_targets,
        "embedded_groups": [_dump_group(group, most_names) for group in library.embedded],
    }


def _dump_group(group: ModuleGroup, most_names: int | None) -> Json:
    return {
        "modules": group.count,
        "has_kernels": group.has_kernels,
        "registered": group.registered,
        "device_linked": group.device_linked,
        "images": [
            {
                "target": str(image.target),
                "bytes": size.inflated,
                "stored_bytes": size.stored,
                "largest_bytes": size.largest,
                **({"ptx_isa": dotted(image.ptx_isa)} if image.ptx_isa else {}),
                **({"filed_as": str(image.filed_as)} if image.filed_as else {}),
                **{key: getattr(image, key) for key in _IMAGE_VERSIONS if getattr(image, key)},
                **{flag: True for flag in _IMAGE_FLAGS if getattr(image, flag)},
            }
            for image, size in zip(group.images, group.sizes, strict=True)
        ],
        "kernels": list(group.kernels[:most_names]),
        **({} if group.families is None else {"kernel_families": sorted(group.families)}),
    }


def _dump_version(version: Version | None) -> str | None:
    return dotted(version) if version else None


@contextmanager
def malformed_as_error() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ReadError(f"not a kernelscan report: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ReadError(f"not a kernelscan report: {error}") from None


def load(data: Any) -> Inventory:
    with malformed_as_error():
        return Inventory(
            name=_typed(data["name"], str),
            version=_optional_text(data["version"]),
            source=_typed(data["source"], str),
            tag=_optional_text(data["tag"]),
            libraries=tuple(_load_library(item, Target) for item in data["libraries"]),
            compilers=tuple(map(_load_compiler, data["compilers"])),
            nvrtc_users=_texts(data["nvrtc_users"]),
            amd_libraries=_texts(data["amd_libraries"]),
            binaries=tuple(map(_load_binary, data.get("binaries", ()))),
            requires=_texts(data.get("requires", ())),
            ptx_callers=_texts(data.get("ptx_callers", ())),
            module_loaders=_texts(data.get("module_loaders", ())),
            unread=tuple(map(_load_unread, data.get("unread", ()))),
            rocm_libraries=tuple(map(_load_rocm_library, data.get("rocm_libraries", ()))),
            rocm_loaders=_texts(data.get("rocm_loaders", ())),
            rocm_data=tuple(map(_load_data, data.get("rocm_data", ()))),
            rocm_damage=tuple(map(_load_unread, data.get("rocm_damage", ()))),
            reader_version=_typed(data.get("reader_version", 1), int),
        )


def _load_library(data: Any, spelling: type[Target]) -> Library:
    def groups(listed: Any) -> tuple[ModuleGroup, ...]:
        return tuple(_load_group(group, spelling) for group in listed)

    if data["kind"] not in get_args(LibraryKind):
        raise ValueError(f"unknown kind of library {data['kind']!r}")
    return Library(
        _typed(data["path"], str),
        data["kind"],
        groups(data["groups"]),
        groups(data["relocatable_groups"]),
        _load_version(data["toolkit"]),
        tuple(replace(g, embedded=True) for g in groups(data.get("embedded_groups", ()))),
    )


def _load_rocm_library(data: Any) -> Library:
    return replace(_load_library(data, AmdTarget), every_module_counts=True)


def _load_data(data: Any) -> KernelData:
    if data["kind"] not in get_args(DataKind):
        raise ValueError(f"unknown kind of data {data['kind']!r}")
    path, files = _typed(data["path"], str), _typed(data["files"], int)
    return KernelData(path, data["kind"], files, _texts(data["gpus"]))


def _load_unread(data: Any) -> Unread:
    return Unread(_typed(data["path"], str), _typed(data["reason"], str), bool(data["is_known"]))


def _load_binary(data: Any) -> Binary:
    return Binary(_typed(data["path"], str), _optional_text(data["soname"]), _texts(data["needed"]))


def _load_compiler(data: Any) -> Compiler:
    path, size = _typed(data["path"], str), _typed(data["bytes"], int)
    return Compiler(path, data["tool"], _load_version(data["version"]), size)


def _load_group(data: Any, spelling: type[Target]) -> ModuleGroup:
    images = data["images"]
    if not images or data["modules"] < 1:
        raise ValueError("a group without modules or images")
    return ModuleGroup(
        images=tuple(_load_image(image, spelling) for image in images),
        sizes=tuple(
            ImageBytes(*(_typed(image[k], int) for k in ("bytes", "stored_bytes", "largest_bytes")))
            for image in images
        ),
        count=_typed(data["modules"], int),
        has_kernels=_typed(data["has_kernels"], bool),
        registered=_typed(data["registered"], bool),
        device_linked=_typed(data["device_linked"], bool),
        kernels=_texts(data["kernels"]),
        families=frozenset(_texts(data["kernel_families"])) if "kernel_families" in data else None,
    )


def _load_image(data: Any, spelling: type[Target]) -> Image:
    return Image(
        target=spelling.parse(data["target"]),
        ptx_isa=_load_version(data.get("ptx_isa")),
        filed_as=Target.parse(data["filed_as"]) if "filed_as" in data else None,
        code_object=_typed(data.get("code_object", 0), int),
        packing=_typed(data.get("packing", 0), int),
        **{flag: bool(data.get(flag)) for flag in _IMAGE_FLAGS},
    )


def _load_version(text: Any) -> Version | None:
    return None if text is None else parse_version(text)


def _typed(value: Any, kind: type[Value]) -> Value:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _optional_text(value: Any) -> str | None:
    return None if value is None else _typed(value, str)


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(_typed(value, str) for value in values)
