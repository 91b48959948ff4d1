"""What a container makes of its host's driver.

These rules were read in NVIDIA's container toolkit and its guides. None of them was run.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping

from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.nvidia import drivers, gpus
from kernelscan.devices.nvidia.device import Device, JitSettings
from kernelscan.model.installation import Compat, Container
from kernelscan.model.inventory import dotted

_CONDITION = re.compile(r"(cuda|driver|arch|brand)(!=|<=|>=|=|<|>)([\w.]+)")
_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# A listing does not give the brand, so a GPU passes if one that its segment can have does.
_BRANDS = {
    "datacenter": ("tesla", "nvidia", "grid", "unknown"),
    "workstation": ("quadro", "quadrortx", "nvidiartx", "nvidia"),
    "geforce": ("geforce", "geforcertx"),
    "titan": ("titan", "titanrtx"),
}
_NOT_RUN = " This follows NVIDIA's sources, and was not run."


def inside(container: Container, host: Device) -> tuple[Device, tuple[Finding, ...]]:
    """The device as an image's programs see it, and what the image has against the host."""
    device = host._replace(
        jit=JitSettings.from_environment(container.variables), cache=container.cache
    )
    # An assumed driver says nothing of the host.
    if not host.driver.name:
        return device, ()
    findings = tuple(_unmet_requirements(container.variables, host))
    compat = container.compat
    if compat and _is_switched_on(compat, host):
        if fault := _compat_fault(compat, host):
            return device, (*findings, fault)
        newer = drivers.parse_driver(compat.version)
        message = (
            f"judged with CUDA {dotted(newer.cuda)}, from the driver library in {compat.folder}."
        )
        note = Finding(
            Rule.FORWARD_COMPATIBILITY, "note", message=message + _NOT_RUN, inferred=True
        )
        return device.with_compat(newer), (*findings, note)
    return device, findings


def _numbers(version: str) -> list[int]:
    numbers = [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]
    return numbers + [0] * (3 - len(numbers))


def _is_switched_on(compat: Compat, host: Device) -> bool:
    """Whether the image or the container toolkit puts the image's driver library first."""
    if compat.is_forced:
        return True
    branch, own = host.driver.number, _numbers(compat.version)
    if not compat.branches:
        return own[0] > branch
    return branch in compat.branches and own > _numbers(host.driver.name or "")


def _compat_fault(compat: Compat, host: Device) -> Finding | None:
    branch, own = host.driver.number, _numbers(compat.version)[0]
    if own == branch:
        return None
    if own < branch or (compat.branches and branch not in compat.branches):
        error = "system has unsupported display driver / cuda driver combination (803)"
        problem = f"does not suit driver {host.driver.name}"
    elif not gpus.allows_forward_compatibility(host.gpu):
        error = "forward compatibility was attempted on non supported HW (804)"
        problem = f"is not for consumer GPUs such as {host.gpu}"
    else:
        return None
    fix = "take that folder off the library path." if compat.is_forced else "remove that folder."
    return Finding(
        rule=Rule.FORWARD_COMPATIBILITY,
        severity="error",
        message=f"the image's driver library {compat.version}, in {compat.folder}, is used and "
        f"{problem}.{_NOT_RUN}",
        installer_advice=fix,
        error=error,
        outcome=Outcome.FAILS,
        inferred=True,
        brief="its cuda-compat does not suit the host",
    )


def _unmet_requirements(variables: Mapping[str, str], host: Device) -> Iterator[Finding]:
    """An error for each NVIDIA_REQUIRE_* variable that refuses the host."""
    if variables.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true"):
        return
    required = {n: v for n, v in variables.items() if n.startswith("NVIDIA_REQUIRE_") and v}
    required.pop("NVIDIA_REQUIRE_JETPACK", None)
    required.pop("NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS", None)
    if "NVIDIA_REQUIRE_CUDA" not in required and (version := variables.get("CUDA_VERSION")):
        required["CUDA_VERSION"] = f"cuda>={dotted(_numbers(version)[:2])}"
    brands = [b for segment in gpus.segments(host.gpu) for b in _BRANDS.get(segment, ("unknown",))]
    for name, expression in required.items():
        if not any(_holds(expression, host, brand) for brand in brands or ["unknown"]):
            yield Finding(
                rule=Rule.CONTAINER_REQUIREMENT,
                severity="error",
                message=f"{name} refuses {host.gpu} with {host.driver.described}, where the "
                f"requirement is checked; CDI does not check it.{_NOT_RUN}",
                installer_advice="update the host's driver, or use a base image for an older CUDA.",
                error=f"requirement error: unsatisfied condition: {expression.split()[0][:80]}",
                inferred=True,
            )


def _holds(expression: str, host: Device, brand: str) -> bool:
    """Whether the host meets a requirement, in which a space is "or" and a comma is "and"."""
    values = {
        "cuda": dotted(host.driver.cuda),
        "driver": host.driver.name or "",
        "arch": host.gpu.compute_capability,
    }

    def condition(text: str) -> bool:
        if not (match := _CONDITION.fullmatch(text.lower())):
            return False
        key, compare, wanted = match[1], _OPERATORS[match[2]], match[3]
        if key == "brand":
            return bool(compare(brand, wanted))
        return bool(compare(_numbers(values[key]), _numbers(wanted)))

    for alternative in expression.split():
        if all(condition(text) for text in alternative.split(",") if text):
            return True
    return False
