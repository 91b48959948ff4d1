"""Find the folders of a Python environment without running its interpreter."""

from __future__ import annotations

import glob
import os
import re
import site
import sys
from typing import NamedTuple

from kernelscan.errors import ReadError
from kernelscan.text_files import read_text

_SITE_PATTERNS = ("[Ll]ib/site-packages", "lib*/p*y*/*-packages", "local/lib/python*/*-packages")
_APPLICATION_DEPTH = 3


class Layout(NamedTuple):
    name: str
    site_folders: list[str]
    # A venv or conda prefix, whose other folders belong to the environment too.
    prefix: str | None = None
    # Its interpreter, if that is not the one beside its folders.
    python: str | None = None


def active_prefix() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")


def own_layout() -> Layout:
    if _is_self_contained(sys.prefix):
        return find_layout(sys.prefix)
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    return Layout(
        sys.prefix, [folder for folder in folders if os.path.isdir(folder)], python=sys.executable
    )


def find_layout(path: str) -> Layout:
    if not os.path.exists(path):
        raise ReadError("no such file or folder", path)
    if os.path.isfile(path):
        return _of_interpreter(path)
    if os.path.basename(os.path.abspath(path)).endswith("-packages") or _matches(
        path, "*.dist-info"
    ):
        return Layout(path, [path])
    for depth in range(_APPLICATION_DEPTH + 1):
        prefixes = _matches(path, "*/" * depth) if depth else [path]
        layouts = [layout for prefix in prefixes if (layout := _of_prefix(path, prefix))]
        if len(layouts) > 1:
            found = ", ".join(layout.prefix or layout.site_folders[0] for layout in layouts[:4])
            raise ReadError(f"it holds several environments; name one: {found}", path)
        if layouts:
            return layouts[0]
    raise ReadError("not a Python environment: no site-packages folder was found", path)


def _of_interpreter(path: str) -> Layout:
    name = os.path.basename(path).lower()
    # A venv's interpreter is a link, so the link's own place comes first.
    for located in (os.path.abspath(path), os.path.realpath(path)) if "py" in name else ():
        folder = os.path.dirname(located)
        for prefix in (folder, os.path.dirname(folder)):
            if layout := _of_prefix(path, prefix, _python_version(os.path.realpath(path))):
                return layout._replace(python=os.path.abspath(path))
    raise ReadError("not a Python executable with a site-packages folder beside it", path)


def _of_prefix(name: str, prefix: str, version: str | None = None) -> Layout | None:
    own = _is_self_contained(prefix)
    folders = _site_folders(prefix, None if own else version)
    if not folders and not os.path.isdir(os.path.join(prefix, "conda-meta")):
        return None
    venv = os.path.join(prefix, "pyvenv.cfg")
    settings = read_text(venv) if os.path.isfile(venv) else ""
    home = re.search(r"^home\s*=\s*(.+)", settings, re.MULTILINE)
    if home and re.search(r"^include-system-site-packages\s*=\s*true", settings, re.M | re.I):
        version = _python_version(os.path.dirname(folders[0]))
        for base in (home[1].strip(), os.path.dirname(home[1].strip())):
            folders += _site_folders(base, version)
    return Layout(name, folders, prefix if own else None)


def _site_folders(prefix: str, version: str | None) -> list[str]:
    found = [folder for pattern in _SITE_PATTERNS for folder in _matches(prefix, pattern)]
    wanted = [
        f for f in found if not version or _python_version(os.path.dirname(f)) in (version, None)
    ]
    # lib64 and conda's python3.1 are links to the same folder.
    real = {
        os.path.realpath(folder): folder for folder in reversed(wanted) if os.path.isdir(folder)
    }
    return list(real.values())[::-1]


def _python_version(path: str) -> str | None:
    match = re.search(r"python(3\.\d+)", os.path.basename(path))
    return match[1] if match else None


def _is_self_contained(prefix: str) -> bool:
    return any(os.path.exists(os.path.join(prefix, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def _matches(folder: str, pattern: str) -> list[str]:
    found = glob.glob(os.path.join(glob.escape(folder), pattern))
    hidden = glob.glob(os.path.join(glob.escape(folder), ".venv")) if pattern == "*/" else []
    return sorted(found + hidden)
