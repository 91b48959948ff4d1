"""A report for people, before it has a format. Its texts are raw: each format escapes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelscan.checks.verdict import Outcome

# A cell may hold several lines.
Cell = str | Outcome | list[str]


class Detail(NamedTuple):
    verbose: bool = False
    all_kernels: bool = False
    colour: bool = False
    # The most findings to show, when all of them would not fit on a screen.
    room: int | None = None

    @property
    def most_kernels(self) -> int | None:
        return None if self.all_kernels else 3


@dataclass(frozen=True)
class Heading:
    text: str
    aside: str = ""
    # A section of what the last title began.
    is_section: bool = False


@dataclass(frozen=True)
class Paragraph:
    lines: Sequence[str]
    # It continues the block before it.
    attached: bool = False


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    label: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Fields:
    """Labelled lines."""

    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Command:
    """To be copied, so it is never wrapped."""

    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Remark:
    """A finding."""

    level: str
    rule: str
    inferred: bool
    library: str | None
    message: str
    details: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Conclusion:
    text: str
    passed: bool


@dataclass(frozen=True)
class Unreadable:
    """On a terminal this goes to standard error instead."""

    text: str


Block = Heading | Answer | Fields | Paragraph | Command | Table | Remark | Conclusion | Unreadable
