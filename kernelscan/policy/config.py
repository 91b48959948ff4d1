"""`[tool.kernelscan]` in pyproject.toml."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from kernelscan.errors import UsageError, reading, suggestion
from kernelscan.policy.settings import Ignore, Settings
from kernelscan.text_files import parse_toml, read_text

Values = dict[str, Any]

# These name things to read, and are no part of Settings.
INPUT_KEYS = ("baseline", "workload")


@dataclass(frozen=True)
class Config:
    """Values are keyed as the fields of Settings, plus `baseline` and `workload`."""

    values: Values = field(default_factory=dict)
    overrides: tuple[tuple[list[str], Values], ...] = ()
    path: str = ""

    def for_wheel(self, source: str) -> Values:
        values = self.values
        for patterns, override in self.overrides:
            if _matches(source, patterns):
                values = _overlaid(values, override)
        return values

    def unmatched(self, sources: Sequence[str]) -> list[list[str]]:
        """The patterns of the overrides that apply to none of these wheels."""
        return [p for p, _ in self.overrides if not any(_matches(s, p) for s in sources)]


def _matches(source: str, patterns: Iterable[str]) -> bool:
    name = unquote(posixpath.basename(source.replace("\\", "/"))).lower()
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns)


def to_settings(values: Mapping[str, Any]) -> Settings:
    return Settings(**{key: value for key, value in values.items() if key not in INPUT_KEYS})


def _overlaid(values: Values, override: Values) -> Values:
    return {
        **values,
        **override,
        "ignore": [*values.get("ignore", ()), *override.get("ignore", ())],
    }


def find_config(folder: str) -> Config:
    """From the nearest pyproject.toml, here or above."""
    folder = os.path.abspath(folder)
    while not os.path.isfile(path := os.path.join(folder, "pyproject.toml")):
        if os.path.dirname(folder) == folder:
            return Config()
        folder = os.path.dirname(folder)
    with reading(path), open(path, "rb") as file:
        # Somebody else's settings are none of our business, even if they are broken.
        text = file.read().replace(b"\0", b"").decode(errors="replace")
    if not any(map(_is_our_name, re.findall(r"[\w-]{8,14}|kernel.scan", text))):
        return Config(path=path)
    return load_config(path, required=False)


def load_config(path: str, *, required: bool = True) -> Config:
    document = parse_toml(read_text(path), path)
    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    try:
        if near := _near_misses(document, tools):
            raise UsageError(f"unknown table [{near[0]}]; did you mean [tool.kernelscan]?")
        if "kernelscan" in tools:
            table = _table(tools["kernelscan"], "[tool.kernelscan]")
            return replace(_parse(table, os.path.dirname(path)), path=path)
        if required:
            raise UsageError("there is no [tool.kernelscan] table")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return Config(path=path)


def _is_our_name(word: str) -> bool:
    """Or a slip of it. Another tool is called kernels, so a prefix is not enough."""
    letters = re.sub(r"[\W_]", "", word.lower())
    if len(set(letters) & set("kernlsca")) < 7:
        return False
    from difflib import SequenceMatcher

    return SequenceMatcher(None, letters, "kernelscan").ratio() >= 0.85


def _near_misses(document: Values, tools: Values) -> list[str]:
    tables = {key: value for key, value in document.items() if isinstance(value, dict)}
    near = [key for key in tables if _is_our_name(key.lower().removeprefix("tool."))]
    near += [f"tool.{key}" for key in tools if key != "kernelscan" and _is_our_name(key)]
    if isinstance(kernel := tools.get("kernel"), dict) and "scan" in kernel:
        near.append("tool.kernel.scan")
    for parent, table in tables.items():
        if parent != "tool" and (parent.lower().startswith("to") and len(parent) <= 6):
            near += [f"{parent}.{key}" for key in table if _is_our_name(key)]
    return near


def _parse(table: Values, folder: str) -> Config:
    values = _values(table, folder, also="overrides")
    overrides = []
    for override in _tables(table.get("overrides", []), "overrides"):
        parsed = _values(override, folder, also="wheel")
        if shared := sorted({"workload", "fleet"} & parsed.keys()):
            raise UsageError(f"a {shared[0]} holds for every wheel, and cannot be in an override")
        if "wheel" not in override:
            raise UsageError("an override needs a pattern, such as wheel = '*win_amd64*'")
        overrides.append((_texts(override["wheel"], "wheel"), parsed))
    for merged in (values, *(_overlaid(values, override) for _, override in overrides)):
        # Flags can still supply or replace the list that these two refer to.
        to_settings({**merged, "exact": False, "forbid_ptx": False, "fleet": None})
    return Config(values, tuple(overrides))


def _values(table: Values, folder: str, also: str) -> Values:
    values = {}
    for typed, value in table.items():
        key = "gpu" if typed == "gpus" else typed.replace("_", "-")
        if key != also:
            _check_keys([key], [*_READERS, also])
            values["gpus" if key == "gpu" else key.replace("-", "_")] = _READERS[key](value, key)
    if "baseline" in values:
        values["baseline"] = [_beside(folder, baseline) for baseline in values["baseline"]]
    if "fleet" in values:
        values["fleet"] = os.path.join(folder, values["fleet"])
    if "workload" in values:
        values["workload"] = [os.path.join(folder, trace) for trace in values["workload"]]
    return values


def _beside(folder: str, baseline: str) -> str:
    """A path is relative to the settings file; a URL or a requirement stays as it is."""
    is_remote = "://" in baseline or any(char in baseline for char in "=<>")
    path = os.path.join(folder, baseline)
    is_path = os.path.exists(path) or "/" in baseline or "." in baseline
    return path if is_path and not is_remote else baseline


def _check_keys(keys: Iterable[str], known: list[str]) -> None:
    for key in keys:
        if key not in known:
            hint = suggestion(key, known) or f"; the keys are {', '.join(known)}"
            raise UsageError(f"unknown key {key!r}{hint}")


def _table(value: Any, key: str) -> Values:
    if not isinstance(value, dict):
        raise UsageError(f"{key} must be a table, not {value!r}")
    return value


def _tables(value: Any, key: str) -> list[Values]:
    return [_table(item, f"each item of {key}") for item in _as_list(value)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any, key: str) -> str:
    # People leave the quotes off 535 and 8.6.
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UsageError(f"{key} must be a string, not {value!r}")
    return str(value)


def _texts(value: Any, key: str) -> list[str]:
    return [_text(item, key) for item in _as_list(value)]


def _flag(value: Any, key: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{key} must be true or false, not {value!r}")
    return value


def _seconds(value: Any, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise UsageError(f"{key} must be a number of seconds, not {value!r}")
    return float(value)


def _ignores(value: Any, key: str) -> list[Ignore]:
    ignores = []
    for table in _tables(value, key):
        _check_keys(table, ["rule", "library", "reason"])
        texts = {name: _text(item, name) for name, item in table.items()}
        if "rule" not in texts:
            raise UsageError("an ignore needs a rule")
        ignores.append(Ignore(texts["rule"], texts.get("reason", ""), texts.get("library")))
    return ignores


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "gpu": _texts,
    "driver": _text,
    "fail-on": _text,
    "max-stall": _seconds,
    "require": _texts,
    "exact": _flag,
    "forbid-ptx": _flag,
    "strict": _flag,
    "baseline": _texts,
    "workload": _texts,
    "fleet": _text,
    "compat": _text,
    "ignore": _ignores,
}
