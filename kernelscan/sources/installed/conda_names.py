"""Find a conda environment by its name, without running conda."""

from __future__ import annotations

import glob
import os

from kernelscan.errors import UsageError, suggestion
from kernelscan.text_files import read_text

_USUAL_ROOTS = ("anaconda3", "mambaforge", "micromamba", "miniconda3", "miniforge3", ".conda")


def conda_prefix(name: str) -> str:
    found: dict[str, str] = {}
    for prefix in _prefixes():
        if os.path.isdir(os.path.join(prefix, "conda-meta")):
            parent, own = os.path.split(os.path.normpath(prefix))
            is_base = os.path.basename(parent) != "envs" and parent not in _listed_folders()
            found.setdefault("base" if is_base else own, prefix)
    if name in found:
        return found[name]
    hint = suggestion(name, found) or (f"; there are {', '.join(found)}" if found else "")
    raise UsageError(f"no conda environment is named {name!r}{hint or '; give its path instead'}")


def _listed_folders() -> list[str]:
    values = (os.environ.get(variable, "") for variable in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"))
    return [os.path.normpath(folder) for v in values for folder in v.split(os.pathsep) if folder]


def _prefixes() -> list[str]:
    active, program = os.environ.get("CONDA_PREFIX", ""), os.environ.get("CONDA_EXE", "")
    above = os.path.dirname(active)
    roots = [
        os.path.dirname(os.path.dirname(program)),
        os.environ.get("MAMBA_ROOT_PREFIX", ""),
        os.path.dirname(above) if os.path.basename(above) == "envs" else active,
        *(os.path.expanduser(f"~/{root}") for root in _USUAL_ROOTS),
    ]
    roots = list(filter(None, roots))
    folders = [*_listed_folders(), *(os.path.join(root, "envs") for root in roots)]
    inside = [
        path for f in folders for path in sorted(glob.glob(os.path.join(glob.escape(f), "*")))
    ]
    register = os.path.expanduser("~/.conda/environments.txt")
    registered = read_text(register).splitlines() if os.path.isfile(register) else []
    return [*inside, *roots, *filter(None, map(str.strip, registered))]
