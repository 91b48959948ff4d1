"""Flags as the arguments of a job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Concatenate, ParamSpec

from kernelscan.cli.options import Flags
from kernelscan.cli.output import Output, ProgressBar
from kernelscan.errors import UsageError
from kernelscan.policy.choices import Choices
from kernelscan.policy.config import INPUT_KEYS, Config, find_config, load_config
from kernelscan.policy.report import Run
from kernelscan.policy.settings import Settings
from kernelscan.sources.files.work import ScanOptions, default_jobs
from kernelscan.sources.reader import IndexOptions, Reader

Arguments = ParamSpec("Arguments")

_SETTING_FLAGS = (*(field.name for field in fields(Settings)), *INPUT_KEYS)


class Invocation:
    def __init__(self, flags: Flags, *, finds_config: bool = False) -> None:
        self._flags = flags
        self._output = Output(flags)
        given = {name: flags[name] for name in _SETTING_FLAGS if flags.get(name) not in (None, ())}
        config = _config(flags, finds_config)
        self._choices = Choices(given, config)
        inputs = [*flags.get("baseline", ()), *self._choices.traces]
        inputs += [fleet.source] if (fleet := self._choices.settings.listed_fleet) else []
        self._output.protect([*inputs, *([config.path] if config else ())])

    def run(
        self,
        job: Callable[Concatenate[Reader, Choices, Arguments], Run],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> None:
        flags, bar = self._flags, ProgressBar()
        name_kernels = self._choices.may_break if flags["kernels"] else None
        index = IndexOptions(
            platform=flags.get("platform"),
            python_version=flags.get("python_version"),
            index_url=flags.get("index_url"),
            extra_index_urls=flags.get("extra_index_url", ()),
            use_cache=not flags.get("no_cache"),
        )
        reader = Reader(ScanOptions(flags["jobs"] or default_jobs(), bar, name_kernels), index)
        try:
            run = job(reader, self._choices, *arguments, **keywords)
        finally:
            bar.close()
        self._output.finish(replace(run, files_read=tuple(reader.files_read)))


def _config(flags: Flags, finds_config: bool) -> Config | None:
    if flags.get("config") and flags.get("no_config"):
        raise UsageError("--config and --no-config exclude each other")
    if flags.get("config"):
        return load_config(flags["config"])
    return find_config(".") if finds_config and not flags["no_config"] else None
