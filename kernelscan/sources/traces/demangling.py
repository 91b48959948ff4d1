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
_MEMORY = 256 * limits.MIB
_CHILD = f"""
import sys
sys.path.append(sys.argv[1])
from pydemumble import demangle
try:
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, ({_MEMORY}, {_MEMORY}))
except (ImportError, ValueError, OSError):
    pass
for line in sys.stdin.buffer:
    text = demangle(line.decode().strip())
    sys.stdout.buffer.write((text.encode() if len(text) <= {limits.KERNEL_NAME} else b"") + b"\\n")
    sys.stdout.buffer.flush()
"""


def demangle_all(names: Iterable[str]) -> dict[str, str]:
    """Without those that are not mangled, or that cost too much."""
    waiting = [
        n for n in dict.fromkeys(names) if n.startswith("_Z") and n.isascii() and n.isprintable()
    ]
    found: dict[str, str] = {}
    for _ in range(_MOST_FAILURES):
        if not waiting:
            break
        lines = _until_it_fails(waiting)
        found |= {
            name: text for name, text in zip(waiting, lines, strict=False) if text not in ("", name)
        }
        waiting = waiting[len(lines) + 1 :]
    return found


def _until_it_fails(names: list[str]) -> list[str]:
    spec = find_spec("pydemumble")
    if spec is None or spec.origin is None:
        raise UsageError("matching a workload needs pydemumble; run 'pip install pydemumble'")
    folder = os.path.dirname(os.path.dirname(spec.origin))
    try:
        # Isolated, so that nothing is imported from the folder that is being scanned.
        output = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _CHILD, folder],
            input="\n".join(names).encode(),
            capture_output=True,
            timeout=_SECONDS + _SECONDS_PER_NAME * len(names),
        ).stdout
    except subprocess.TimeoutExpired as expired:
        output = expired.stdout or b""
    return output.decode(errors="replace").split("\n")[:-1]
