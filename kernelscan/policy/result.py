"""The result of a check. It is plain data, and holds everything that a report shows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from kernelscan.checks.verdict import Finding, InstallationVerdict, Releases, Severity, Verdict
from kernelscan.devices.fleet import Fleet
from kernelscan.errors import ReadError
from kernelscan.model.installation import SavedInstallation
from kernelscan.model.inventory import Inventory, Library, ModuleGroup
from kernelscan.model.needs import Need, TorchBuild, products
from kernelscan.model.targets import Target
from kernelscan.model.vendors import Vendor
from kernelscan.policy.settings import Ignore, Settings
from kernelscan.wording import joined

if TYPE_CHECKING:
    from kernelscan.policy.size_result import SizeDiff, SizeResult


@dataclass(frozen=True)
class Diagnostic:
    """A finding with the gate's decision on it."""

    finding: Finding
    fails: bool
    ignored_by: Ignore | None
    # The verdict that it belongs to. None if it holds on any GPU.
    verdict: Verdict | None
    # The position of its package in the installation. None if it is about no single package.
    package: int | None

    @property
    def level(self) -> Severity:
        if self.fails:
            return "error"
        if self.ignored_by or self.finding.severity == "note":
            return "note"
        return "warning"

    def for_users(self) -> Diagnostic:
        """A copy without the advice for whoever builds the package."""
        return replace(self, finding=self.finding.for_users())


class GpuChange(NamedTuple):
    """A GPU that fares differently with the new build."""

    old: Verdict
    new: Verdict
    worse: bool
    # The findings of the new verdict that explain the change.
    causes: tuple[Finding, ...]


class LibraryChange(NamedTuple):
    """The targets that a library gained and lost. A path is None in a build that lacks it."""

    old_path: str | None
    new_path: str | None
    gained: tuple[Target, ...]
    lost: tuple[Target, ...]

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""


class SizeChange(NamedTuple):
    """The stored bytes of one target in the two builds."""

    target: str
    old: int
    new: int


class Diff(NamedTuple):
    """The differences between two builds of a package."""

    old: Inventory
    gpus: tuple[GpuChange, ...] = ()
    libraries: tuple[LibraryChange, ...] = ()
    sizes: tuple[SizeChange, ...] = ()
    findings: tuple[Finding, ...] = ()
    new_needs: tuple[Need, ...] = ()
    size: SizeDiff | None = None


class LibraryInfo(NamedTuple):
    """A library with what the kernel check knows about it."""

    library: Library
    # The releases of ROCm that can load it.
    rocm: Releases | None
    # Its groups of modules that are for particular GPUs, if `Include.module_kinds` asked for them.
    specialised: frozenset[ModuleGroup]


class VendorCode(NamedTuple):
    """One vendor's code in a package."""

    libraries: tuple[LibraryInfo, ...]
    # The same, with loose files as one library where there are many.
    condensed: tuple[LibraryInfo, ...]
    # For a wheel, if `Include.builds` asked for it: each library with its alternative builds.
    builds: tuple[tuple[Library, ...], ...]
    # The CUDA or ROCm versions that it was built with, from the oldest.
    versions: tuple[str, ...]
    # A verdict for every kind of GPU, if `Include.matrices` asked for it.
    matrix: tuple[Verdict, ...]
    # The same, without the GPUs on whose machines the package cannot be installed.
    installable_matrix: tuple[Verdict, ...]


@dataclass(frozen=True)
class PackageResult:
    """The result for one package."""

    package: Inventory
    settings: Settings
    # One for each GPU that was named or detected.
    verdicts: tuple[Verdict, ...]
    diagnostics: tuple[Diagnostic, ...]
    # The vendors whose code a report describes.
    vendors: tuple[Vendor, ...]
    # For each of `vendors`, and with `Matrices.ALL` for NVIDIA and any other that it has code for.
    code: Mapping[Vendor, VendorCode]
    # What it does not hold itself, whether or not its installation does.
    needs: tuple[Need, ...]
    torch: TorchBuild | None
    diff: Diff | None
    # Whether anything was asked of the package, as opposed to only describing it.
    is_gated: bool
    # Whether the reader may be the one who builds it.
    for_builders: bool

    @property
    def passed(self) -> bool:
        return not any(diagnostic.fails for diagnostic in self.diagnostics)

    def about(self, verdict: Verdict | None) -> list[Diagnostic]:
        """The diagnostics of one verdict or, for None, those that hold on any GPU."""
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.verdict is verdict]

    def for_reader(self) -> PackageResult:
        """A copy with only the advice that its reader can follow."""
        if self.for_builders:
            return self
        return replace(self, diagnostics=tuple(each.for_users() for each in self.diagnostics))


class Relations(NamedTuple):
    """A package's place in its installation. Packages are given by their positions."""

    package: Inventory
    # The user chose it, as opposed to another package bringing it.
    is_top_level: bool
    # The package through which it can be changed, which may be itself.
    owner: int
    # The packages that it pins, and those that pin it, directly or through others.
    pins: tuple[int, ...]
    pinned_by: tuple[int, ...]
    # It has no kernels, and makes its own at run time.
    makes_code: bool
    is_required_by_framework: bool


class GpuResult(NamedTuple):
    """The result for an installation on one GPU."""

    verdict: InstallationVerdict
    # What the user can do about the verdict's cause.
    next_step: str
    # The length of the stall, in words.
    stall: str
    # For each package in the order of the installation, as this GPU's vendor sees it.
    relations: tuple[Relations, ...]


class InstallationResult(NamedTuple):
    """The result for packages that are judged together."""

    name: str
    is_image: bool
    # The vendors whose code a report describes.
    vendors: tuple[Vendor, ...]
    gpus: tuple[GpuResult, ...]
    # A verdict for every kind of GPU, for the vendors that `Include.matrices` asked for.
    matrices: Mapping[Vendor, tuple[InstallationVerdict, ...]]
    # What must come from the host.
    needs: tuple[Need, ...]
    # Only with `Matrices.ALL`, which is what a JSON report asks for.
    saved: SavedInstallation | None

    @property
    def needs_text(self) -> str:
        """Its needs in words, as in "CUDA 12 (cuBLAS, cuFFT) and cuDNN 9". Empty if it has none."""
        return joined(products(self.needs))

    @property
    def verdicts(self) -> tuple[InstallationVerdict, ...]:
        return tuple(gpu.verdict for gpu in self.gpus)


class Attempt(NamedTuple):
    """A release that `find` tried."""

    version: str
    package: PackageResult | None = None
    # The package's own, or those of the whole installation.
    verdicts: tuple[Verdict, ...] = ()
    # Why it has no verdicts.
    problem: str = ""
    passed: bool = False


class Search(NamedTuple):
    """The releases that `find` tried, from the newest."""

    requirement: str
    attempts: tuple[Attempt, ...]
    # The pip command for the release that passed.
    command: str | None
    untried: int


@dataclass(frozen=True)
class Suggestion:
    """A change that makes an installation pass. It is true if there is a command."""

    message: str
    requirements: tuple[str, ...] = ()
    command: str | None = None
    # Whether the result of the command was resolved and judged.
    checked: bool = False

    def __bool__(self) -> bool:
        return self.command is not None


@dataclass(frozen=True)
class Result:
    """Everything that one run found."""

    # Wheels are in the order given, and the packages of an installation have the worst first.
    packages: tuple[PackageResult, ...] = ()
    # The diagnostics that are about several packages, or about the settings.
    shared: tuple[Diagnostic, ...] = ()
    errors: tuple[ReadError, ...] = ()
    # None where the packages are wheels, each checked on its own.
    installation: InstallationResult | None = None
    search: Search | None = None
    suggestion: Suggestion | None = None
    size: SizeResult | None = None

    @property
    def exit_code(self) -> int:
        if self.errors:
            return 2
        if self.search:
            return 0 if self.search.command else 1
        return 1 if any(diagnostic.fails for diagnostic in self.diagnostics) else 0

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """The installation's verdict on each GPU, or those of all the wheels."""
        if self.installation:
            return self.installation.verdicts
        return tuple(verdict for package in self.packages for verdict in package.verdicts)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic for _, diagnostic in self.diagnostics_by_package]

    @property
    def diagnostics_by_package(self) -> list[tuple[Inventory | None, Diagnostic]]:
        """Every diagnostic, with the package that it is about if there is one."""
        pairs: list[tuple[Inventory | None, Diagnostic]] = []
        for each in self.packages:
            pairs += [(each.package, diagnostic) for diagnostic in each.diagnostics]
        pairs += [(None, diagnostic) for diagnostic in self.shared]
        return pairs

    @property
    def fleet(self) -> Fleet | None:
        return self.packages[0].settings.listed_fleet if self.packages else None

    def for_reader(self) -> Result:
        """A copy with only the advice that its reader can follow."""
        shared = self.shared
        if self.installation:
            shared = tuple(diagnostic.for_users() for diagnostic in shared)
        packages = tuple(package.for_reader() for package in self.packages)
        return replace(self, packages=packages, shared=shared)
