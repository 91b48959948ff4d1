"""Explain what a run-time compiler can and cannot do for a device."""

from __future__ import annotations

from collections.abc import Iterator

from kernelscan.checks.kernels.cuda import advice
from kernelscan.checks.kernels.cuda.compilers import Fit, ToolChoice
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.nvidia import drivers
from kernelscan.devices.nvidia.device import Device
from kernelscan.model.inventory import Compiler, dotted


def compiler_findings(tool: ToolChoice, device: Device, outcome: Outcome) -> Iterator[Finding]:
    compiler, gpu = tool.compiler, device.gpu
    for other in tool.risky if tool.fit is Fit.WORKS else ():
        yield _newer_than_driver(other, device, None, "The package may pick it over the older one.")
    effect = outcome if tool.blocks else None
    consequence = _what_breaks(compiler) if effect else "The library may fall back to other code."
    if tool.fit is Fit.UNKNOWN_VERSION:
        yield Finding(
            rule=Rule.NOT_JUDGED,
            severity="warning",
            library=compiler.path,
            message=f"cannot tell whether this {compiler.tool} can target {gpu}; not judged.",
        )
    elif tool.fit is Fit.PTX_TOO_NEW:
        yield _ptx_too_new(tool, device, outcome)
    elif tool.fit is Fit.NEWER_THAN_DRIVER:
        yield _newer_than_driver(compiler, device, effect, consequence)
    elif tool.fit is not Fit.WORKS:
        if tool.fit is Fit.SAME_MAJOR:
            consequence = (
                f"It can for {gpu.arch // 10}.0, so only callers that name the exact GPU fail."
            )
        needed = advice.toolkit_for(gpu.arch)
        yield Finding(
            rule=Rule.COMPILER_TOO_NEW
            if tool.fit is Fit.DROPPED_THE_GPU
            else Rule.COMPILER_TOO_OLD,
            severity="error" if effect else "warning",
            library=compiler.path,
            message=f"the bundled {named(compiler)} cannot compile for {gpu}, which needs "
            f"{needed}. {consequence}",
            installer_advice=f"use a release that bundles {needed}, or {_redirect(compiler)}.",
            maintainer_advice=f"bundle {compiler.tool} from {needed}.",
            error=_compiler_error(compiler, gpu.arch),
            outcome=effect,
            inferred=not effect,
        )
    elif compiler.tool == "nvrtc" and compiler.version and compiler.version > device.driver.cuda:
        yield Finding(
            rule=Rule.PTX_TOO_NEW,
            severity="note",
            library=compiler.path,
            message=f"{device.driver.described} loads the cubins of {named(compiler)} but not "
            "its PTX.",
        )


def named(compiler: Compiler) -> str:
    return f"{compiler.tool} {dotted(compiler.version or ())}"


def _is_tritons(compiler: Compiler) -> bool:
    """For wording only."""
    return compiler.path.startswith("triton/")


def _what_breaks(compiler: Compiler) -> str:
    if _is_tritons(compiler):
        return "Triton kernels fail, and with them torch.compile; precompiled kernels still run."
    return "Kernels that it compiles at run time fail; precompiled kernels still run."


def _redirect(compiler: Compiler) -> str:
    if _is_tritons(compiler):
        return "set TRITON_PTXAS_PATH to such a ptxas"
    return f"point the package at such a {compiler.tool} if it has a setting for that"


def _ptx_too_new(tool: ToolChoice, device: Device, outcome: Outcome) -> Finding:
    isa = drivers.from_cuda("", tool.compiler.version or (0, 0)).ptx_isa
    driver = device.driver
    return Finding(
        rule=Rule.PTX_TOO_NEW,
        severity="error",
        library=tool.caller,
        message=f"takes only PTX from {named(tool.compiler)}, which writes version {dotted(isa)}; "
        f"on {device.gpu}, {driver.described} compiles up to {dotted(driver.ptx_isa)}.",
        installer_advice=f"install {drivers.requirement(drivers.cuda_to_compile(isa))}, or an "
        f"NVRTC from CUDA {dotted(driver.cuda)} or older.",
        maintainer_advice="take a cubin from NVRTC, with nvrtcGetCUBIN.",
        error=advice.UNSUPPORTED_TOOLCHAIN,
        outcome=outcome,
        inferred=True,
    )


def _newer_than_driver(
    compiler: Compiler, device: Device, effect: Outcome | None, consequence: str
) -> Finding:
    needs = drivers.requirement(drivers.cuda_to_run(compiler.version or (0, 0)))
    return Finding(
        rule=Rule.DRIVER_TOO_OLD,
        severity="error" if effect else "warning",
        library=compiler.path,
        message=f"on {device.gpu}, code from the bundled {named(compiler)} needs {needs}, not "
        f"{device.driver.described}. {consequence}",
        installer_advice=f"install {needs}, or a build for CUDA {device.driver.cuda[0]}.",
        maintainer_advice=f"bundle {compiler.tool} from CUDA {device.driver.cuda[0]} too.",
        error=advice.INVALID_IMAGE,
        outcome=effect,
        inferred=True,
    )


def _compiler_error(compiler: Compiler, arch: int) -> str:
    if compiler.tool == "nvrtc":
        return "nvrtc: error: invalid value for --gpu-architecture (-arch)"
    return f"Value 'sm_{arch}{'a' if arch >= 90 else ''}' is not defined for option 'gpu-name'"
