"""The public function `size`, and the object that it returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from kernelscan.api import inputs
from kernelscan.api.inputs import Path, Source
from kernelscan.arguments import DriverName, GpuNames, byte_count, expect, one_or_many
from kernelscan.model.inventory import Inventory
from kernelscan.policy.arch_list import parse_arch_list
from kernelscan.policy.settings import Settings
from kernelscan.policy.size import Planner, only_wheel
from kernelscan.policy.size_result import Plan
from kernelscan.sources import requests
from kernelscan.wording import file_size


class TargetSize(NamedTuple):
    """One target's share of a wheel."""

    target: str
    bytes: int


class Sizes:
    """What each target costs in a wheel. `targets` and `other_bytes` add up to `bytes`."""

    def __init__(self, wheel: Inventory) -> None:
        self._wheel = wheel
        table = Planner(wheel, Settings()).table()
        self.bytes = table.bytes
        self.other_bytes = table.other_bytes
        self.targets = tuple(TargetSize(str(row.target), row.bytes) for row in table.targets)

    def keep(
        self,
        targets: str | Sequence[str],
        gpus: GpuNames = (),
        *,
        driver: DriverName | None = None,
        fleet: Path | None = None,
    ) -> Plan:
        """The plan with only these targets, such as "8.0;9.0+PTX". The wheel must have them."""
        texts = [
            expect(text, str, "targets", 'a list such as "8.0;9.0"')
            for text in one_or_many(targets)
        ]
        planner = Planner(self._wheel, Settings(gpus=gpus, driver=driver, fleet=fleet))
        return planner.keep(parse_arch_list(" ".join(texts)))

    def fit(
        self,
        limit: str | int,
        gpus: GpuNames = (),
        *,
        driver: DriverName | None = None,
        fleet: Path | None = None,
    ) -> Plan | None:
        """The best plan under a limit such as "100MB". None if each that fits would lose a GPU."""
        planner = Planner(self._wheel, Settings(gpus=gpus, driver=driver, fleet=fleet))
        best, _ = planner.fit(byte_count(limit, "the limit"))
        return best if best and not best.loses_a_gpu else None

    def __repr__(self) -> str:
        return f"<Sizes of {self._wheel.title!r}: {file_size(self.bytes)}>"


def size(
    wheel: Source,
    *,
    platform: str | None = None,
    python_version: str | None = None,
    index_url: str | None = None,
    extra_index_urls: str | Sequence[str] = (),
    cache: bool = True,
) -> Sizes:
    """Measure a wheel: a path, bytes, a binary file, a URL or a requirement."""
    index = inputs.index_options(platform, python_version, index_url, extra_index_urls, cache)
    if isinstance(wheel, str) and not os.path.lexists(wheel):
        request = requests.parse_one(wheel)
    else:
        request = inputs.local_request(wheel)
    found = inputs.reader(index=index).without_tables().with_sizes().packages([request])
    return Sizes(only_wheel(inputs.complete(found).packages))
