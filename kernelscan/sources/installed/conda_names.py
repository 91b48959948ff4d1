"""Find a conda environment by its name, without running conda."""

from __future__ import annotations

import glob
import os

from kernelscan.errors import UsageError, suggestion
from kernelscan.text_files import read_text

_USUAL_ROOTS = ("anaconda3", "mambaforge", "micromamba", "miniconda3", "miniforge3", ".conda")


def conda_prefix(name: str) -> str:
    """The folder of the conda environment with this name."""
    found: dict[str, str] = {}
    for prefix in _candidate_prefixes():
        if os.path.isdir(os.path.join(prefix, "conda-meta")):
            found.setdefault(_name_of(prefix), prefix)
    if name in found:
        return found[name]
    hint = "; give its path instead"
    if found:
        hint = suggestion(name, found) or f"; there are {', '.join(found)}"
    raise UsageError(f"no conda environment is named {name!r}{hint}")


def _name_of(prefix: str) -> str:
    parent, name = os.path.split(os.path.normpath(prefix))
    if os.path.basename(parent) == "envs" or parent in _listed_folders():
        return name
    return "base"


def _listed_folders() -> list[str]:
    """The folders of environments that conda's variables name."""
    folders: list[str] = []
    for variable in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"):
        folders += os.environ.get(variable, "").split(os.pathsep)
    return [os.path.normpath(folder) for folder in folders if folder]


def _roots() -> list[str]:
    """The folders in which conda itself may be installed."""
    active = os.environ.get("CONDA_PREFIX", "")
    above = os.path.dirname(active)
    roots = [
        os.path.dirname(os.path.dirname(os.environ.get("CONDA_EXE", ""))),
        os.environ.get("MAMBA_ROOT_PREFIX", ""),
        os.path.dirname(above) if os.path.basename(above) == "envs" else active,
        *(os.path.expanduser(f"~/{root}") for root in _USUAL_ROOTS),
    ]
    return [root for root in roots if root]


def _candidate_prefixes() -> list[str]:
    """The folders that may be conda environments, in the order in which a name is looked up."""
    roots = _roots()
    prefixes = []
    for folder in (*_listed_folders(), *(os.path.join(root, "envs") for root in roots)):
        prefixes += sorted(glob.glob(os.path.join(glob.escape(folder), "*")))
    prefixes += roots
    register = os.path.expanduser("~/.conda/environments.txt")
    if os.path.isfile(register):
        prefixes += [line.strip() for line in read_text(register).splitlines() if line.strip()]
    return prefixes
