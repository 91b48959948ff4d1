"""Findings about how the packages of one environment fit together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelscan.checks.kernels import variants
from kernelscan.checks.verdict import Finding, Rule
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import Binary, Inventory, canonical_name
from kernelscan.model.requirements import required_names
from kernelscan.model.vendors import Vendor
from kernelscan.wording import listed

_RUNTIME = re.compile(r"(?:libcudart[-.\w]*\.so\.|cudart64_)(1\d)")
_FLAVOUR = re.compile(r"-(?:cpu|gpu|cu(?:da)?\d*x?)(?=-|$)")
_SAYS_CPU = re.compile(r"[-+.]cpu\b")
_SAYS_CUDA = re.compile(r"cuda|nvidia|gpu|cu\d\d")
# A few kernels on a private, static runtime say nothing of what a library was released for:
# those in cuFile for CUDA 13 were built with 11.1.
_HELPER_KERNEL_BYTES = 1 << 20


def neighbour_findings(installation: InstalledSet, vendor: Vendor) -> Iterator[Finding]:
    """`vendor` is the one that it is judged for."""
    packages = installation.packages
    owners: dict[str, list[Inventory]] = defaultdict(list)
    for package in packages:
        for binary in package.binaries:
            for name in binary.names:
                owners[name].append(package)
    with_code = [package for package in packages if package.seen_by(vendor).has_code]
    for package in packages:
        title = package.title
        yield from _mixed_majors(package, owners)
        if companion := _gpu_companion(package, with_code, owners):
            yield Finding(
                rule=Rule.CPU_ONLY_BUILD,
                severity="warning",
                message=f"{title} looks like a CPU-only build, but {companion.title}, which "
                f"has {vendor.platform} code, is installed beside it.",
                installer_advice=f"if you want the GPU, replace {package.name} with its "
                f"{vendor.platform} build.",
                inferred=True,
            )
    if installation.left_out:
        yield Finding(
            rule=Rule.NOT_SELECTED,
            severity="warning",
            message="the lock file has more, which was left out: "
            f"{listed(installation.left_out, 12)}.",
            installer_advice="add the flags for those that you install.",
        )
    for item in installation.unjudged:
        yield Finding(
            rule=Rule.NOT_JUDGED,
            severity="warning" if item.may_hold_kernels else "note",
            message=f"{item.name} was not judged: {item.reason}.",
        )


def _runtime_major(binary: Binary) -> int | None:
    matches = (_RUNTIME.match(name.lower()) for name in binary.needed)
    return next((int(match[1]) for match in matches if match), None)


def _major(package: Inventory, binary: Binary, least_code: int = 0) -> int | None:
    """The CUDA major version of the runtime that a binary links to, or else of its kernels."""
    if linked := _runtime_major(binary):
        return linked
    for library in package.libraries:
        if library.path == binary.path and library.toolkit:
            code = sum(group.weight for group in library.groups if group.registered)
            return library.toolkit[0] if code > least_code else None
    return None


def _loaded_binaries(package: Inventory, owners: dict[str, list[Inventory]]) -> list[Binary]:
    """Without the builds for another CUDA, of a library that has one for the runtime here."""
    present = {int(match[1]) for name in owners if (match := _RUNTIME.match(name))}
    unused = set()
    for builds in variants.group_builds(package):
        others = {build.path for build in builds if (build.toolkit or (0, 0))[0] not in present}
        unused |= others if len(others) < len(builds) else set()
    return [binary for binary in package.binaries if binary.path not in unused]


def _mixed_majors(package: Inventory, owners: dict[str, list[Inventory]]) -> Iterator[Finding]:
    reported = set()
    for binary in _loaded_binaries(package, owners):
        major = _major(package, binary) if binary.needed else None
        least_code = _HELPER_KERNEL_BYTES if _runtime_major(binary) else 0
        for name in binary.needed if major else ():
            providers = owners.get(name.lower(), [])
            if not providers or any(provider is package for provider in providers):
                continue
            theirs = {_major(p, b, least_code) for p in providers for b in p.binaries} - {None}
            other = providers[0].title
            if theirs and major not in theirs and other not in reported:
                reported.add(other)
                yield Finding(
                    rule=Rule.MIXED_CUDA_MAJORS,
                    severity="warning",
                    library=binary.path,
                    message=f"{package.title} is built for CUDA {major} but links to {name} of "
                    f"{other}, which is built for CUDA {max(filter(None, theirs))}.",
                    installer_advice="install builds of both for the same CUDA major version.",
                )


def _gpu_companion(
    package: Inventory, with_code: Sequence[Inventory], owners: dict[str, list[Inventory]]
) -> Inventory | None:
    """A package whose presence suggests that this one should have had GPU code."""
    name = canonical_name(package.name)
    if package.vendors or _SAYS_CUDA.search(name):
        return None
    says_cpu = _SAYS_CPU.search(f"{name}+{package.version}")
    if not with_code or not (package.binaries or says_cpu):
        return None
    own_files = {name for binary in package.binaries for name in binary.names}
    for other in with_code:
        other_name = canonical_name(other.name)
        missing = {n.lower() for b in other.binaries for n in b.needed} - owners.keys()
        if (
            _FLAVOUR.sub("", other_name) == _FLAVOUR.sub("", name)
            or (name in required_names(other) and other_name.startswith(name))
            or (other_name in required_names(package) and other_name.startswith("nvidia-"))
            # It links to libx_cuda.so, and all that is here is libx_cpu.so or libx.so.
            or any(n.replace("_cuda", end) in own_files for n in missing for end in ("_cpu", ""))
        ):
            return other
    return with_code[0] if says_cpu else None
