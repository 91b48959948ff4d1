"""Driver versions, and the CUDA version that each one implements."""

from __future__ import annotations

import re
from typing import NamedTuple

from kernelscan.devices.nvidia.tables import Toolkit, capabilities, toolkits
from kernelscan.errors import UsageError
from kernelscan.model.inventory import Version, dotted

_BEYOND_ANY = (99, 0)
_BEFORE_THE_TABLE = (9, 2)
# Windows drivers number a few above their branch: 576.02 is R575.
_BRANCH_WIDTH = 5
# From 11.0, code from any toolkit of a major version runs on that major's first driver.
_MINOR_COMPATIBILITY_FROM = (11, 0)


class Driver(NamedTuple):
    # As the user gave it; None for the assumed current driver.
    name: str | None
    number: int
    cuda: Version
    ptx_isa: Version

    def __str__(self) -> str:
        return self.name or "current"

    @property
    def described(self) -> str:
        known = self.cuda != _BEYOND_ANY and "cuda" not in str(self).lower()
        number = self.name or self.number
        return f"driver {number} (CUDA {dotted(self.cuda)})" if known else f"driver {self}"

    def past_branch(self, branch: int) -> bool:
        later = [toolkit.branch for toolkit in toolkits() if toolkit.branch > branch]
        return self.number >= min(later, default=branch + _BRANCH_WIDTH)


CURRENT = Driver(None, 9999, _BEYOND_ANY, _BEYOND_ANY)


def of_toolkit(toolkit: Toolkit) -> Driver:
    return Driver(str(toolkit.branch), toolkit.branch, toolkit.cuda, toolkit.ptx_isa)


def newest_for(arch: int) -> Driver:
    """The current driver, or the last one that supports a retired GPU."""
    last = capabilities()[arch].last_driver if arch in capabilities() else None
    return _from_number(str(last), last)._replace(name=None) if last else CURRENT


def assumed_for(arch: int) -> Driver:
    stack = capabilities()[arch].usual_stack if arch in capabilities() else None
    if stack is None:
        return newest_for(arch)
    return from_cuda("", stack.cuda)._replace(name=None, number=stack.driver)


def parse_driver(text: str) -> Driver:
    # A driver is always taken as the oldest one that matters.
    typed = text.strip().removeprefix(">=").removesuffix("+").strip()
    if match := re.fullmatch(r"r?([3-9]\d\d)(\.\d+){0,2}", typed, re.IGNORECASE):
        return _from_number(typed, int(match[1]))
    match = re.fullmatch(
        r"(?:cuda[ _-]?)?(1\d)\.(\d{1,2})(?:\.\d+)?|cu(?:da)?[ _-]?(1\d)(\d?)", typed, re.IGNORECASE
    )
    if match:
        cuda = int(match[1] or match[3]), int(match[2] or match[4] or 0)
        if cuda > toolkits()[-1].cuda or any(toolkit.cuda == cuda for toolkit in toolkits()):
            return from_cuda(typed, cuda)
    if typed.lower().startswith("rocm"):
        raise UsageError(f"a release of ROCm goes after its GPU, as in --gpu MI300X@{typed}")
    raise UsageError(
        f"unknown driver {text!r}; give a version as nvidia-smi prints it (570.133.20, 576.02), "
        "a branch (535, R580) or its CUDA version (cuda12.8)"
    )


def from_cuda(name: str, cuda: Version) -> Driver:
    if cuda > toolkits()[-1].cuda:
        newest = toolkits()[-1]
        isa = newest.ptx_isa[0] + cuda[0] - newest.cuda[0], cuda[1]
        return Driver(name, newest.branch + _BRANCH_WIDTH, cuda, isa)
    known = [toolkit for toolkit in toolkits() if toolkit.cuda <= cuda]
    return of_toolkit(known[-1])._replace(name=name) if known else _from_number(name, 0)


def _from_number(name: str, number: int) -> Driver:
    if number >= toolkits()[-1].branch + _BRANCH_WIDTH:
        return CURRENT._replace(name=name, number=number)
    known = [toolkit for toolkit in toolkits() if toolkit.branch <= number]
    if not known:
        return Driver(name, number, _BEFORE_THE_TABLE, (6, 2))
    return Driver(name, number, known[-1].cuda, known[-1].ptx_isa)


def cuda_to_run(toolkit: Version) -> Version:
    """The CUDA version that a driver needs in order to run a toolkit's machine code."""
    return (toolkit[0], 0) if toolkit >= _MINOR_COMPATIBILITY_FROM else toolkit


def cuda_to_compile(isa: Version) -> Version:
    """The CUDA version that a driver needs in order to compile this PTX."""
    newest = toolkits()[-1]
    beyond = newest.cuda[0] + isa[0] - newest.ptx_isa[0], isa[1]
    return next((toolkit.cuda for toolkit in toolkits() if toolkit.ptx_isa >= isa), beyond)


def requirement(cuda: Version) -> str:
    """The driver for a CUDA version, in words."""
    branch = next((toolkit.branch for toolkit in toolkits() if toolkit.cuda >= cuda), None)
    return f"driver {branch} or newer" if branch else f"a driver for CUDA {dotted(cuda)}"
