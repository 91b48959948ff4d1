"""The answer of --suggest: the smallest change that makes an installation work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelscan.checks.dependencies import DependencyGraph
from kernelscan.checks.kernels.cuda.package_findings import unsupported_gpu
from kernelscan.checks.kernels.installation import InstallationCheck
from kernelscan.checks.verdict import InstallationVerdict, Outcome
from kernelscan.devices.naming import AnyDevice, of_nvidia, with_driver
from kernelscan.devices.nvidia import drivers
from kernelscan.model.installation import InstalledSet
from kernelscan.model.inventory import canonical_name
from kernelscan.model.vendors import NVIDIA
from kernelscan.policy.result import Suggestion
from kernelscan.policy.settings import Settings
from kernelscan.search.cuda_indexes import CudaIndex
from kernelscan.search.install_commands import install_command
from kernelscan.search.solver import Solver, State
from kernelscan.sources.reader import IndexOptions, Reader
from kernelscan.wording import listed


def find_suggestion(
    reader: Reader, installation: InstalledSet, settings: Settings, devices: Sequence[AnyDevice]
) -> Suggestion:
    """A command that makes an installation pass on these GPUs, or the reason why there is none."""
    if installation.container:
        return Suggestion(
            "An image is changed by rebuilding it; try --suggest on its requirements."
        )
    if installation.errors:
        return Suggestion("Nothing is suggested until all of it can be read.")
    if settings.fleet or any(device.local for device in devices):
        devices = settings.devices_for(InstallationCheck(installation).vendors, devices)
    for device in of_nvidia(devices):
        if finding := unsupported_gpu(device):
            return Suggestion(f"Only another driver helps: {finding.installer_advice}")
    reader = reader.for_installation(installation.origin)
    # The solver is given the GPUs itself, so that it can also try them with other drivers.
    settings = replace(settings, gpus=(), fleet=None)
    solver = Solver(reader, installation, settings, devices)
    if reason := _reason_not_to_search(solver.state):
        return Suggestion(reason)
    newest = [with_driver(each, drivers.newest_for(each.gpu.target.arch)) for each in devices]
    on_new_driver = Solver(reader, installation, settings, newest)
    has_named_driver = any(device.driver.name for device in of_nvidia(devices))
    return _search(solver, on_new_driver, reader.index, has_named_driver)


def _reason_not_to_search(state: State) -> str | None:
    for verdict in state.verdicts:
        if _is_for_another_vendor(verdict):
            subject = verdict.at_fault[0] if verdict.at_fault else "It"
            platform = verdict.gpu.vendor.platform
            return (
                f"{subject} has no {platform} code that can be judged. A project's "
                f"{platform} build usually has another name or index."
            )
    if state.to_change:
        return None
    stalls = any(verdict.stall_seconds[1] for verdict in state.verdicts)
    hint = " Add --fail-on recompile to look for a build without the stall." if stalls else ""
    return f"Nothing needs to change.{hint}"


def _is_for_another_vendor(verdict: InstallationVerdict) -> bool:
    """Whether it needs a kind of build that no search finds. Only CUDA's indexes are listed."""
    if verdict.outcome is not Outcome.NO_CUDA_CODE:
        return False
    return verdict.gpu.vendor is not NVIDIA or verdict.blames_uncovered


def _search(
    solver: Solver, on_new_driver: Solver, index: IndexOptions, has_named_driver: bool
) -> Suggestion:
    """The best that can be found: other releases, or else a newer driver, or else both."""
    # The driver with which the installation passes as it is.
    driver = None if on_new_driver.state.to_change else on_new_driver.state.oldest_driver
    installation = solver.state.installation
    first = installation.packages[solver.state.to_change[0]]
    if installation.origin.installers.get(canonical_name(first.name)) == "conda":
        note = f" Driver {driver} or newer would do as well." if driver else ""
        return Suggestion(f"conda installed {first.title}, so change it with conda.{note}")
    if solver.solve():
        return _checked_fix(solver, index, driver)
    if solver.unreachable_index:
        return _unchecked_fix(solver, index, solver.unreachable_index)
    if driver:
        return Suggestion(f"Only a newer driver helps: install driver {driver} or newer.")
    if has_named_driver and on_new_driver.solve():
        return Suggestion(
            f"Nothing works on this driver. Install driver {on_new_driver.state.oldest_driver} or "
            f"newer, and then {listed(on_new_driver.pins.values())}."
        )
    if solver.read_error:
        return Suggestion(f"No fix could be checked: {solver.read_error}.")
    stuck = solver.state.installation.packages[solver.state.to_change[0]].name
    tried = f" Tried {listed(solver.rejected, 4)}." if solver.rejected else ""
    return Suggestion(f"No other release of {stuck} was found that works.{tried}")


def _checked_fix(solver: Solver, index: IndexOptions, other_driver: str | None) -> Suggestion:
    """The command for a solved installation. `other_driver` is one that would do instead."""
    origin, pins = solver.state.installation.origin, dict(solver.pins)
    if not origin.is_installed and not origin.files:
        # The command replaces the one that the user meant to type, so it names the rest too.
        for name, requirement in origin.requested.items():
            pins.setdefault(name, requirement)
    index = replace(index, extra_index_urls=[*index.extra_index_urls, *solver.extra_indexes])
    command = install_command(origin, _installer(solver), list(pins.values()), index)
    outcomes = listed(f"{each.outcome} on {each.gpu.name}" for each in solver.state.verdicts)
    message = f"This was resolved and judged: {outcomes}."
    if origin.files and "uv add" not in command:
        message += f" Change the same pins in {listed(origin.files)}."
    if other_driver:
        message += f" Or keep these packages and install driver {other_driver}."
    return Suggestion(message, tuple(pins.values()), command, checked=True)


def _unchecked_fix(solver: Solver, index: IndexOptions, own_index: CudaIndex) -> Suggestion:
    """The command for a project's own index, which is the likely answer and did not respond."""
    installation = solver.state.installation
    present = {canonical_name(package.name) for package in installation.packages}
    names = [name for name in own_index.projects if name in present]
    # Without these flags, a newer CPU build of the same name would count as good enough.
    words = ["--upgrade", "--force-reinstall", *names]
    index = replace(index, index_url=own_index.url, extra_index_urls=())
    command = install_command(installation.origin, _installer(solver), words, index)
    message = (
        f"This could not be checked, because {own_index.url} did not answer. It is the project's "
        "index for a CUDA that suits the GPU and the driver."
    )
    pinning = DependencyGraph(installation).pinning([solver.state.to_change[0]])
    pinning_names = [installation.packages[position].name for position in pinning]
    if others := [name for name in pinning_names if name not in names]:
        message += f" Afterwards, upgrade {listed(others)}, which pin it."
    return Suggestion(message, tuple(names), command)


def _installer(solver: Solver) -> str:
    """The tool that installed the packages that change, or else most of the packages."""
    origin = solver.state.installation.origin
    for name in solver.pins:
        if name in origin.installers:
            return origin.installers[name]
    return origin.tool
