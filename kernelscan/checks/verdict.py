"""The data that the checks return: outcomes, findings and verdicts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple

from kernelscan.arguments import expect
from kernelscan.checks.cache_remedy import CacheRemedy
from kernelscan.devices.naming import AnyGpu
from kernelscan.errors import UsageError, suggestion
from kernelscan.model.inventory import Version, dotted
from kernelscan.wording import listed, plain

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
# The label of a command among a finding's fixes.
RUN = "Run"


class _Named(str, Enum):
    """An enum whose members print as their values."""

    def __str__(self) -> str:
        return str(self.value)


class Outcome(_Named):
    """What happens to a package on a GPU, from the best to the worst.

    Each member equals its name, and compares with names by that order.
    """

    NATIVE = "native"
    RECOMPILE = "recompile"
    JIT = "jit"
    PARTIAL = "partial"
    FAILS = "fails"
    NO_CUDA_CODE = "no-cuda-code"

    @property
    def badness(self) -> int:
        """Its rank for someone with a GPU, to whom no CUDA code is as bad as code that fails."""
        return _rank(Outcome.FAILS if self is Outcome.NO_CUDA_CODE else self)

    @property
    def runs(self) -> bool:
        return self in (Outcome.NATIVE, Outcome.RECOMPILE, Outcome.JIT)

    def __lt__(self, other: str) -> bool:
        return _rank(self) < _rank(other)

    def __le__(self, other: str) -> bool:
        return _rank(self) <= _rank(other)

    def __gt__(self, other: str) -> bool:
        return _rank(self) > _rank(other)

    def __ge__(self, other: str) -> bool:
        return _rank(self) >= _rank(other)


_RANKS = {outcome.value: rank for rank, outcome in enumerate(Outcome)}


def _rank(name: str) -> int:
    if isinstance(name, Outcome):
        return _RANKS[name]
    text = str(expect(name, str, "what an outcome is compared with", "an outcome or its name"))
    if text not in _RANKS:
        raise UsageError(f"unknown outcome {text!r}{suggestion(text, _RANKS)}")
    return _RANKS[text]


class Rule(_Named):
    """The name of a kind of finding. Each is explained in report/rules.toml."""

    NO_KERNEL_IMAGE = "no-kernel-image"
    PTX_JIT = "ptx-jit"
    SASS_RECOMPILE = "sass-recompile"
    CACHE_OVERFLOW = "cache-overflow"
    CACHE_UNWRITABLE = "cache-unwritable"
    PTX_TOO_NEW = "ptx-too-new"
    DRIVER_TOO_OLD = "driver-too-old"
    DRIVER_TOO_NEW = "driver-too-new"
    JIT_DISABLED = "jit-disabled"
    COMPILER_TOO_OLD = "compiler-too-old"
    COMPILER_TOO_NEW = "compiler-too-new"
    SPECIALIZED_CODE = "specialized-code"
    ALTERNATIVE_LIBRARIES = "alternative-libraries"
    LINK_TIME_CODE = "link-time-code"
    UNKNOWN_CODE = "unknown-code"
    UNKNOWN_GPU = "unknown-gpu"
    NO_CUDA_CODE = "no-cuda-code"
    NOT_JUDGED = "not-judged"
    MISSING_TARGET = "missing-target"
    UNEXPECTED_TARGET = "unexpected-target"
    PTX_FORBIDDEN = "ptx-forbidden"
    STALL_TOO_LONG = "stall-too-long"
    REGRESSION = "regression"
    TARGET_LOST = "target-lost"
    DRIVER_RAISED = "driver-raised"
    NEW_DEPENDENCY = "new-dependency"
    INCONSISTENT_WHEELS = "inconsistent-wheels"
    UNUSED_SETTING = "unused-setting"
    MIXED_CUDA_MAJORS = "mixed-cuda-majors"
    CPU_ONLY_BUILD = "cpu-only-build"
    ON_DEMAND_LIBRARY = "on-demand-library"
    LEFT_OVER = "left-over"
    ASSUMED_DRIVER = "assumed-driver"
    NOT_SELECTED = "not-selected"
    OUTSIDE_LINK = "outside-link"
    NOT_DEVICE_LINKED = "not-device-linked"
    UNREAD_FILE = "unread-file"
    PICKS_PER_GPU = "picks-per-gpu"
    CONTAINER_REQUIREMENT = "container-requirement"
    FORWARD_COMPATIBILITY = "forward-compatibility"
    UNKNOWN_NODE = "unknown-node"
    UNMATCHED_KERNELS = "unmatched-kernels"
    NO_ROCM_CODE = "no-rocm-code"
    GENERIC_TARGET = "generic-target"
    SPIRV_JIT = "spirv-jit"
    WRONG_ROCM = "wrong-rocm"
    UNLOADABLE_BUNDLE = "unloadable-bundle"
    ASSUMED_FEATURE = "assumed-feature"
    GFX_OVERRIDE = "gfx-override"
    INTEGRATED_GPU = "integrated-gpu"
    MISSING_LIBRARY = "missing-library"
    UNDEFINED_SYMBOL = "undefined-symbol"
    OVERWRITTEN_FILES = "overwritten-files"
    LOADS_ONLY_IF = "loads-only-if"
    WHEEL_TOO_LARGE = "wheel-too-large"
    NO_GPU = "no-gpu"


# The rules of the loading check.
LOADING_RULES = (
    Rule.MISSING_LIBRARY,
    Rule.UNDEFINED_SYMBOL,
    Rule.OVERWRITTEN_FILES,
    Rule.LOADS_ONLY_IF,
)
_DRIVER_RULES = Rule.DRIVER_TOO_OLD, Rule.DRIVER_TOO_NEW, Rule.PTX_TOO_NEW


class Remedy(NamedTuple):
    """The steps that end a fault, in their order. All are empty if none is known."""

    # Requirements that are new or change, names to remove, and releases to write again.
    install: tuple[str, ...] = ()
    uninstall: tuple[str, ...] = ()
    reinstall: tuple[str, ...] = ()
    # Pairs of a canonical name and an index, for those that must come from a particular one.
    sources: tuple[tuple[str, str], ...] = ()
    # Folders to put on the library path, and to take off it.
    add_folders: tuple[str, ...] = ()
    remove_folders: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One thing that a check has to say, with its cause and its fix."""

    rule: Rule
    severity: Severity
    library: str | None = None
    message: str = ""
    installer_advice: str = ""
    maintainer_advice: str = ""
    # What the user will see at run time.
    error: str | None = None
    # The outcome that this finding stands for; None if it changes nothing.
    outcome: Outcome | None = None
    modules: int = 0
    kernels: tuple[str, ...] = ()
    stall_seconds: tuple[float, float] = (0, 0)
    inferred: bool = False
    # The message in a few words, for a summary.
    brief: str = ""
    # For a loading fault: the steps that `installer_advice` describes, and what to type for them.
    remedy: Remedy = Remedy()  # noqa: RUF009
    commands: tuple[str, ...] = ()
    # The nodes of a fleet that it holds for. `library` is the first of them.
    nodes: tuple[str, ...] = ()
    # The GPUs, targets or nodes that a summary names, if it belongs to no verdict.
    concerns: tuple[str, ...] = ()

    def for_each_node(self) -> list[Finding]:
        """This finding once for each of its nodes, as programs get it."""
        return [replace(self, library=name, nodes=()) for name in self.nodes] or [self]

    @property
    def place(self) -> str | None:
        """The library or the nodes that it is about."""
        return listed(self.nodes, 3) or self.library

    def without_effect(self) -> Finding:
        """A copy with the same words, standing for no outcome and failing no check."""
        severity = "warning" if self.severity == "error" else self.severity
        return replace(self, outcome=None, severity=severity, stall_seconds=(0, 0))

    @property
    def advice(self) -> str:
        """The error to expect and the fixes, as one text."""
        parts = [f'The error is "{self.error}".'] if self.error else []
        parts += [f"{label}: {text}" for label, text in self.fixes]
        if not parts and self.rule is Rule.NOT_JUDGED:
            return "Check this part separately."
        return " ".join(parts) or "No action is needed."

    def for_users(self) -> Finding:
        """A copy without the advice for whoever builds the package."""
        return replace(self, maintainer_advice="") if self.installer_advice else self

    @property
    def fixes(self) -> list[tuple[str, str]]:
        """Each piece of advice, with a label that says who it is for."""
        fixes = []
        if self.installer_advice:
            label = "If you install it" if self.maintainer_advice else "Next"
            fixes.append((label, self.installer_advice))
        fixes += [(RUN, command) for command in self.commands]
        if self.maintainer_advice:
            fixes.append(("If you build it", self.maintainer_advice))
        return fixes

    @property
    def headline(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message

    @property
    def stops_loading(self) -> bool:
        """Whether it is an error of the loading check, and so holds on every GPU."""
        return self.rule in LOADING_RULES and self.outcome is not None and not self.outcome.runs

    @property
    def blames_driver(self) -> bool:
        """Whether it is a failure that another driver ends."""
        return self.outcome is not None and self.rule in _DRIVER_RULES

    def details(self, most_kernels: int | None = 3) -> list[tuple[str, str]]:
        """Labelled lines that follow the headline in every format."""
        lines = [("Error", f'"{self.error}"')] if self.error else []
        if self.kernels:
            shown = ", ".join(self.kernels[:most_kernels])
            lines.append(("Kernels", shown if most_kernels is None else f"for example {shown}"))
        return lines + self.fixes

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.rule}] {self.headline}"]
        lines += [f"  {label}: {text}" for label, text in self.details()]
        return "\n".join(map(plain, lines))


def gravest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Findings sorted by severity, then by the stall, then by the number of modules."""

    def rank(finding: Finding) -> tuple[int, float, int]:
        return SEVERITIES.index(finding.severity), -finding.stall_seconds[1], -finding.modules

    return tuple(sorted(findings, key=rank))


class ModuleCounts(NamedTuple):
    """Modules with kernels, by what the driver does with each. No inference is in these."""

    native: int = 0
    recompile: int = 0
    jit: int = 0
    fails: int = 0


class Releases(NamedTuple):
    """The releases of ROCm that can load some code."""

    oldest: Version
    # Where it is tied to the runtime of a major version.
    last_major: int | None = None

    def __str__(self) -> str:
        if self.last_major is None:
            return f"{dotted(self.oldest)}+"
        if self.oldest == (self.last_major, 0):
            return f"{self.last_major}.x"
        return f"{dotted(self.oldest)} to {self.last_major}.x"


def joint_releases(needs: Iterable[Releases | None]) -> Releases | None:
    """The releases that suit every need or, if none does, the most demanding one."""
    known = [releases for releases in needs if releases]
    if not known:
        return None
    oldest = max(releases.oldest for releases in known)
    limits = [releases.last_major for releases in known if releases.last_major]
    if not limits:
        return Releases(oldest)
    return Releases(oldest, max(min(limits), oldest[0]))


@dataclass(frozen=True, repr=False)
class Verdict:
    """The prediction for one package on one GPU. It is true if the package runs there."""

    package: str
    gpu: AnyGpu
    # For an AMD GPU, its release of ROCm. None when one was assumed.
    driver: str | None
    outcome: Outcome
    summary: str
    modules: ModuleCounts = ModuleCounts()  # noqa: RUF009
    findings: tuple[Finding, ...] = ()
    stall_seconds: tuple[float, float] = (0, 0)
    largest_module_seconds: tuple[float, float] = (0, 0)
    cache_bytes: int = 0
    # The oldest driver branch on which it works as well as on a current one.
    minimum_driver: str | None = None
    local: bool = False
    # What a job is likely to meet; `stall_seconds` is the cost of every module.
    typical_stall_seconds: tuple[float, float] = (0, 0)
    # The machines of a fleet that have this GPU and driver.
    nodes: tuple[str, ...] = ()
    rocm: Releases | None = None
    # Only for code that runs on an NVIDIA GPU after a stall.
    cache_remedy: CacheRemedy | None = None

    @property
    def cause(self) -> Finding | None:
        """The first finding that stands for the outcome."""
        return next((each for each in self.findings if each.outcome is self.outcome), None)

    @property
    def blames_driver(self) -> bool:
        return self.cause is not None and self.cause.blames_driver

    @property
    def minimum_rocm(self) -> str | None:
        return dotted(self.rocm.oldest) if self.rocm else None

    @property
    def label(self) -> str:
        """The outcome as people read it, which is no-rocm-code for no-cuda-code on an AMD GPU."""
        no_code = self.gpu.vendor.no_code
        if self.outcome is Outcome.NO_CUDA_CODE and self.outcome != no_code:
            return no_code
        return self.outcome

    @property
    def device(self) -> str:
        """The GPU with its driver, in words."""
        vendor = self.gpu.vendor
        stack = f"{vendor.stack} {self.driver}" if self.driver else f"assuming {vendor.assumption}"
        return f"{self.gpu}, {stack}"

    @property
    def is_refused(self) -> bool:
        """Whether an image's NVIDIA_REQUIRE_* rejects the host, whatever its code would do."""
        return any(finding.rule is Rule.CONTAINER_REQUIREMENT for finding in self.findings)

    @property
    def obstacle(self) -> str:
        """What keeps the code from running whatever its outcome, in a few words. Often empty."""
        if self.is_refused:
            return "the image's NVIDIA_REQUIRE_* refuses this host"
        for finding in self.findings:
            is_fatal = finding.severity == "error" and not finding.outcome
            if finding.rule is Rule.GFX_OVERRIDE and is_fatal:
                return finding.brief
        return ""

    @property
    def effective_outcome(self) -> Outcome:
        """What the user meets: the outcome of the code, or a failure if there is an obstacle."""
        return Outcome.FAILS if self.obstacle else self.outcome

    def __bool__(self) -> bool:
        """Whether the package runs, with or without a stall."""
        return self.effective_outcome.runs

    def __repr__(self) -> str:
        return plain(f"<{self.package} on {self.device}: {self.label}>")

    def __str__(self) -> str:
        head = plain(f"{self.package} on {self.device}: {self.label}")
        return "\n".join([head, *map(str, self.findings)])


def joint_remedy(verdicts: Iterable[Verdict]) -> CacheRemedy | None:
    """The remedy of the verdict that needs the largest cache. None if none runs after a stall."""
    remedies = [verdict.cache_remedy for verdict in verdicts if verdict.cache_remedy]
    return max(remedies, key=lambda remedy: remedy.cache_bytes, default=None)


class Contribution(NamedTuple):
    """What one package means for its installation on one GPU."""

    verdict: Verdict
    # The most that it makes of the overall outcome; None if it does not count.
    effect: Outcome | None
    # The position of the package through which it can be changed, which may be its own.
    owner: int

    @property
    def severity(self) -> tuple[int, float]:
        """A key that sorts packages by how badly they break, and then by how long they stall."""
        if self.effect is None:
            return 0, 0
        badness = 0 if self.effect.runs else self.effect.badness
        return badness, self.verdict.typical_stall_seconds[1]


@dataclass(frozen=True, repr=False, kw_only=True)
class InstallationVerdict(Verdict):
    """The verdict on a whole installation, which `package` names."""

    # The package to change comes first.
    at_fault: tuple[str, ...] = ()
    # In the order of the installation's packages.
    contributions: tuple[Contribution, ...] = ()
    # The positions of the packages that cause the outcome, the gravest first.
    culprits: tuple[int, ...] = ()
    # Those of `findings` that belong to no single package.
    shared_findings: tuple[Finding, ...] = ()
    # The positions of those whose GPU code is for another vendor, or is not judged.
    uncovered: tuple[int, ...] = ()

    @property
    def main_culprit(self) -> int | None:
        """The culprit to explain: the first or, if the driver is too old, the most demanding."""
        if not self.culprits:
            return None
        verdicts = {index: self.contributions[index].verdict for index in self.culprits}
        if not verdicts[self.culprits[0]].blames_driver:
            return self.culprits[0]
        alike = [index for index, verdict in verdicts.items() if verdict.blames_driver]
        return max(alike, key=lambda index: int(verdicts[index].minimum_driver or 0))

    @property
    def cause(self) -> Finding | None:
        """The finding that stands for the outcome of the main culprit, or else of the whole."""
        if self.main_culprit is not None:
            return self.contributions[self.main_culprit].verdict.cause
        return next((finding for finding in self.shared_findings if finding.outcome), None)

    @property
    def blames_uncovered(self) -> bool:
        """Whether a culprit is one of the packages whose code says nothing about this GPU."""
        return any(index in self.uncovered for index in self.culprits)
