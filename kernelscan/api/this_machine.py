"""The one call for applications: will this Python work on this machine's GPUs?"""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence

from kernelscan.api.results import Report
from kernelscan.devices import naming
from kernelscan.devices.nvidia.local import NoLocalGpuError
from kernelscan.errors import ReadError
from kernelscan.model.installation import InstalledSet
from kernelscan.policy.settings import Ignore, Settings
from kernelscan.policy.subject import Subject
from kernelscan.sources import requests
from kernelscan.sources.reader import IndexOptions, Reader

_log = logging.getLogger(__name__)


def check_this_machine(
    *,
    fail_on: str = "partial",
    max_stall: float | None = None,
    ignore: Sequence[Ignore] = (),
    cache: bool = True,
) -> Report:
    """Judge the running Python's packages on the local GPUs. Only a wrong argument raises.

    The report is false if something will not work or could not be read, or if the packages are
    for a GPU and there is none. Its text says what to do.
    """
    settings = Settings(fail_on=fail_on, max_stall=max_stall, ignore=ignore)
    try:
        reader = Reader(index=IndexOptions(use_cache=cache))
        return Report([_on_local_gpus(reader.installation(requests.RunningPython()), settings)])
    except Exception as error:  # Whatever is odd here, the application must still start.
        _log.debug("the check of this machine ended early", exc_info=True)
        unread = error if isinstance(error, ReadError) else ReadError(str(error), sys.prefix)
        return Report([Subject(InstalledSet(sys.prefix, (), errors=(unread,)), settings)])


def _on_local_gpus(installation: InstalledSet, settings: Settings) -> Subject:
    try:
        return Subject(installation, settings, detected=naming.detect())
    except NoLocalGpuError as error:
        return Subject(installation, settings, why_no_gpu=str(error))
