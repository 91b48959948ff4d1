"""What a kernel's name says about it."""

from __future__ import annotations

import re

# Kernels that are in no fatbin, by the library that makes or unpacks them at run time.
_MAKERS = {
    "cublaslt": re.compile(r"nvjet_|void cutlass::Kernel2?<cutlass_\d\d_"),
    "cudnn_engines_runtime_compiled": re.compile(r"cudnn_generated_"),
}


def maker_of(kernel: str) -> str | None:
    """The stem of the library that makes this kernel at run time, if one is known to."""
    for library, pattern in _MAKERS.items():
        if pattern.match(kernel):
            return library
    return None
