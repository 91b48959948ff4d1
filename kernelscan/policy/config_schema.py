"""The structs that msgspec checks `[tool.kernelscan]` against. None stands for an absent key."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from kernelscan.errors import UsageError, suggestion

Table = dict[str, Any]
# People leave the quotes off 535 and 8.6, and the brackets off a list of one.
Word = str | int | float

Text = Annotated[Word | None, Meta(description="a string")]
Texts = Annotated[Word | list[Word] | None, Meta(description="a string or a list of strings")]
Flag = Annotated[bool | None, Meta(description="true or false")]
Seconds = Annotated[float | None, Meta(description="a number of seconds")]
Tables = Annotated[Table | list[Table] | None, Meta(description="a table or a list of tables")]

Shape = TypeVar("Shape", bound=Struct)


class SettingsTable(Struct, rename="kebab"):
    """The keys that the main table and an override share."""

    gpu: Texts = None
    driver: Text = None
    fail_on: Text = None
    max_stall: Seconds = None
    max_size: Text = None
    require: Texts = None
    exact: Flag = None
    forbid_ptx: Flag = None
    strict: Flag = None
    baseline: Texts = None
    workload: Texts = None
    fleet: Text = None
    compat: Text = None
    ignore: Tables = None


class MainTable(SettingsTable):
    """`[tool.kernelscan]`."""

    overrides: Tables = None


class OverrideTable(SettingsTable):
    """`[[tool.kernelscan.overrides]]`."""

    wheel: Texts = None


class IgnoreTable(Struct):
    """`[[tool.kernelscan.ignore]]`."""

    rule: Text = None
    library: Text = None
    reason: Text = None


def convert(table: Table, shape: type[Shape]) -> Shape:
    """A table as a struct. The error names the key that is wrong, in the words of the settings."""
    table = {_usual_spelling(key): value for key, value in table.items()}
    types = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
    for key in table:
        if key not in types:
            hint = suggestion(key, types) or f"; the keys are {', '.join(types)}"
            raise UsageError(f"unknown key {key!r}{hint}")
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        # Its message ends with the place, as in: at `$.gpu[1]`.
        key = re.findall(r"`\$\.([\w-]+)", str(error))[-1]
        expected = types[key].__metadata__[0].description
        raise UsageError(f"{key} must be {expected}, not {table[key]!r}") from None


def _usual_spelling(key: str) -> str:
    return "gpu" if key == "gpus" else key.replace("_", "-")
