"""From decisions about modules to one outcome for a package."""

from __future__ import annotations

from collections.abc import Sequence

from kernelscan.checks.kernels import stall
from kernelscan.checks.kernels.decisions import LibraryResult
from kernelscan.checks.kernels.roles import Role
from kernelscan.checks.verdict import Outcome


def outcome_of(results: Sequence[LibraryResult], compilers_work: Sequence[bool] = ()) -> Outcome:
    if not any(result.gaps for result in results) and all(compilers_work):
        return stall.longer_kind(item.decision for result in results for item in result.running)
    if any(
        result.is_dead
        for result in results
        if result.unit.role is Role.CORE or result.library.is_used
    ):
        return Outcome.FAILS
    if main := [result for result in results if result.unit.is_main and result.judged]:
        works = any(result.running and not result.is_dead for result in main)
    else:
        works = any(compilers_work)
    return Outcome.PARTIAL if works else Outcome.FAILS
