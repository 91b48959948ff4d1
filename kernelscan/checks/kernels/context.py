"""What the rest of an installation means for one of its packages."""

from __future__ import annotations

from typing import NamedTuple

from kernelscan.model.inventory import Compiler, Version


class PackageContext(NamedTuple):
    # Another package brought it in.
    is_dependency: bool = False
    # The CUDA or ROCm of the framework that it extends, by which it chooses among its own builds.
    framework: Version | None = None
    # The one that its calls reach, if another package ships it.
    nvrtc: Compiler | None = None
    # As 3.12, where a wheel serves several.
    python: str | None = None
    # Some package brings a HIP runtime, so that of the host is not used.
    has_runtime: bool = False
