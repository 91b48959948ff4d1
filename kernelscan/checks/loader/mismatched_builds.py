"""The findings for a library that is found, but is not the build that a package needs."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace

from kernelscan import wording
from kernelscan.checks.loader import gpu_libraries
from kernelscan.checks.loader.attempt import Attempt
from kernelscan.checks.loader.entry_points import is_library_package
from kernelscan.checks.loader.faults import (
    Cause,
    Fault,
    path_variable,
    reinstalling,
    replacing_twin,
)
from kernelscan.checks.loader.gpu_libraries import is_of_pytorch
from kernelscan.checks.loader.installed_files import LibraryIndex
from kernelscan.checks.loader.linux import C_LIBRARIES
from kernelscan.checks.loader.load import Loaded, Step, UndefinedSymbol
from kernelscan.checks.loader.package_facts import facts_about
from kernelscan.checks.verdict import Finding, Remedy, Rule
from kernelscan.model.inventory import Inventory, Version, canonical_name, dotted
from kernelscan.model.requirements import allows, name_of, parsed
from kernelscan.text_files import decode

_VERSION_IN_NAME = re.compile(r"\.so\.(\d+)\.(\d+)")
_VERSION_IN_HEADER = re.compile(r"CUDNN_MAJOR\s+(\d+).*?CUDNN_MINOR\s+(\d+)", re.DOTALL)
_RELEASE = re.compile(r"(\d+)\.(\d+)")
# The local versions that are also the names of PyTorch's indexes.
_PYTORCH_BUILD = re.compile(r"cpu|cu\d+|rocm[\d.]+")
_ON_THE_PATH = Step.LD_LIBRARY_PATH, Step.PATH


def undefined_symbols(package: int, attempt: Attempt, index: LibraryIndex) -> Fault:
    """The error for an entry point whose symbols are not all defined."""
    is_windows = attempt.process.is_windows
    # The shortest name is the easiest to read, and to search for.
    symbols = sorted(attempt.undefined, key=lambda symbol: (not symbol.name, len(symbol.name)))
    first = next((symbol for symbol in symbols if is_of_pytorch(symbol.name)), symbols[0])
    library = _expected_in(first, attempt, index)
    others = sum(symbol.needed_by == first.needed_by for symbol in symbols) - 1
    more = f" and {wording.counted(others, 'more symbol')}" if others else ""
    where = _described(library, index) if library else "every library that is loaded"
    finding = Finding(
        rule=Rule.UNDEFINED_SYMBOL,
        severity="error",
        library=attempt.binary.path,
        message=f"{posixpath.basename(first.needed_by)} needs {_shown(first, is_windows)}{more}, "
        f"which {where} lacks.",
        error=facts_about(index.packages[package]).symbol_error or _loader_error(first, is_windows),
    )
    if library is None and not first.name.startswith("_Z"):
        # A system's own libraries are only assumed, and may have a C function that is not listed.
        message = f"{index.packages[package].title} may not load: {finding.message}"
        finding = replace(finding, severity="warning", message=message, inferred=True)
    return _cause(package, library, attempt, index).fault(package, finding)


def old_cudnn(package: int, attempt: Attempt, index: LibraryIndex) -> Fault | None:
    """The finding for a cuDNN that has every symbol, and is older than the package accepts.

    The front library takes its version from the first part that it opens, wherever that lies.
    """
    inventory = index.packages[package]
    oldest = facts_about(inventory).oldest_cudnn
    part = next((each for each in attempt.loaded if _is_part_of_cudnn(each)), None)
    wanted = _release(oldest) or _pinned_cudnn(inventory)
    if not oldest or part is None or wanted is None:
        return None
    found, cause = _cudnn_version(part, index), _cause(package, part.path, attempt, index)
    is_overwritten = index.who_was_overwritten(part.path) is not None
    is_displaced = is_overwritten or cause.variable is not None
    if (found is None and not is_displaced) or (found and found >= wanted):
        return None
    got = f"cuDNN {dotted(found)}" if found else "a cuDNN of unknown version"
    finding = Finding(
        rule=Rule.OVERWRITTEN_FILES if is_overwritten else Rule.UNDEFINED_SYMBOL,
        severity="warning",
        library=attempt.binary.path,
        message=f"{inventory.title} expects libcudnn.so.{wanted[0]} to be cuDNN {dotted(wanted)} "
        f"or newer, and gets {got} from {_described(part.path, index)}.",
        error="cuDNN version incompatibility",
        inferred=True,
    )
    # A pin can be later than the version that the package was compiled against.
    if found and (is_displaced or oldest != "pinned"):
        finding = replace(finding, severity="error")
    return cause.fault(package, finding, "will not load cuDNN")


def release_for_torch(extension: Inventory, index: LibraryIndex) -> tuple[str, Remedy] | None:
    """The advice and the remedy, if the extension's release for the installed torch is known."""
    if index.torch is None:
        return None
    torch, facts = index.packages[index.torch], facts_about(extension)
    public, _, build = (torch.version or "").partition("+")
    release = dict(facts.torch_releases).get(public)
    if release is None or release == (extension.version or "").partition("+")[0]:
        return None
    remedy = Remedy(install=(f"{extension.name}=={release}",))
    if _PYTORCH_BUILD.fullmatch(build):
        source = canonical_name(extension.name), f"{facts_about(torch).builds_at}/{build}"
        remedy = remedy._replace(sources=(source,))
    return f"install {extension.name} {release}, which was built for {torch.title}.", remedy


def _cause(package: int, library: str | None, attempt: Attempt, index: LibraryIndex) -> Cause:
    """Why a package gets the wrong build of a library, which is given by its path."""
    inventory = index.packages[package]
    if library is None:
        advice = f"install a release of {inventory.name} that was built for these packages."
        return Cause("it was built against other libraries than these", advice)
    name, holder = posixpath.basename(library), index.at(library)
    loaded = next((each for each in attempt.loaded if each.path == library), None)
    if loaded and loaded.folder and loaded.step in _ON_THE_PATH and _is_shadowing(loaded, index):
        variable = path_variable(attempt.process.is_windows)
        words = f"another {name} on {variable} hides the installed one"
        remedy = Remedy(remove_folders=(loaded.folder,))
        return Cause(words, f"take {loaded.folder} off {variable}.", remedy, variable=variable)
    if holder is None:
        advice = f"update {library}, or install a release of {inventory.name} that suits it."
        return Cause(f"the host's {name} is too old for it", advice)
    provider = index.packages[holder.package]
    if (loser := index.who_was_overwritten(library)) is not None:
        words = f"{provider.title} has overwritten {index.packages[loser].title}"
        advice, remedy = replacing_twin(provider, index.packages[loser])
        return Cause(words, advice, remedy, to_change=holder.package)
    if holder.package == package:
        return Cause("its own files do not fit together", *reinstalling(inventory))
    if is_library_package(provider):
        return _wrong_library_package(package, holder.package, index)
    return _wrong_extension(inventory, holder.package, index)


def _wrong_library_package(package: int, provider: int, index: LibraryIndex) -> Cause:
    """A vendor's library is the one to change, if possible to the release that was asked for."""
    held = index.packages[provider]
    words = f"{held.title} is not the release that it needs"
    for asking in (index.packages[package], *index.packages):
        if wanted := _unmet_requirement(asking, held):
            advice = f"install {held.name}{wanted}, as {asking.name} asks."
            return Cause(words, advice, Remedy(install=(f"{held.name}{wanted}",)), provider)
    remedy = Remedy(install=(f"{held.name}>{held.version}",))
    return Cause(words, f"upgrade {held.name}.", remedy, provider)


def _wrong_extension(extension: Inventory, extended: int, index: LibraryIndex) -> Cause:
    """An extension is the one to change, to the release for the package that it extends."""
    base = index.packages[extended]
    wanted = _unmet_requirement(extension, base)
    if wanted.startswith("=="):
        words = f"it was built for {base.name} {wanted[2:]}, and this is {base.title}"
    else:
        words = f"it was built for another {base.name} than {base.version}"
    if extended == index.torch and (known := release_for_torch(extension, index)):
        return Cause(words, *known)
    return Cause(words, f"install the build of {extension.name} for {base.title}.")


def _unmet_requirement(asking: Inventory, held: Inventory) -> str:
    """The versions of `held` that a package asks for, if the installed one is not among them."""
    for text in asking.requires:
        if name_of(text) == canonical_name(held.name):
            requirement = parsed(text)
            if requirement and not allows(requirement, held.version):
                return str(requirement.specifier)
    return ""


def _is_shadowing(loaded: Loaded, index: LibraryIndex) -> bool:
    """Whether a package of the installation has another file of the same name."""
    real_path = index.installation.tree.real_path
    return any(real_path(file.path) != loaded.path for file in index.named(loaded.name))


def _expected_in(symbol: UndefinedSymbol, attempt: Attempt, index: LibraryIndex) -> str | None:
    """The file that should define a symbol, as far as the symbol or the user's links tell."""
    if symbol.expected_in:
        return symbol.expected_in
    if is_of_pytorch(symbol.name):
        for file in index.named("libtorch_cpu.so"):
            return index.installation.tree.real_path(file.path)
    user = index.at(symbol.needed_by)
    if user is None:
        return None
    names = [name for name in user.binary.needed if not C_LIBRARIES.matches(name)]
    paths = [path for path in map(attempt.process.path_of, names) if path]
    # A package's own files were built together, so another's is the likelier.
    foreign = [path for path in paths if not _belongs_to(user.package, path, index)]
    return next(iter(foreign or paths), None)


def _belongs_to(package: int, path: str, index: LibraryIndex) -> bool:
    holder = index.at(path)
    return holder is not None and holder.package == package


def _described(path: str, index: LibraryIndex) -> str:
    holder = index.at(path)
    if holder is None:
        return path
    return f"{posixpath.basename(path)} of {index.packages[holder.package].title}"


def _shown(symbol: UndefinedSymbol, is_windows: bool) -> str:
    if not symbol.name:
        return f"the symbol version {symbol.version}"
    if is_windows:
        return f"{posixpath.basename(symbol.expected_in or '')}!{symbol.name}"
    return symbol.name


def _loader_error(symbol: UndefinedSymbol, is_windows: bool) -> str:
    if is_windows:
        return "[WinError 127] The specified procedure could not be found"
    if not symbol.name:
        return f"version `{symbol.version}' not found"
    version = f", version {symbol.version}" if symbol.version else ""
    return f"undefined symbol: {symbol.name}{version}"


def _is_part_of_cudnn(loaded: Loaded) -> bool:
    return "cudnn_" in posixpath.basename(loaded.name) and bool(gpu_libraries.identify(loaded.name))


def _cudnn_version(part: Loaded, index: LibraryIndex) -> Version | None:
    """The version of a cuDNN, from its file's name, its wheel, or the header beside it."""
    if in_name := _VERSION_IN_NAME.search(part.path):
        return int(in_name[1]), int(in_name[2])
    holder = index.at(part.path)
    if holder and "cudnn" in index.packages[holder.package].name:
        return _release(index.packages[holder.package].version or "")
    header = index.installation.tree.read(f"{part.folder}/../include/cudnn_version.h")
    in_header = _VERSION_IN_HEADER.search(decode(header, "replace"))
    return (int(in_header[1]), int(in_header[2])) if in_header else None


def _pinned_cudnn(package: Inventory) -> Version | None:
    for text in package.requires:
        if name_of(text).startswith("nvidia-cudnn") and "==" in text:
            return _release(text.partition("==")[2].strip())
    return None


def _release(text: str) -> Version | None:
    match = _RELEASE.match(text)
    return (int(match[1]), int(match[2])) if match else None
