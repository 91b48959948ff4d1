"""requirements.txt, with pip's grammar. Anything that would have to be built is set aside, unread.

pip's own parser is private, and the copies of it on the index lack its newer options.
"""

from __future__ import annotations

import optparse
import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any, NoReturn

from kernelscan.errors import ReadError, suggestion
from kernelscan.sources.index.wanted import Wanted
from kernelscan.text_files import read_text

_LISTS = (
    "-r --requirement",
    "-c --constraint",
    "-e --editable",
    "-i --index-url --pypi-url",
    "--extra-index-url",
    "-f --find-links",
    "--trusted-host",
    "--hash",
    "-C --config-settings",
    "--global-option",
    "--install-option",
    "--use-feature",
    "--uploaded-prior-to",
)
# Each of these can undo an earlier one, so their order is kept.
_CONTROLS = ("--no-binary", "--only-binary", "--all-releases", "--only-final")
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")
_FIRST_OPTION = re.compile(r"(^|\s)-")


class _Parser(optparse.OptionParser):
    def error(self, msg: str) -> NoReturn:
        typed = re.search(r"no such option: (\S+)", msg)
        known = [word for words in (*_LISTS, *_CONTROLS, *_SWITCHES) for word in words.split()]
        raise ReadError(f"unknown option {typed[1]}{suggestion(typed[1], known)}" if typed else msg)


@cache
def _parser() -> _Parser:
    def record(_: Any, option: str, value: str, parser: Any) -> None:
        parser.values.ensure_value("controls", []).append((option, value))

    parser = _Parser(add_help_option=False)
    for words in _LISTS:
        parser.add_option(*words.split(), action="append")
    for name in _CONTROLS:
        parser.add_option(name, action="callback", callback=record, type="string", dest="controls")
    for name in _SWITCHES:
        parser.add_option(name, action="store_true")
    return parser


def read_requirements(
    wanted: Wanted, path: str, *, constrains: bool = False, parents: tuple[str, ...] = ()
) -> None:
    if os.path.realpath(path) in parents:
        raise ReadError("the file includes itself", path)
    parents = (*parents, os.path.realpath(path))
    wanted.files.append(path)
    for number, line in _logical_lines(read_text(path)):
        try:
            start = _FIRST_OPTION.search(line)
            text = line[: start.start()].strip() if start else line
            options = _options(line[start.start() :] if start else "")
            if not text:
                _apply(wanted, options, path, parents)
            elif constrains:
                wanted.constrain(text, options.hash or ())
            else:
                # pip ignores an index option on a requirement's line.
                wanted.add(text, options.hash or ())
        except ReadError as error:
            raise ReadError(str(error), path, f"line {number}") from None


def _options(text: str) -> optparse.Values:
    words = shlex.shlex(text, posix=True)
    # A backslash is a path's, as on Windows, and comments are gone already.
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    try:
        return _parser().parse_args(list(words))[0]
    except ValueError as error:
        raise ReadError(f"its options cannot be read ({error})") from None


def _apply(wanted: Wanted, options: optparse.Values, path: str, parents: tuple[str, ...]) -> None:
    folder = os.path.dirname(path)
    if options.editable:
        wanted.add_source(options.editable[0])
        return
    if included := options.requirement or options.constraint:
        if "://" in included[0]:
            raise ReadError("includes by URL are not supported; download that file first")
        other = os.path.join(folder, included[0])
        read_requirements(wanted, other, constrains=not options.requirement, parents=parents)
        return
    settings = wanted.settings
    if options.index_url:
        settings = settings.with_only_index(options.index_url[-1])
    links = [
        beside if os.path.exists(beside := os.path.join(folder, link)) else link
        for link in options.find_links or ()
    ]
    wanted.settings = settings.extended(
        options.extra_index_url or (), links, options.trusted_host or (), bool(options.no_index)
    )
    for option, value in [
        *[("--all-releases", ":all:")] * bool(options.pre),
        *(options.controls or ()),
    ]:
        wanted.settings = wanted.settings.controlled(option, value)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pending, first = "", 1
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first = first if pending else number
        pending += re.sub(r"(^|\s)#.*", "", line).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        expanded = re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), pending)
        if words := " ".join(expanded.split()):
            yield first, words
        pending = ""
