"""The makers of GPUs, and the words that reports use for each."""

from __future__ import annotations

from typing import NamedTuple


class Vendor(NamedTuple):
    """A maker of GPUs."""

    name: str
    platform: str
    # The software whose version follows the @ in a GPU's name.
    stack: str
    # What is assumed where that version is not given, and how to give it.
    assumption: str
    hint: str
    # The first READER_VERSION whose reports hold its code.
    read_from: int = 1
    # No AMD GPU was tried, so a pass on one claims less.
    pass_means: str = ""

    @property
    def no_code(self) -> str:
        """The outcome no-cuda-code in this vendor's words."""
        return f"no-{self.platform.lower()}-code"


NVIDIA = Vendor("NVIDIA", "CUDA", "driver", "a current driver", "--driver")
AMD = Vendor("AMD", "ROCm", "ROCm", "a suitable ROCm", "--gpu GPU@6.4", 5, "has code for this GPU")
VENDORS = (NVIDIA, AMD)
