"""The lines that say how to stall only once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from kernelscan.checks.verdict import Verdict, joint_remedy
from kernelscan.report.document import Block, Command, Paragraph


def cache_remedy(verdicts: Iterable[Verdict]) -> Iterator[Block]:
    """One remedy for all of these verdicts that run after a stall."""
    remedy = joint_remedy(verdicts)
    if remedy:
        yield Paragraph([remedy.introduction])
        yield from map(Command, remedy.commands)
        yield Paragraph([remedy.explanation], attached=True)
