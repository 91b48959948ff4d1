"""The findings for libraries that a package needs and does not get."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.loader import gpu_libraries
from kernelscan.checks.loader.attempt import Attempt, OffPath, Reach
from kernelscan.checks.loader.entry_points import is_library_package
from kernelscan.checks.loader.faults import (
    Cause,
    Fault,
    file_names,
    folder_names,
    path_variable,
    pinned,
    reinstalling,
)
from kernelscan.checks.loader.gpu_libraries import GpuLibrary
from kernelscan.checks.loader.installed_files import LibraryIndex
from kernelscan.checks.loader.load import MissingLibrary
from kernelscan.checks.loader.mismatched_builds import release_for_torch
from kernelscan.checks.loader.package_facts import facts_about
from kernelscan.checks.verdict import Finding, Remedy, Rule
from kernelscan.model.inventory import Inventory
from kernelscan.model.requirements import extra_of, name_of

# From this version on, the wheels of the toolkit itself have no suffix such as -cu12.
_FIRST_CUDA_WITHOUT_SUFFIX = 13


def is_lost_from_installation(name: str, index: LibraryIndex) -> bool:
    """Whether a library should come from a package that is installed, and so from no host."""
    library = gpu_libraries.identify(name)
    if library and library.kind == "framework" and index.torch is not None:
        return True
    return index.who_lost(name) is not None


def missing_library(
    package: int, attempt: Attempt, missing: Sequence[MissingLibrary], index: LibraryIndex
) -> Fault:
    """The error for an entry point that lacks these libraries, with its likeliest cause."""
    names = list(dict.fromkeys(each.name for each in missing))
    if attempt.process.is_windows:
        # Windows names the file that was asked for, and not the one that is missing.
        module = posixpath.basename(attempt.binary.path)
        error = f"Could not find module '{module}' (or one of its dependencies)"
    else:
        error = f"{names[0]}: cannot open shared object file: No such file or directory"
    needers = file_names((each.needed_by or attempt.binary.path for each in missing), 2)
    finding = Finding(
        rule=Rule.MISSING_LIBRARY,
        severity="error",
        library=attempt.binary.path,
        message=f"{needers} cannot find {wording.listed(names)}.",
        error=facts_about(index.packages[package]).library_error or error,
    )
    return _cause(package, attempt, names, index).fault(package, finding)


def loads_only_if(
    package: int, attempt: Attempt, off_path: Sequence[OffPath], index: LibraryIndex
) -> Fault:
    """The warning for libraries that are installed, and are found only on some condition."""
    inventory, variable = index.packages[package], path_variable(attempt.process.is_windows)
    folders = _folders(off_path)
    put_on_path = f"put {folder_names(folders, index.installation)} on {variable}."
    reach = max(each.reach for each in off_path)
    if reach is Reach.NEVER:
        condition, advice = f"their folders are on {variable}", put_on_path
        brief = f"{variable} leads to the installed {_products(_names(off_path))}"
    elif reach is Reach.ON_CONDITION:
        step = facts_about(inventory).only_if or f"imports {_holder(off_path, index)} first"
        condition, advice = f"the program {step}", f"make sure that it does, or {put_on_path}"
        brief = condition
    else:
        condition, advice = "it loads them itself, which is likely", f"if it fails, {put_on_path}"
        brief = ""
    finding = Finding(
        rule=Rule.LOADS_ONLY_IF,
        severity="warning",
        library=attempt.binary.path,
        message=f"{inventory.title} finds the installed libraries "
        f"({wording.listed(_names(off_path), 3)}) only if {condition}.",
        installer_advice=advice,
        inferred=True,
        brief=brief,
        remedy=Remedy(add_folders=folders),
    )
    return Fault(package, finding)


def _cause(package: int, attempt: Attempt, names: Sequence[str], index: LibraryIndex) -> Cause:
    inventory, variable = index.packages[package], path_variable(attempt.process.is_windows)
    for name in names:
        if (loser := index.who_lost(name)) is not None:
            words = f"{name} of {index.packages[loser].title} has been deleted"
            return Cause(words, *reinstalling(index.packages[loser]), to_change=loser)
    if any(library.kind == "framework" for library in _identified(names)):
        return _without_torch(inventory, index)
    absent = [name for name in names if not index.named(name)]
    if not absent:
        folders = _folders(each for each in attempt.off_path if each.reach is Reach.NEVER)
        words = f"it does not find the installed {_products(names)} without {variable}"
        advice = f"put {folder_names(folders, index.installation)} on {variable}."
        return Cause(words, advice, Remedy(add_folders=folders))
    wanted = _cuda_major(_identified(absent))
    others = (file.path for name in absent for file in index.other_versions(name))
    installed = _cuda_major(_identified(others))
    if wanted and installed and wanted != installed:
        words = f"it was built for CUDA {wanted}, and this installation has CUDA {installed}"
        other_build = f"install a release of {inventory.name} for CUDA {installed}.", Remedy()
        return Cause(words, *(release_for_torch(inventory, index) or other_build))
    words = f"it needs {_products(absent)}, which the loader does not find"
    return Cause(words, *_installing(inventory, _identified(absent), variable))


def _without_torch(extension: Inventory, index: LibraryIndex) -> Cause:
    """The cause for an extension that misses one of PyTorch's own libraries."""
    if index.torch is None:
        words = "it needs PyTorch, which is not installed"
        asked = [text for text in extension.requires if name_of(text) == "torch"]
        requirement = asked[0].partition(";")[0].strip() if asked else "torch"
        return Cause(words, "install it.", Remedy(install=(requirement,)))
    torch = index.packages[index.torch]
    if torch.vendors and torch.vendors == extension.vendors:
        other_build = f"install the build of {extension.name} for {torch.title}.", Remedy()
        words = f"it was built for another torch than {torch.version}"
        return Cause(words, *(release_for_torch(extension, index) or other_build))
    platform = extension.vendors[0].platform if extension.vendors else "GPU"
    words = f"it needs a {platform} build of torch, and {torch.title} is not one"
    return Cause(words, f"install the {platform} build of {torch.name}.", to_change=index.torch)


def _installing(
    package: Inventory, libraries: Sequence[GpuLibrary], variable: str
) -> tuple[str, Remedy]:
    """The advice and the remedy for absent libraries: the package's extras, or NVIDIA's wheels."""
    facts = facts_about(package)
    in_wheels = [library for library in libraries if library.wheel]
    if extras := _extras_with(package, {library.wheel for library in in_wheels}):
        requirement = pinned(replace(package, name=f"{package.name}[{','.join(extras)}]"))
        then = f", and make sure that the program {facts.only_if}" if facts.only_if else ""
        return f"install {requirement}, which brings them{then}.", Remedy(install=(requirement,))
    cuda = _cuda_major(libraries) or max((major for major, _ in package.toolkits), default=None)
    if not in_wheels or cuda is None:
        return f"install what is missing, or put its folder on {variable}.", Remedy()
    wheels = tuple(dict.fromkeys(_wheel(library, cuda) for library in in_wheels))
    then = "" if facts.finds == "wheels" else f", and put their folders on {variable}"
    return f"install {wording.joined(wheels)}{then}.", Remedy(install=wheels)


def _extras_with(package: Inventory, wheels: set[str]) -> list[str]:
    """For each of these wheels, the first extra of the package that requires it."""
    extras: dict[str, str] = {}
    for text in package.requires:
        wheel = re.sub(r"-cu\d+$", "", name_of(text))
        # cuda-toolkit brings the parts of CUDA as its own extras.
        if (wheel in wheels or wheel == "cuda-toolkit") and (extra := extra_of(text)):
            extras.setdefault(wheel, extra)
    return sorted(set(extras.values()))


def _wheel(library: GpuLibrary, cuda: int) -> str:
    """The requirement for the wheel that holds a library for this CUDA."""
    if library.platform and cuda >= _FIRST_CUDA_WITHOUT_SUFFIX:
        return library.wheel
    version = f"=={library.major}.*" if library.name == "cuDNN" else ""
    return f"{library.wheel}-cu{cuda}{version}"


def _products(names: Iterable[str]) -> str:
    """Libraries as people call them, as in "cuBLAS and cuDNN 9"."""
    products = []
    for name in names:
        library = gpu_libraries.identify(name)
        products.append(library.title if library else name)
    distinct = list(dict.fromkeys(products))
    return wording.joined(distinct) if len(distinct) <= 4 else wording.listed(distinct, 3)


def _identified(names: Iterable[str]) -> list[GpuLibrary]:
    return [library for library in map(gpu_libraries.identify, names) if library]


def _cuda_major(libraries: Iterable[GpuLibrary]) -> int | None:
    return max((each.cuda_major for each in libraries if each.cuda_major), default=None)


def _names(off_path: Iterable[OffPath]) -> list[str]:
    return list(dict.fromkeys(each.missing.name for each in off_path))


def _folders(off_path: Iterable[OffPath]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(posixpath.dirname(each.path) for each in off_path))


def _holder(off_path: Sequence[OffPath], index: LibraryIndex) -> str:
    """The package whose import loads these libraries: the one that holds them, or PyTorch."""
    for name in _names(off_path):
        for file in index.named(name):
            if not is_library_package(index.packages[file.package]):
                return index.packages[file.package].name
    return "torch"
