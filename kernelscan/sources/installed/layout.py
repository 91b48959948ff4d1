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

PREFIX_MARKS = ("pyvenv.cfg", "conda-meta")
_SITE_PATTERNS = ("local/lib/python*/*-packages", "[Ll]ib/site-packages", "lib*/p*y*/*-packages")
_APPLICATION_DEPTH = 3


class Layout(NamedTuple):
    name: str
    # In the order in which Python searches them.
    site_folders: list[str]
    # A venv or conda prefix, whose other folders belong to the environment too.
    prefix: str | None = None
    # Its interpreter, if that is not the one beside its folders.
    python: str | None = None
    user_site: str | None = None
    python_path: tuple[str, ...] = ()

    @property
    def own_site(self) -> str | None:
        """The folder that its installer writes to."""
        return next((folder for folder in self.site_folders if folder != self.user_site), None)


def with_python_path(layout: Layout) -> Layout:
    """For the environment of this shell. One that is named may be meant for another."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return layout._replace(python_path=tuple(filter(None, folders)))


def active_prefix() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")


def own_layout() -> Layout:
    if is_self_contained(sys.prefix):
        return find_layout(sys.prefix)
    user = site.getusersitepackages() if site.ENABLE_USER_SITE else None
    folders = [f for f in (user, *site.getsitepackages()) if f and os.path.isdir(f)]
    return Layout(sys.prefix, folders, python=sys.executable, user_site=user)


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
        layouts = [
            layout
            for prefix in prefixes
            if (layout := _of_prefix(path, prefix, is_bundled=depth > 0))
        ]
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


def _of_prefix(
    name: str, prefix: str, version: str | None = None, *, is_bundled: bool = False
) -> Layout | None:
    own = is_self_contained(prefix)
    folders = _site_folders(prefix, None if own else version)
    if not folders:
        is_conda = os.path.isdir(os.path.join(prefix, "conda-meta"))
        return Layout(name, [], prefix) if is_conda else None
    version = version or _python_version(os.path.dirname(folders[0]))
    venv = os.path.join(prefix, "pyvenv.cfg")
    if not os.path.isfile(venv):
        # A ._pth file isolates an embedded Python.
        user = None if is_bundled or _matches(prefix, "*._pth") else _user_site(prefix, version)
        return Layout(name, [*filter(None, [user]), *folders], prefix if own else None, None, user)
    settings = read_text(venv)
    home = re.search(r"^home\s*=\s*(.+)", settings, re.MULTILINE)
    if home and re.search(r"^include-system-site-packages\s*=\s*true", settings, re.M | re.I):
        folders += filter(None, [_user_site(prefix, version)])
        for base in (home[1].strip(), os.path.dirname(home[1].strip())):
            folders += _site_folders(base, version)
    return Layout(name, folders, prefix)


def _user_site(prefix: str, version: str | None) -> str | None:
    if os.environ.get("PYTHONNOUSERSITE"):
        return None
    if sys.platform == "win32":
        libraries = map(os.path.basename, _matches(prefix, "python3?*.dll"))
        folders = [f"{name[:-4]}/site-packages" for name in libraries]
    else:
        folders = [f"lib/python{version}/site-packages"]
    base = os.environ.get("PYTHONUSERBASE") or site.getuserbase()
    return next(filter(os.path.isdir, (os.path.join(base, folder) for folder in folders)), None)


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


def is_self_contained(prefix: str) -> bool:
    return any(os.path.exists(os.path.join(prefix, mark)) for mark in PREFIX_MARKS)


def _matches(folder: str, pattern: str) -> list[str]:
    found = glob.glob(os.path.join(glob.escape(folder), pattern))
    hidden = glob.glob(os.path.join(glob.escape(folder), ".venv")) if pattern == "*/" else []
    return sorted(found + hidden)
