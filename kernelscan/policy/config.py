"""Find and read the settings in `[tool.kernelscan]` of a pyproject.toml."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from kernelscan.errors import UsageError, reading
from kernelscan.policy.settings import Ignore, Settings
from kernelscan.text_files import decode, parse_toml, read_text

if TYPE_CHECKING:
    from kernelscan.policy.config_schema import SettingsTable

Values = dict[str, Any]

# These name things to read, and are no part of Settings.
INPUT_KEYS = ("baseline", "workload")


@dataclass(frozen=True)
class Config:
    """The settings of one file.

    Values are keyed as the fields of Settings, plus `baseline` and `workload`. An override is a
    list of patterns for a wheel's file name, with its values.
    """

    values: Values = field(default_factory=dict)
    overrides: tuple[tuple[list[str], Values], ...] = ()
    path: str = ""

    def for_wheel(self, source: str) -> Values:
        """The values for one wheel, with every override that matches it applied in order."""
        values = self.values
        for patterns, override in self.overrides:
            if _matches(source, patterns):
                values = _overlaid(values, override)
        return values

    def unmatched(self, sources: Sequence[str]) -> list[list[str]]:
        """The patterns of the overrides that apply to none of these wheels."""
        return [
            patterns
            for patterns, _ in self.overrides
            if not any(_matches(source, patterns) for source in sources)
        ]


def _matches(source: str, patterns: Iterable[str]) -> bool:
    name = unquote(posixpath.basename(source.replace("\\", "/"))).lower()
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns)


def to_settings(values: Mapping[str, Any]) -> Settings:
    return Settings(**{key: value for key, value in values.items() if key not in INPUT_KEYS})


def _overlaid(values: Values, override: Values) -> Values:
    """The values under an override, which replaces keys but adds to the ignores."""
    return {
        **values,
        **override,
        "ignore": [*values.get("ignore", ()), *override.get("ignore", ())],
    }


def find_config(folder: str) -> Config:
    """The settings in the nearest pyproject.toml, in this folder or above it."""
    folder = os.path.abspath(folder)
    while not os.path.isfile(os.path.join(folder, "pyproject.toml")):
        if os.path.dirname(folder) == folder:
            return Config()
        folder = os.path.dirname(folder)
    path = os.path.join(folder, "pyproject.toml")
    with reading(path), open(path, "rb") as file:
        text = decode(file.read(), "replace")
    # A file that never names us may be broken without harm. One with NULs could hide the name.
    words = re.findall(r"[\w-]{8,14}|kernel.scan", text)
    if "\0" in text or any(map(_is_our_name, words)):
        return load_config(path, required=False)
    return Config(path=path)


def load_config(path: str, *, required: bool = True) -> Config:
    """The settings in a TOML file. With `required`, a file without them is an error."""
    document = parse_toml(read_text(path), path)
    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    try:
        if near := _misspelled_tables(document, tools):
            raise UsageError(f"unknown table [{near[0]}]; did you mean [tool.kernelscan]?")
        if "kernelscan" in tools:
            table = tools["kernelscan"]
            if not isinstance(table, dict):
                raise UsageError(f"[tool.kernelscan] must be a table, not {table!r}")
            return replace(_parse(table, os.path.dirname(path)), path=path)
        if required:
            raise UsageError("there is no [tool.kernelscan] table")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return Config(path=path)


def _is_our_name(word: str) -> bool:
    """Whether a word is "kernelscan" or a typo of it.

    Another tool is called kernels, so a prefix is not enough.
    """
    letters = re.sub(r"[\W_]", "", word.lower())
    if len(set(letters) & set("kernlsca")) < 7:
        return False
    from difflib import SequenceMatcher

    return SequenceMatcher(None, letters, "kernelscan").ratio() >= 0.85


def _misspelled_tables(document: Values, tools: Values) -> list[str]:
    """The tables that were probably meant to be [tool.kernelscan]."""
    tables = {key: value for key, value in document.items() if isinstance(value, dict)}
    near = [key for key in tables if _is_our_name(key.lower().removeprefix("tool."))]
    near += [f"tool.{key}" for key in tools if key != "kernelscan" and _is_our_name(key)]
    if isinstance(tools.get("kernel"), dict) and "scan" in tools["kernel"]:
        near.append("tool.kernel.scan")
    for parent, table in tables.items():
        is_like_tool = parent.lower().startswith("to") and len(parent) <= 6
        if is_like_tool and parent != "tool":
            near += [f"{parent}.{key}" for key in table if _is_our_name(key)]
    return near


def _parse(table: Values, folder: str) -> Config:
    # Imported late, because msgspec is slow to import and most runs have no settings.
    from kernelscan.policy.config_schema import MainTable, OverrideTable, convert

    main = convert(table, MainTable)
    values = _values(main, folder)
    _validate(values)
    overrides = []
    for item in _as_list(main.overrides):
        override = convert(item, OverrideTable)
        own_values = _values(override, folder)
        for key in ("fleet", "workload"):
            if key in own_values:
                raise UsageError(f"a {key} holds for every wheel, and cannot be in an override")
        if override.wheel is None:
            raise UsageError("an override needs a pattern, such as wheel = '*win_amd64*'")
        _validate(_overlaid(values, own_values))
        overrides.append((_texts(override.wheel), own_values))
    return Config(values, tuple(overrides))


def _validate(values: Values) -> None:
    """Raise UsageError for an unknown GPU, driver, target or outcome."""
    # Flags can still supply or replace the list that exact and forbid_ptx refer to.
    to_settings({**values, "exact": False, "forbid_ptx": False, "fleet": None})


def _values(table: SettingsTable, folder: str) -> Values:
    """The keys that a table sets, with its paths taken relative to `folder`."""
    values: Values = {}
    for key in ("max_stall", "exact", "forbid_ptx", "strict"):
        if getattr(table, key) is not None:
            values[key] = getattr(table, key)
    for key in ("driver", "fail_on", "compat", "max_size"):
        if getattr(table, key) is not None:
            values[key] = str(getattr(table, key))
    if table.gpu is not None:
        values["gpus"] = _texts(table.gpu)
    if table.require is not None:
        values["require"] = _texts(table.require)
    if table.baseline is not None:
        values["baseline"] = [_baseline_location(folder, text) for text in _texts(table.baseline)]
    if table.workload is not None:
        values["workload"] = [os.path.join(folder, trace) for trace in _texts(table.workload)]
    if table.fleet is not None:
        values["fleet"] = os.path.join(folder, str(table.fleet))
    if table.ignore is not None:
        values["ignore"] = [_ignore(item) for item in _as_list(table.ignore)]
    return values


def _ignore(table: Values) -> Ignore:
    from kernelscan.policy.config_schema import IgnoreTable, convert

    ignore = convert(table, IgnoreTable)
    if ignore.rule is None:
        raise UsageError("an ignore needs a rule")
    reason = "" if ignore.reason is None else str(ignore.reason)
    library = None if ignore.library is None else str(ignore.library)
    return Ignore(str(ignore.rule), reason, library)


def _baseline_location(folder: str, baseline: str) -> str:
    """A baseline's path from the settings' folder, or its URL or requirement as it is."""
    is_remote = "://" in baseline or any(char in baseline for char in "=<>")
    path = os.path.join(folder, baseline)
    is_path = os.path.exists(path) or "/" in baseline or "." in baseline
    return path if is_path and not is_remote else baseline


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _texts(value: Any) -> list[str]:
    return [str(item) for item in _as_list(value)]
