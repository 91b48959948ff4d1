"""The facts that reports show, copied from a prediction into the plain data of a result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from kernelscan.checks.kernels import stall, variants
from kernelscan.checks.kernels.findings import TRY_FIND
from kernelscan.checks.kernels.package import backend_of, installable
from kernelscan.checks.loader.faults import to_saved
from kernelscan.checks.loader.needs import (
    held_names,
    installation_needs,
    package_needs,
    torch_build,
)
from kernelscan.checks.verdict import Verdict
from kernelscan.model.installation import SavedFault, SavedInstallation
from kernelscan.model.inventory import Inventory, Library, ModuleGroup, dotted
from kernelscan.model.vendors import AMD, NVIDIA, Vendor
from kernelscan.policy.prediction import Prediction
from kernelscan.policy.result import (
    Diagnostic,
    Diff,
    GpuResult,
    InstallationResult,
    LibraryInfo,
    PackageResult,
    Relations,
    VendorCode,
)
from kernelscan.policy.subject import Include, Matrices

_FEW_LOOSE_FILES = 8


def packages(
    prediction: Prediction, diagnostics: Sequence[Diagnostic], diff: Diff | None, include: Include
) -> list[PackageResult]:
    """The result for each package of a subject, the worst first."""
    subject, settings = prediction.subject, prediction.settings
    by_package: dict[int | None, list[Diagnostic]] = defaultdict(list)
    for diagnostic in diagnostics:
        by_package[diagnostic.package].append(diagnostic)
    is_gated = bool(
        prediction.verdicts or settings.driver or subject.gates_targets or subject.only_regressions
    )
    held = held_names(subject.installation)
    results = []
    for index in _worst_first(prediction):
        package = prediction.packages[index]
        vendors = list(prediction.vendors)
        if include.matrices is Matrices.ALL:
            vendors += [NVIDIA, AMD] if package.rocm_libraries else [NVIDIA]
        code = {
            each: _code(prediction, index, each, diff, include) for each in dict.fromkeys(vendors)
        }
        result = PackageResult(
            package=package,
            settings=settings,
            verdicts=tuple(each.contributions[index].verdict for each in prediction.verdicts),
            diagnostics=tuple(by_package[index]),
            vendors=prediction.vendors,
            code=code,
            needs=package_needs(package, prediction.vendors, held),
            torch=torch_build(package),
            diff=diff,
            is_gated=is_gated,
            for_builders=subject.is_wheel and (subject.gates_targets or package.is_local),
        )
        results.append(result)
    return results


def _worst_first(prediction: Prediction) -> list[int]:
    """The positions of the packages: the worst first, and those without GPU code last."""

    def rank(index: int) -> tuple[bool, int, float, str]:
        package = prediction.packages[index]
        severities = (verdict.contributions[index].severity for verdict in prediction.verdicts)
        badness, seconds = max(severities, default=(0, 0))
        matters = package.has_cuda_code or package.has_rocm_code or badness > 0
        return not matters, -badness, -seconds, package.name.lower()

    return sorted(range(len(prediction.packages)), key=rank)


def _code(
    prediction: Prediction, index: int, vendor: Vendor, diff: Diff | None, include: Include
) -> VendorCode:
    package = prediction.packages[index].seen_by(vendor)
    is_wheel = prediction.subject.is_wheel
    libraries = [_library(library, package, vendor, include) for library in package.libraries]
    condensed = libraries
    loose = [library for library in package.libraries if library.kind == "loose"]
    if len(loose) > _FEW_LOOSE_FILES:
        condensed = [info for info in libraries if info.library.kind != "loose"]
        condensed.append(_library(variants.as_set(loose), package, vendor, include))
    matrix: list[Verdict] = []
    if _wants_matrix(prediction, vendor, diff, include):
        matrix = prediction.package_matrix(index, vendor)
    return VendorCode(
        libraries=tuple(libraries),
        condensed=tuple(condensed),
        builds=tuple(variants.group_builds(package)) if is_wheel and include.builds else (),
        versions=_cuda_versions(package) if vendor is NVIDIA else _rocm_versions(package),
        matrix=tuple(matrix),
        installable_matrix=tuple(installable(matrix, package)),
    )


def _wants_matrix(
    prediction: Prediction, vendor: Vendor, diff: Diff | None, include: Include
) -> bool:
    if include.matrices is Matrices.ALL:
        return True
    if include.matrices is Matrices.NONE:
        return False
    if include.matrices is Matrices.WITHOUT_GATE and (prediction.settings.required or diff):
        return False
    # A wheel is often built for other machines, so a detected GPU does not replace its matrix.
    if prediction.subject.is_wheel and not prediction.settings.devices:
        return True
    return all(device.gpu.vendor is not vendor for device in prediction.devices)


def _library(library: Library, package: Inventory, vendor: Vendor, include: Include) -> LibraryInfo:
    rocm = None
    if vendor is AMD:
        # Imported late, like the back ends, because most runs need only one vendor's rules.
        from kernelscan.checks.kernels.rocm import releases

        rocm = releases.of_library(library, package)
    specialised = _specialised_groups(library, vendor) if include.module_kinds else frozenset()
    return LibraryInfo(library, rocm, specialised)


def _specialised_groups(library: Library, vendor: Vendor) -> frozenset[ModuleGroup]:
    if vendor is NVIDIA:
        from kernelscan.checks.kernels.cuda.module_kinds import is_specialised
    else:
        from kernelscan.checks.kernels.rocm.module_kinds import is_specialised

    groups = (*library.groups, *library.embedded, *library.relocatable)
    return frozenset(group for group in groups if group.has_kernels and is_specialised(group))


def _cuda_versions(package: Inventory) -> tuple[str, ...]:
    of_compilers = sorted(compiler.version for compiler in package.compilers if compiler.version)
    return tuple(dotted(version) for version in package.toolkits or of_compilers)


def _rocm_versions(package: Inventory) -> tuple[str, ...]:
    """The versions in the libraries' names and links. A bundle does not record its compiler's."""
    from kernelscan.checks.kernels.rocm import releases

    tags = {variants.rocm_tag(library.path) for library in package.libraries}
    named = sorted(tag for tag in tags if tag)
    if len(named) > 1:
        return tuple(dotted(tag) for tag in named)
    if named:
        return (str(named[0][0]),)
    majors = {releases.linked_major(library, package) for library in package.libraries}
    return tuple(str(major) for major in sorted(filter(None, majors)))


def installation(prediction: Prediction, include: Include) -> InstallationResult:
    """The result for an installation as a whole."""
    gpu_vendors = dict.fromkeys(verdict.gpu.vendor for verdict in prediction.verdicts)
    relations = {vendor: _relations(prediction, vendor) for vendor in gpu_vendors}
    gpus = []
    for verdict in prediction.verdicts:
        cause = verdict.cause
        # `find` is for one project. For an installation, a report points to --suggest.
        next_step = cause.installer_advice.removesuffix(TRY_FIND) if cause else ""
        length = stall.in_words(stall.total([verdict]))
        gpus.append(GpuResult(verdict, next_step, length, relations[verdict.gpu.vendor]))
    with_matrix = []
    if include.matrices is Matrices.ALL:
        with_matrix = [NVIDIA, *prediction.made_for]
    elif _wants_matrix(prediction, prediction.vendors[0], None, include):
        with_matrix = [prediction.vendors[0]]
    return InstallationResult(
        name=prediction.subject.installation.name,
        is_image=prediction.subject.installation.container is not None,
        vendors=prediction.vendors,
        gpus=tuple(gpus),
        matrices={vendor: tuple(prediction.matrix(vendor)) for vendor in with_matrix},
        needs=installation_needs(prediction.subject.installation, prediction.vendors),
        saved=_saved(prediction) if include.matrices is Matrices.ALL else None,
    )


def _saved(prediction: Prediction) -> SavedInstallation:
    """The installation with its loading errors: those on any host, then this machine's own."""
    installation, vendor = prediction.subject.installation, prediction.vendors[0]
    hosts = [False, True] if any(device.local for device in prediction.devices) else [False]
    saved: dict[str, SavedFault] = {}
    for is_this_machine in hosts:
        for fault in prediction.checks.loading_faults(vendor, is_this_machine):
            if fault.finding.outcome:
                entry = to_saved(fault, installation, is_of_host=is_this_machine)
                saved.setdefault(f"{entry.package} {entry.outcome} {entry.rule}", entry)
    return SavedInstallation(
        name=installation.name,
        named=installation.named,
        python_version=installation.origin.python_version,
        container=installation.container,
        faults=tuple(saved.values()),
    )


def _relations(prediction: Prediction, vendor: Vendor) -> tuple[Relations, ...]:
    graph = prediction.checks.dependencies(vendor)
    required_by_framework = set(graph.required_by(graph.frameworks))
    return tuple(
        Relations(
            package=package.seen_by(vendor),
            is_top_level=graph.is_top_level(index),
            owner=graph.owner(index),
            pins=tuple(graph.pinned_by(index)),
            pinned_by=tuple(graph.pinning([index])),
            makes_code=backend_of(vendor).makes_code(package),
            is_required_by_framework=index in required_by_framework,
        )
        for index, package in enumerate(prediction.packages)
    )
