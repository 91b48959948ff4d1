"""Demangle names from an input, in a process of its own.

Each back-reference can double the text, and no demangler bounds its work or its stack.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from kernelscan import limits
from kernelscan.errors import UsageError

_MOST_FAILURES = 3
_SECONDS = 3
_SECONDS_PER_NAME = 0.002
_BATCH = 50
_SECONDS_PER_BATCH = 2
_MEMORY = 256 * limits.MIB
# The child times itself: on Windows, a timeout of subprocess.run starts once the input is written.
# Only Linux enforces the limit on memory. Elsewhere the limit for a batch keeps it small.
_CHILD = f"""
import faulthandler, sys, time
sys.path.append(sys.argv[1])
from pydemumble import demangle
try:
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, ({_MEMORY}, {_MEMORY}))
except (ImportError, ValueError, OSError):
    pass
deadline = time.monotonic() + float(sys.argv[2])
for number, line in enumerate(sys.stdin.buffer):
    if number % {_BATCH} == 0:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            break
        faulthandler.dump_traceback_later(min(seconds_left, {_SECONDS_PER_BATCH}), exit=True)
    text = demangle(line.decode().strip())
    sys.stdout.buffer.write((text.encode() if len(text) <= {limits.KERNEL_NAME} else b"") + b"\\n")
    sys.stdout.buffer.flush()
"""


def demangle_all(names: Iterable[str]) -> dict[str, str]:
    """The demangled text of each name, apart from those that are not mangled or cost too much."""
    waiting = [name for name in dict.fromkeys(names) if _is_mangled(name)]
    found: dict[str, str] = {}
    for _ in range(_MOST_FAILURES):
        if not waiting:
            break
        lines = _demangle_in_child(waiting)
        for name, text in zip(waiting, lines, strict=False):
            if text and text != name:
                found[name] = text
        # The name after the last line is the one that the child failed on.
        waiting = waiting[len(lines) + 1 :]
    return found


def _is_mangled(name: str) -> bool:
    return name.startswith("_Z") and name.isascii() and name.isprintable()


def _demangle_in_child(names: list[str]) -> list[str]:
    """A line for each name, up to the first that crashes or stalls the demangler."""
    spec = find_spec("pydemumble")
    if spec is None or spec.origin is None:
        raise UsageError("matching a workload needs pydemumble; run 'pip install pydemumble'")
    folder = os.path.dirname(os.path.dirname(spec.origin))
    seconds = _SECONDS + _SECONDS_PER_NAME * len(names)
    # Isolated, so that nothing is imported from the folder that is being scanned.
    command = [sys.executable, "-I", "-S", "-c", _CHILD, folder, str(seconds)]
    done = subprocess.run(command, input="\n".join(names).encode(), capture_output=True)
    return done.stdout.decode(errors="replace").split("\n")[:-1]
