"""The uv project that an environment or a lock file belongs to."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from kernelscan.errors import ReadError
from kernelscan.model.installation import UvProject
from kernelscan.model.inventory import canonical_name
from kernelscan.model.requirements import name_of
from kernelscan.text_files import parse_toml, read_text

_LOCK_FILE = "uv.lock"


def project_of_venv(prefix: str) -> UvProject | None:
    """The project that `uv sync` keeps a venv in step with, if there is one."""
    prefix = os.path.abspath(prefix)
    name = os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    for folder in (os.path.dirname(prefix), os.getcwd()):
        is_its_venv = os.path.abspath(os.path.join(folder, name)) == prefix
        if is_its_venv and os.path.isfile(os.path.join(folder, _LOCK_FILE)):
            return _read(folder)
    return None


def project_of_lock(files: Sequence[str]) -> UvProject | None:
    """The project of the uv.lock among some requirements files."""
    for path in files:
        if os.path.basename(path) == _LOCK_FILE:
            return _read(os.path.dirname(os.path.abspath(path)))
    return None


def _read(folder: str) -> UvProject:
    project = UvProject(folder, folder == os.getcwd(), {}, (), None)
    path = os.path.join(folder, "pyproject.toml")
    try:
        document = parse_toml(read_text(path), path)
        settings = document.get("tool", {}).get("uv", {})
        defaults = [index["url"] for index in settings.get("index", []) if index.get("default")]
        return project._replace(
            sections=_sections(document),
            with_source=tuple(sorted(map(canonical_name, settings.get("sources", {})))),
            default_index=next((url for url in defaults if "://" in url), None),
        )
    except (ReadError, AttributeError, KeyError, TypeError):
        # No verdict rests on this file, and uv names its faults when the command is run.
        return project


def _sections(document: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """Where each dependency is declared. The main list wins over extras and groups."""
    project = document.get("project", {})
    lists: list[tuple[tuple[str, ...], list[Any]]] = [((), project.get("dependencies", []))]
    for extra, requirements in project.get("optional-dependencies", {}).items():
        lists.append((("--optional", extra), requirements))
    for group, requirements in document.get("dependency-groups", {}).items():
        lists.append((("--group", group), requirements))
    sections: dict[str, tuple[str, ...]] = {}
    for flags, requirements in lists:
        # A group may also include another group, as a table.
        for text in filter(lambda item: isinstance(item, str), requirements):
            sections.setdefault(name_of(text), flags)
    return sections
