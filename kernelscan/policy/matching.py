"""Find the counterpart of a wheel, or of a library, in another build."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from kernelscan.model.inventory import Inventory, Library, canonical_name

# auditwheel adds eight hex digits to a name, and delvewheel 32.
_HASH = re.compile(r"[-.](?:[0-9a-f]{8}|[0-9a-f]{32})(?=[-.])")
_PYTHON_TAG = re.compile(r"\.(?:cpython-\d+|cp\d+|pypy\d+|abi3)[^./]*")
_SO_VERSION = re.compile(r"(?<=\.so)(?:\.\d+)+$")
_PLATFORM_PARTS = re.compile(r"^lib|\.(?:so|dll|pyd)$")
_LIBC = re.compile(r"(?:many|musl)linux(?:_\d+_\d+|\d+)")


def _stable(path: str) -> str:
    return _SO_VERSION.sub("", _PYTHON_TAG.sub("", _HASH.sub("", path.lower())))


def _file_on_any_platform(path: str) -> str:
    return _PLATFORM_PARTS.sub("", posixpath.basename(_stable(path)))


_KEYS: tuple[Callable[[str], str], ...] = (str, _stable, _file_on_any_platform)


def pair_libraries(
    old: Sequence[Library], new: Sequence[Library]
) -> list[tuple[Library | None, Library | None]]:
    """Pairs by ever looser names; what is left over is paired with None."""
    pairs: list[tuple[Library | None, Library | None]] = []
    for key in _KEYS:
        waiting: dict[str, list[Library]] = defaultdict(list)
        for library in old:
            waiting[key(library.path)].append(library)
        unmatched = []
        for library in new:
            if candidates := waiting[key(library.path)]:
                pairs.append((candidates.pop(0), library))
            else:
                unmatched.append(library)
        old, new = [library for left in waiting.values() for library in left], unmatched
    return [*pairs, *((library, None) for library in old), *((None, library) for library in new)]


def counterpart(package: Inventory, baselines: Sequence[Inventory]) -> Inventory | None:
    """The only baseline; or, of several, the one with this name and platform."""
    if len(baselines) == 1:
        return baselines[0]
    same = [
        old
        for old in baselines
        if canonical_name(old.name) == canonical_name(package.name)
        and _platform(old) == _platform(package)
    ]
    python = (package.tag or "").partition("-")[0]
    return max(same, key=lambda old: (old.tag or "").partition("-")[0] == python, default=None)


def _platform(package: Inventory) -> str:
    return _LIBC.sub("linux", (package.platform or "").partition(".")[0])
