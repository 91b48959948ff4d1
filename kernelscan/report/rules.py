"""The explanation of each rule, for `kernelscan explain` and for the manual."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from kernelscan.errors import UsageError, suggestion
from kernelscan.report.document import Block, Fields, Heading, Paragraph
from kernelscan.text_files import parse_toml


class Explanation(NamedTuple):
    """An entry of rules.toml."""

    rule: str
    topic: str
    cause: str
    fix: str
    basis: str
    # What the user sees at run time.
    errors: Sequence[str] = ()
    page: str = ""


def explanations() -> list[Explanation]:
    text = (files(__package__) / "rules.toml").read_text(encoding="utf-8")
    return [Explanation(rule, **entry) for rule, entry in parse_toml(text, "rules.toml").items()]


def explain(typed: str) -> Iterator[Block]:
    """The explanation of a rule, or of each rule whose error this is. Without text, a list."""
    if not typed:
        yield from _contents()
        return
    for each in _matching(typed):
        yield Heading(each.rule)
        rows = [("Cause", each.cause)]
        rows += [("Error", f'"{error}"') for error in each.errors]
        rows += [("Fix", each.fix), ("Basis", each.basis)]
        if each.page:
            rows.append(("Manual", f"docs/{each.page}"))
        yield Fields(rows)


def _contents() -> Iterator[Block]:
    by_topic: dict[str, list[str]] = {}
    for each in explanations():
        by_topic.setdefault(each.topic, []).append(each.rule)
    yield Heading("Name a rule, or give the text of an error: kernelscan explain RULE")
    for topic, rules in by_topic.items():
        yield Heading(topic)
        yield Paragraph([", ".join(rules)], attached=True)


def _matching(typed: str) -> list[Explanation]:
    every = explanations()
    text = " ".join(typed.lower().split())
    # A report spells a rule as error[ptx-jit].
    name = text.rpartition("[")[2].rstrip("]").replace("_", "-").replace(" ", "-")
    found = [each for each in every if each.rule == name]
    if not found:
        found = [each for each in every if any(_is_error(text, error) for error in each.errors)]
    if not found:
        hint = suggestion(name, [each.rule for each in every])
        raise UsageError(f"no rule or error is {typed!r}{hint} ('kernelscan explain' lists them)")
    return found


def _is_error(text: str, error: str) -> bool:
    """Whether a text is a pasted line that holds an error, or is several words of that error."""
    text, error = (re.sub(r"sm_\w+", "sm", each.lower()) for each in (text, error))
    return error in text or (" " in text and text in error)
