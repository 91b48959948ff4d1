"""Findings about a package as a whole: its driver, its compilers and what was not judged."""

from __future__ import annotations

from collections.abc import Iterator

from kernelscan import wording
from kernelscan.devices import drivers, tables
from kernelscan.devices.device import (
    DEFAULT_CACHE_BYTES,
    JETSON_CACHE_BYTES,
    LARGEST_CACHE_BYTES,
    Device,
)
from kernelscan.inventory.model import Compiler, Inventory, dotted
from kernelscan.predict import advice
from kernelscan.predict.compilers import Fit, ToolChoice
from kernelscan.predict.stall import Stall
from kernelscan.predict.verdict import Finding, Outcome, Rule


def unsupported_gpu(device: Device) -> Finding | None:
    """A finding if this driver does not work with this GPU at all."""
    gpu, driver = device.gpu, device.driver
    known = tables.capabilities().get(gpu.arch)
    # A GPU that is in this machine answered its driver.
    if known is None or device.local:
        return None
    if known.first_driver and driver.number < known.first_driver:
        rule, fix = Rule.DRIVER_TOO_OLD, f"driver {known.first_driver} or newer"
    elif known.last_driver and driver.past_branch(known.last_driver):
        rule, fix = Rule.DRIVER_TOO_NEW, f"driver {known.last_driver} or older"
    else:
        return None
    return Finding(
        rule=rule,
        severity="error",
        message=f"{driver.described} does not support {gpu}, which needs {fix}.",
        installer_advice=f"install {fix}.",
        maintainer_advice="no build can change this.",
        error=advice.NO_DEVICE,
        outcome=Outcome.FAILS,
    )


def unknown_gpu(device: Device) -> Iterator[Finding]:
    if device.gpu.arch not in tables.capabilities():
        message = (
            f"capability {device.gpu.compute_capability} is newer than kernelscan's table; "
            "it is judged by the general rules."
        )
        yield Finding(rule=Rule.UNKNOWN_GPU, severity="note", message=message, inferred=True)


def no_cuda_code(inventory: Inventory) -> Finding:
    message = "no CUDA code: this is a CPU-only build, or its GPU code comes from elsewhere."
    if inventory.libraries:
        message = "no CUDA code that a driver could launch."
    return Finding(
        rule=Rule.NO_CUDA_CODE,
        severity="warning",
        message=message,
        installer_advice="if you expected GPU support, install the project's CUDA build, which "
        "often has another "
        "name or index.",
        maintainer_advice="check that the build found nvcc and that the wheel includes the CUDA "
        "library.",
        outcome=Outcome.NO_CUDA_CODE,
    )


def not_judged(inventory: Inventory) -> Iterator[Finding]:
    def note(paths: tuple[str, ...], message: str) -> Iterator[Finding]:
        if paths:
            more = f" The same goes for {len(paths) - 1} more." if paths[1:] else ""
            yield Finding(
                rule=Rule.NOT_JUDGED, severity="note", library=paths[0], message=message + more
            )

    if not any(compiler.tool == "nvrtc" for compiler in inventory.compilers):
        yield from note(
            inventory.nvrtc_users,
            "compiles kernels with an NVRTC that this package does not ship; that part was "
            "not judged.",
        )
    yield from note(inventory.amd_libraries, "holds AMD (HIP) code, which was not judged.")
    yield from note(
        tuple(library.path for library in inventory.libraries if library.kind == "link-input"),
        "input for a later link; listed and not judged.",
    )


def outside_links(inventory: Inventory) -> Iterator[Finding]:
    for link in inventory.outside_links:
        yield Finding(
            rule=Rule.OUTSIDE_LINK,
            severity="warning",
            library=link.path,
            message=f"is a link that leaves the folder; {link.target} was judged in its place.",
            installer_advice="check that this is what the link leads to where the code runs.",
        )


def cache_overflow(cost: Stall, device: Device) -> Iterator[Finding]:
    limit = device.jit.cache_bytes
    if limit is None:
        limit = JETSON_CACHE_BYTES if tables.is_jetson(device.gpu.arch) else DEFAULT_CACHE_BYTES
    if cost.cache_bytes <= limit:
        return
    kind = "default cache" if device.jit.cache_bytes is None else "cache"
    problem = f"exceeds the {wording.size(limit)} {kind}" if limit else "is not cached here"
    fix = f"set CUDA_CACHE_MAXSIZE={LARGEST_CACHE_BYTES}, which is the maximum"
    yield Finding(
        rule=Rule.CACHE_OVERFLOW,
        severity="warning",
        message=f"the compiled code (up to {wording.size(cost.cache_bytes)}) {problem}, so the "
        "stall "
        "can return on every run.",
        installer_advice=f"{fix}." if limit else f"unset CUDA_CACHE_DISABLE and {fix}.",
        maintainer_advice=advice.add_sass(device.gpu.arch),
    )


def compiler_findings(tool: ToolChoice, device: Device, outcome: Outcome) -> Iterator[Finding]:
    compiler, gpu = tool.compiler, device.gpu
    for other in tool.risky if tool.fit is Fit.WORKS else ():
        yield _newer_than_driver(
            other, device, None, " The package may pick it over the older one."
        )
    effect = outcome if tool.blocks else None
    caveat = " The library may fall back to other code." if tool.embedded else ""
    if tool.fit is Fit.UNKNOWN_VERSION:
        message = f"cannot tell whether this {compiler.tool} can target {gpu}; not judged."
        yield Finding(
            rule=Rule.NOT_JUDGED, severity="warning", library=compiler.path, message=message
        )
    elif tool.fit is Fit.NEWER_THAN_DRIVER:
        yield _newer_than_driver(compiler, device, effect, caveat)
    elif tool.fit is not Fit.WORKS:
        too_old = tool.fit is Fit.OLDER_THAN_GPU
        needed = advice.toolkit_for(gpu.arch)
        yield Finding(
            rule=Rule.COMPILER_TOO_OLD if too_old else Rule.COMPILER_TOO_NEW,
            severity="error" if effect else "warning",
            library=compiler.path,
            message=f"the bundled {_named(compiler)} cannot compile for {gpu}, "
            f"which needs {needed}.{caveat}",
            installer_advice=f"use a release that bundles {needed}, or point the package at such a "
            f"{compiler.tool} if it has a setting for that.",
            maintainer_advice=f"bundle {compiler.tool} from {needed}.",
            error=_compiler_error(compiler, gpu.arch),
            outcome=effect,
        )
    elif compiler.tool == "nvrtc" and compiler.version and compiler.version > device.driver.cuda:
        message = (
            f"{device.driver.described} loads the cubins of {_named(compiler)} but not its PTX."
        )
        yield Finding(
            rule=Rule.PTX_TOO_NEW, severity="note", library=compiler.path, message=message
        )


def _newer_than_driver(
    compiler: Compiler, device: Device, effect: Outcome | None, caveat: str
) -> Finding:
    needs = drivers.requirement(drivers.cuda_to_run(compiler.version or (0, 0)))
    return Finding(
        rule=Rule.DRIVER_TOO_OLD,
        severity="error" if effect else "warning",
        library=compiler.path,
        message=f"code from the bundled {_named(compiler)} needs {needs}, not "
        f"{device.driver.described}.{caveat}",
        installer_advice=f"install {needs}, or a build for CUDA {device.driver.cuda[0]}.",
        maintainer_advice=f"bundle {compiler.tool} from CUDA {device.driver.cuda[0]} too.",
        error=advice.INVALID_IMAGE,
        outcome=effect,
        inferred=True,
    )


def _named(compiler: Compiler) -> str:
    return f"{compiler.tool} {dotted(compiler.version or ())}"


def _compiler_error(compiler: Compiler, arch: int) -> str:
    if compiler.tool == "nvrtc":
        return "nvrtc: error: invalid value for --gpu-architecture (-arch)"
    return f"Value 'sm_{arch}{'a' if arch >= 90 else ''}' is not defined for option 'gpu-name'"
