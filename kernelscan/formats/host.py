"""What the rest of the reader needs to know of a host binary, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class Role(Enum):
    FATBINS = "fatbin"
    RELOCATABLE = "relocatable fatbin"
    AMD = "AMD"


class Region(NamedTuple):
    """A section with device code."""

    role: Role
    offset: int
    size: int


class Mapping(NamedTuple):
    """A range of the file and the address at which it is loaded."""

    address: int
    offset: int
    size: int


@dataclass(frozen=True)
class Host:
    regions: tuple[Region, ...] = ()
    mappings: tuple[Mapping, ...] = ()
    has_sections: bool = False
    is_program: bool = False
    is_link_input: bool = False
    # Incremental linking on Windows leaves runs of zeros inside a section.
    pads_sections: bool = False

    def offset_of(self, address: int) -> int | None:
        for mapping in self.mappings:
            if mapping.address <= address < mapping.address + mapping.size:
                return address - mapping.address + mapping.offset
        return None


def c_string(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
