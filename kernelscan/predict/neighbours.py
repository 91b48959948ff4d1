"""Findings about how the packages of one environment fit together."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelscan.inventory.installed import Binary, Installed
from kernelscan.inventory.model import canonical_name
from kernelscan.predict.verdict import Finding, Rule

_RUNTIME = re.compile(r"(?:libcudart[-.\w]*\.so\.|cudart64_)(1\d)")
_FLAVOUR = re.compile(r"-(?:cpu|gpu|cu(?:da)?\d*x?)(?=-|$)")
_SAYS_CPU = re.compile(r"[-+.]cpu\b")
_SAYS_CUDA = re.compile(r"cuda|nvidia|gpu|cu\d\d")
# A few kernels on a private, static runtime say nothing of what a library was released for:
# those in cuFile for CUDA 13 were built with 11.1.
_HELPER_KERNEL_BYTES = 1 << 20


def neighbour_findings(packages: Sequence[Installed]) -> Iterator[Finding]:
    owners: dict[str, list[Installed]] = defaultdict(list)
    for package in packages:
        for binary in package.binaries:
            owners[_file_name(binary.path)].append(package)
    with_cuda = [package for package in packages if package.inventory.has_cuda_code]
    for package in packages:
        title = package.inventory.title
        yield from _mixed_majors(package, owners)
        if companion := _cuda_companion(package, with_cuda, owners):
            yield Finding(
                Rule.CPU_ONLY_BUILD,
                "warning",
                None,
                f"{title} looks like a CPU-only build, but {companion.inventory.title}, which "
                "has CUDA code, is installed beside it.",
                f"if you want the GPU, replace {package.inventory.name} with its CUDA build.",
                inferred=True,
            )
        if package.editable:
            message = f"{title} is an editable install; scan its source folder to judge it."
            yield Finding(Rule.NOT_JUDGED, "note", None, message)


def _file_name(path: str) -> str:
    return posixpath.basename(path).lower()


def _runtime_major(binary: Binary) -> int | None:
    matches = (_RUNTIME.match(name.lower()) for name in binary.needed)
    return next((int(match[1]) for match in matches if match), None)


def _major(package: Installed, binary: Binary, least_code: int = 0) -> int | None:
    """The CUDA major version of the runtime that a binary links to, or else of its kernels."""
    if linked := _runtime_major(binary):
        return linked
    for library in package.inventory.libraries:
        if library.path == binary.path and library.toolkit:
            code = sum(group.weight for group in library.groups if group.registered)
            return library.toolkit[0] if code > least_code else None
    return None


def _mixed_majors(package: Installed, owners: dict[str, list[Installed]]) -> Iterator[Finding]:
    reported = set()
    for binary in package.binaries:
        major = _major(package, binary) if binary.needed else None
        least_code = _HELPER_KERNEL_BYTES if _runtime_major(binary) else 0
        for name in binary.needed if major else ():
            providers = owners.get(name.lower(), [])
            if not providers or any(provider is package for provider in providers):
                continue
            theirs = {_major(p, b, least_code) for p in providers for b in p.binaries} - {None}
            other = providers[0].inventory.title
            if theirs and major not in theirs and other not in reported:
                reported.add(other)
                yield Finding(
                    Rule.MIXED_CUDA_MAJORS,
                    "warning",
                    binary.path,
                    f"{package.inventory.title} is built for CUDA {major} but links to {name} of "
                    f"{other}, which is built for CUDA {max(filter(None, theirs))}.",
                    "install builds of both for the same CUDA major version.",
                )


def _cuda_companion(
    package: Installed, with_cuda: Sequence[Installed], owners: dict[str, list[Installed]]
) -> Installed | None:
    """A package whose presence suggests that this one should have had CUDA code."""
    name = canonical_name(package.inventory.name)
    if package.inventory.has_cuda_code or _SAYS_CUDA.search(name):
        return None
    says_cpu = _SAYS_CPU.search(f"{name}+{package.inventory.version}")
    if not package.binaries and not says_cpu:
        return None
    own_files = {_file_name(binary.path) for binary in package.binaries}
    for other in with_cuda:
        other_name = canonical_name(other.inventory.name)
        missing = {n.lower() for b in other.binaries for n in b.needed} - owners.keys()
        if (
            _FLAVOUR.sub("", other_name) == _FLAVOUR.sub("", name)
            or (name in other.requires and other_name.startswith(name))
            or (other_name in package.requires and other_name.startswith("nvidia-"))
            # It links to libx_cuda.so, and all that is here is libx_cpu.so or libx.so.
            or any(n.replace("_cuda", end) in own_files for n in missing for end in ("_cpu", ""))
        ):
            return other
    return with_cuda[0] if says_cpu and with_cuda else None
