"""The settings of a run: a project's file, what the caller gave, and this machine's GPUs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from kernelscan.checks.kernels.cuda.loading import decide
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices import naming
from kernelscan.devices.naming import AnyDevice
from kernelscan.devices.nvidia import local
from kernelscan.errors import UsageError
from kernelscan.model.inventory import Image, ImageBytes, Library, ModuleGroup
from kernelscan.policy.config import Config, Values, to_settings
from kernelscan.policy.settings import Settings, loaded_fleet

TARGET_SETTINGS = ("require", "exact", "forbid_ptx")


class Choices:
    """What the caller gave wins over the file's overrides, and those over the rest of it."""

    def __init__(self, given: Values, config: Config | None = None) -> None:
        self._config = config or Config()
        # GPUs and a fleet answer one question, so either as a flag replaces both in the file.
        self._names_gpus = bool(given.get("gpus") or given.get("fleet"))
        if self._names_gpus:
            given = {"gpus": (), "fleet": None} | given
        fleet = (self._config.values | given).get("fleet")
        self.given = given = given | {"fleet": loaded_fleet(fleet)}
        # An override may be what supplies the list that `exact` refers to.
        pending = {"exact": False} if self._config.overrides else {}
        self.settings = to_settings(self._config.values | given | pending)

    def for_wheel(self, source: str) -> Settings:
        if not self._config.overrides:
            return self.settings
        return to_settings(self._config.for_wheel(source) | self.given)

    def baselines_for(self, source: str) -> tuple[str, ...]:
        return tuple((self._config.for_wheel(source) | self.given).get("baseline", ()))

    @property
    def traces(self) -> tuple[str, ...]:
        return tuple((self._config.values | self.given).get("workload", ()))

    @property
    def has_baseline(self) -> bool:
        everything = self.given, self._config.values, *(v for _, v in self._config.overrides)
        return any(values.get("baseline") for values in everything)

    def unused_overrides(self, sources: Sequence[str]) -> Iterator[Finding]:
        for patterns in self._config.unmatched(sources) if sources else ():
            yield Finding(
                rule=Rule.UNUSED_SETTING,
                severity="warning",
                message=f"the override for {' or '.join(patterns)} matches none of these wheels.",
                maintainer_advice="correct its pattern, which must match a whole file name, "
                "unless it is for another platform's run.",
            )

    def for_installation(self) -> Settings:
        """Without the file's targets, which are for the project's own wheels."""
        if any(self.given.get(name) for name in TARGET_SETTINGS):
            raise UsageError("targets are for your own wheels, not for installations")
        return replace(self.settings, require=None, exact=False, forbid_ptx=False)

    def for_comparison(self, source: str) -> Settings:
        """A project's own GPUs and targets are for its gate; a diff looks at every GPU."""
        configured = self.for_wheel(source)
        return Settings(
            gpus=self.given.get("gpus", ()),
            fleet=self.given["fleet"] if self._names_gpus else None,
            driver=configured.driver,
            compat=configured.compat,
            strict=configured.strict,
            ignore=configured.ignore,
        )

    def detected_gpus(self, settings: Settings, has_baseline: bool = False) -> Sequence[AnyDevice]:
        """This machine's GPUs, if none was named.

        A gate on targets or a baseline leaves them out, so that it gives the same on any machine.
        """
        is_gate = settings.required or settings.forbid_ptx or has_baseline
        found = [] if settings.devices or settings.fleet or is_gate else self._local_gpus
        # A driver's version asks about NVIDIA's GPUs.
        found = [*naming.of_nvidia(found)] if settings.driver else found
        if settings.max_stall is not None and not (settings.devices or found):
            raise UsageError("--max-stall needs a GPU; add --gpu")
        return [settings.with_compat(naming.with_driver(d, settings.parsed_driver)) for d in found]

    def may_break(self, images: tuple[Image, ...]) -> bool:
        """Whether a fatbin could be in a finding, so that only those are decompressed."""
        devices = naming.of_nvidia(self.settings.devices or self._local_gpus)
        # An old driver can break a module through its library's toolkit, which is known last.
        if self._config.overrides or any(device.driver.name for device in devices):
            return True
        group = ModuleGroup(images, (ImageBytes(0, 0, 0),) * len(images))
        library = Library("", "binary", (group,))
        return any(decide(group, library, device).outcome is Outcome.FAILS for device in devices)

    @cached_property
    def _local_gpus(self) -> list[AnyDevice]:
        with suppress(local.NoLocalGpuError):
            return naming.detect()
        return []
