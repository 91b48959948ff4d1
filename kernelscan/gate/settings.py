"""The settings of a gate, validated."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from kernelscan.devices.device import Device
from kernelscan.devices.drivers import Driver, parse_driver
from kernelscan.devices.local import resolve_devices
from kernelscan.errors import UsageError, suggestion
from kernelscan.gate.arch_list import parse_arch_list
from kernelscan.inventory.targets import PTX, Target
from kernelscan.predict.verdict import Finding, Outcome, Rule

NEVER = "never"
FAIL_ON = ("recompile", "jit", "partial", "fails", NEVER)


@dataclass(frozen=True)
class Ignore:
    """Accept the findings of a rule, in every library or in those that match a pattern."""

    rule: str
    reason: str
    library: str | None = None

    def __post_init__(self) -> None:
        rules = [rule.value for rule in Rule]
        if self.rule not in rules:
            raise UsageError(f"unknown rule {self.rule!r}{suggestion(self.rule, rules)}")
        if not self.reason.strip():
            raise UsageError(f"the ignore of {self.rule} needs a reason")

    def covers(self, finding: Finding) -> bool:
        if finding.rule != self.rule or self.library is None:
            return finding.rule == self.rule
        path = finding.library or ""
        names = path, posixpath.basename(path)
        return bool(path) and any(n == self.library or fnmatchcase(n, self.library) for n in names)


@dataclass(frozen=True, kw_only=True)
class Settings:
    gpus: Sequence[str] = ()
    driver: str | None = None
    fail_on: str = "partial"
    max_stall: float | None = None
    require: str | Sequence[str] | None = None
    exact: bool = False
    forbid_ptx: bool = False
    strict: bool = False
    ignore: Sequence[Ignore] = ()

    def __post_init__(self) -> None:
        if self.fail_on not in FAIL_ON:
            hint = suggestion(str(self.fail_on), FAIL_ON) or f"; use one of {', '.join(FAIL_ON)}"
            raise UsageError(f"unknown outcome to fail on: {self.fail_on!r}{hint}")
        if self.max_stall is not None and not self.max_stall >= 0:
            raise UsageError("max-stall must be a number of seconds, zero or more")
        if self.exact and self.require is None:
            raise UsageError("exact needs a list of required targets")
        if self.forbid_ptx and any(target.kind == PTX for target in self.required):
            raise UsageError(
                "PTX is both required and forbidden; note that '90' means SASS and PTX"
            )
        # Parse now, so that a typo is reported before a long scan.
        _ = self.devices, self.required, self.parsed_driver

    @cached_property
    def devices(self) -> list[Device]:
        names = [self.gpus] if isinstance(self.gpus, str) else self.gpus
        parts = [part for name in names for part in str(name).replace(";", ",").split(",")]
        return resolve_devices(parts, self.parsed_driver)

    @cached_property
    def parsed_driver(self) -> Driver | None:
        return None if self.driver is None else parse_driver(str(self.driver))

    @cached_property
    def required(self) -> tuple[Target, ...]:
        if self.require is None:
            return ()
        text = self.require if isinstance(self.require, str) else " ".join(self.require)
        return parse_arch_list(text)

    def rejects(self, outcome: Outcome | None) -> bool:
        if outcome is None or self.fail_on == NEVER:
            return False
        return outcome.badness >= Outcome(self.fail_on).badness
