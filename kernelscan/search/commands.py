"""The command that installs a suggestion. It is printed, and never run."""

from __future__ import annotations

import os
from collections.abc import Sequence

from kernelscan.model.installation import Origin
from kernelscan.sources.reader import IndexOptions
from kernelscan.wording import command_line


def index_flags(index: IndexOptions) -> list[str]:
    words = ["--index-url", index.index_url] if index.index_url else []
    return words + [word for url in index.extra_index_urls for word in ("--extra-index-url", url)]


def install_command(
    origin: Origin, installer: str, requirements: Sequence[str], index: IndexOptions
) -> str:
    flags = index_flags(index)
    if any(os.path.basename(path) == "uv.lock" for path in origin.files):
        words = ["uv", "add"]
    elif installer == "uv":
        words = ["uv", "pip", "install", *(["--python", origin.python] if origin.python else [])]
    else:
        words = [origin.python, "-m", "pip", "install"] if origin.python else ["pip", "install"]
    if words[0] == "uv" and index.extra_index_urls:
        # Otherwise uv takes a package only from the first index that has it.
        flags.append("--index-strategy=unsafe-best-match")
    return command_line([*words, *requirements, *flags])
