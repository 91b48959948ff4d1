"""Share mapped files between processes. With nothing to inflate, threads would gain nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from kernelscan import limits
from kernelscan.sources.files import FoundFile
from kernelscan.sources.work import ScanOptions

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Result = TypeVar("Result")

_PROCESSES_PAY_ABOVE = 512 * limits.MIB


def map_files(
    files: Sequence[FoundFile], work: Callable[[FoundFile], Result], options: ScanOptions
) -> list[Result]:
    results: dict[int, Result] = {}
    # Elsewhere a new process has to import everything again, which costs what it would save.
    can_fork = sys.platform == "linux" and options.jobs > 1
    if can_fork and sum(file.size for file in files) > _PROCESSES_PAY_ABOVE:
        with suppress(OSError, ImportError):  # No shared memory, or no more processes.
            results = _shared(files, work, options)
    # Whatever no helper delivered is read here, so that no file is ever left out.
    for index, file in enumerate(files):
        if index not in results:
            results[index] = work(file)
            options.progress.advance(file.size)
    return [results[index] for index in range(len(files))]


def _shared(
    files: Sequence[FoundFile], work: Callable[[FoundFile], Result], options: ScanOptions
) -> dict[int, Result]:
    import multiprocessing

    context = multiprocessing.get_context("fork")
    order = sorted(range(len(files)), key=lambda index: -files[index].size)
    taken = context.Value("q", 0)

    def drain(advance: Callable[[int], None]) -> dict[int, Result]:
        results: dict[int, Result] = {}
        reported = 0
        while True:
            with taken.get_lock():
                position = taken.value
                taken.value += 1
            advance(sum(files[index].size for index in order[reported:position]))
            reported = position
            if position >= len(order):
                return results
            results[order[position]] = work(files[order[position]])

    def help_out(receiver: Connection, sender: Connection) -> None:
        receiver.close()  # Sending then fails, instead of waiting, if the parent is gone.
        with suppress(Exception):
            sender.send(drain(lambda done: None))

    receivers = []
    for _ in range(options.jobs - 1):
        receiver, sender = context.Pipe(duplex=False)
        context.Process(target=help_out, args=(receiver, sender), daemon=True).start()
        sender.close()
        receivers.append(receiver)
    results = drain(options.progress.advance)
    for receiver in receivers:
        with receiver, suppress(EOFError):
            results |= receiver.recv()
    return results
