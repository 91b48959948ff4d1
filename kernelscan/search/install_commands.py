"""The command that installs a suggestion. It is printed, and never run."""

from __future__ import annotations

import os
from collections.abc import Sequence

from kernelscan.model.installation import Origin
from kernelscan.sources.reader import IndexOptions
from kernelscan.wording import command_line


def index_flags(index: IndexOptions) -> list[str]:
    words = ["--index-url", index.index_url] if index.index_url else []
    for url in index.extra_index_urls:
        words += ["--extra-index-url", url]
    return words


def install_command(
    origin: Origin, installer: str, requirements: Sequence[str], index: IndexOptions
) -> str:
    """The command that installs requirements into an installation, with its own tool."""
    if any(os.path.basename(path) == "uv.lock" for path in origin.files):
        program = ["uv", "add"]
    elif installer == "uv" and origin.python:
        program = ["uv", "pip", "install", "--python", origin.python]
    elif installer == "uv":
        program = ["uv", "pip", "install"]
    elif origin.python:
        program = [origin.python, "-m", "pip", "install"]
    else:
        program = ["pip", "install"]
    flags = index_flags(index)
    if program[0] == "uv" and index.extra_index_urls:
        # Otherwise uv takes a package only from the first index that has it.
        flags.append("--index-strategy=unsafe-best-match")
    return command_line([*program, *requirements, *flags])
