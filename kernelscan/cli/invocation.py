"""What the scanning commands share: settings, inputs and the progress bar."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cached_property

from kernelscan.cli.inputs import Inputs
from kernelscan.cli.options import Flags
from kernelscan.cli.output import ProgressBar
from kernelscan.devices import local
from kernelscan.devices.device import Device
from kernelscan.errors import UsageError
from kernelscan.gate.config import Config, Values, find_config, load_config, to_settings
from kernelscan.gate.settings import Settings
from kernelscan.inventory.model import Image, ImageBytes, Library, ModuleGroup
from kernelscan.predict.loading import decide
from kernelscan.predict.verdict import Outcome
from kernelscan.sources.work import ScanOptions, default_jobs

_SETTING_FLAGS = (*(field.name for field in fields(Settings)), "baseline")


class Invocation:
    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self._config = _load_config(flags)
        self._given = {k: flags[k] for k in _SETTING_FLAGS if flags.get(k) not in (None, ())}
        # An override may be what supplies the list that `exact` refers to.
        pending = {"exact": False} if self._config.overrides else {}
        self.settings = to_settings(self.values() | pending)

    def values(self, source: str | None = None) -> Values:
        """The settings for a wheel. Flags win over overrides, and those over the rest."""
        configured = self._config.values if source is None else self._config.for_wheel(source)
        return {**configured, **self._given}

    def settings_for(self, source: str) -> Settings:
        return to_settings(self.values(source)) if self._config.overrides else self.settings

    def stand_ins(self, settings: Settings, has_baseline: bool = False) -> Sequence[Device]:
        """This machine's GPUs, if none was named.

        A gate on targets or a baseline leaves them out, so that it gives the same on any machine.
        """
        is_gate = settings.required or settings.forbid_ptx or has_baseline
        found = [] if settings.devices or is_gate else self._detected
        if settings.max_stall is not None and not (settings.devices or found):
            raise UsageError("--max-stall needs a GPU; add --gpu")
        return [d._replace(driver=settings.parsed_driver or d.driver) for d in found]

    @cached_property
    def _detected(self) -> list[Device]:
        with suppress(local.NoLocalGpuError):
            return local.detect()
        return []

    @contextmanager
    def scanning(self) -> Iterator[Inputs]:
        bar = ProgressBar()
        name_kernels = self._may_break if self.flags["kernels"] else None
        try:
            yield Inputs(
                self.flags, ScanOptions(self.flags["jobs"] or default_jobs(), bar, name_kernels)
            )
        finally:
            bar.close()

    def _may_break(self, images: tuple[Image, ...]) -> bool:
        """Whether a module could be in a finding, so that only those are decompressed."""
        devices = self.settings.devices or self._detected
        # An old driver can break a module through its library's toolkit, which is known last.
        if self._config.overrides or any(device.driver.name for device in devices):
            return True
        group = ModuleGroup(images, (ImageBytes(0, 0, 0),) * len(images))
        library = Library("", "binary", (group,))
        return any(decide(group, library, device).outcome is Outcome.FAILS for device in devices)


def _load_config(flags: Flags) -> Config:
    if flags.get("config") and flags["no_config"]:
        raise UsageError("--config and --no-config exclude each other")
    if flags.get("config"):
        return load_config(flags["config"])
    return Config() if flags.get("no_config", True) else find_config(".")
