"""Packages made directly in the model, for cases that need exact counts and sizes."""

from kernelscan.model.inventory import (
    Binary,
    Compiler,
    Image,
    ImageBytes,
    Inventory,
    Library,
    ModuleGroup,
)
from kernelscan.model.kernel_families import families_of
from kernelscan.model.targets import PTX, AmdTarget, Target

GENERAL = "sm_75 sm_80 sm_90"


def image(name, isa=(8, 0), **facts):
    target = AmdTarget.parse(name) if name.startswith(("gfx", "amd")) else Target.parse(name)
    return Image(target, isa if target.kind == PTX else None, **facts)


def module(targets, *kernels, count=1, size=100_000, isa=(8, 0), **facts):
    """A group of registered modules. Without `kernels`, their names are not known."""
    if isinstance(targets, str):
        targets = [image(name, isa) for name in targets.split()]
    return ModuleGroup(
        images=tuple(targets),
        sizes=(ImageBytes(size, size // 2, size // count),) * len(targets),
        count=count,
        kernels=kernels,
        families=families_of(kernels) if kernels else None,
        **facts,
    )


def data(targets, *kernels, **facts):
    """Fatbins or bundles that the runtime does not register."""
    return module(targets, *kernels, registered=False, **facts)


def embedded(target, *kernels, **facts):
    """Bare images among a library's data."""
    return data(target, *kernels, embedded=True, **facts)


def library(path, *modules, **facts):
    """A binary, or a loose file if it is named like one. A module may be just its targets."""
    groups = [module(each) if isinstance(each, str) else each for each in modules]
    is_loose = path.endswith((".cubin", ".fatbin", ".ptx", ".co"))
    return Library(
        path,
        "loose" if is_loose else "binary",
        groups=tuple(group for group in groups if not group.embedded),
        embedded=tuple(group for group in groups if group.embedded),
        **facts,
    )


def compiler(size=1000):
    return Compiler("bin/ptxas", "ptxas", (12, 9), size)


def links(path, *needed, soname=None):
    """The links of one of the libraries, or a binary without GPU code."""
    return Binary(path, soname, needed)


def package(*files, **facts):
    """A package of libraries, compilers and links, as its own vendor sees it."""
    libraries = tuple(file for file in files if isinstance(file, Library))
    binaries = {each.path: Binary(each.path) for each in libraries if each.kind == "binary"}
    binaries |= {file.path: file for file in files if isinstance(file, Binary)}
    return Inventory(
        "demo",
        libraries=libraries,
        compilers=tuple(file for file in files if isinstance(file, Compiler)),
        binaries=tuple(binaries.values()),
        **facts,
    )
