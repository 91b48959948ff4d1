"""The packaged tables of AMD's processors and products."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from kernelscan.devices.data import rows

XNACK = "xnack"
SRAMECC = "sramecc"


class Processor(NamedTuple):
    """An instruction set that code is built for, such as gfx1100."""

    name: str
    # The low byte of a code object's e_flags.
    elf_number: int
    # Empty for a generic target, which is no GPU.
    architecture: str
    # Those that can be on or off.
    features: tuple[str, ...]
    generic: str
    integrated: bool
    example: str


class Product(NamedTuple):
    """A GPU as it is sold."""

    name: str
    processor: str
    pci_ids: tuple[int, ...]
    # No source lists its processor.
    is_uncertain: bool


@cache
def processors() -> dict[str, Processor]:
    return {
        row["processor"]: Processor(
            row["processor"],
            int(row["elf_number"], 16),
            row["architecture"],
            tuple(row["features"].split()),
            row["generic"],
            bool(row["integrated"]),
            row["example"],
        )
        for row in rows("amd_processors")
    }


def described(name: str) -> Processor:
    """The processor with this name. One that the table lacks may have either feature."""
    return processors().get(name) or Processor(name, 0, "", (SRAMECC, XNACK), "", False, "")


@cache
def products() -> tuple[Product, ...]:
    return tuple(
        Product(
            row["name"],
            row["processor"],
            tuple(int(number, 16) for number in row["pci_ids"].split()),
            row["basis"] == "uncertain",
        )
        for row in rows("amd_gpus")
    )


def numbers_of(processor: str) -> tuple[int, int, int]:
    """A processor's major version, minor version and stepping: gfx90a is 9.0.10."""
    return int(processor[3:-2]), int(processor[-2], 16), int(processor[-1], 16)


def processor_numbered(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"
