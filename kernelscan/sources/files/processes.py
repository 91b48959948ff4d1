"""Share mapped files between processes. With nothing to inflate, threads would gain nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from kernelscan import limits
from kernelscan.sources.files.work import Item, Result, ScanOptions

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_PROCESSES_PAY_ABOVE = 512 * limits.MIB


def in_processes(
    items: Sequence[Item],
    size: Callable[[Item], int],
    work: Callable[[Item], Result],
    options: ScanOptions,
) -> list[Result]:
    results: dict[int, Result] = {}
    sizes = [size(item) for item in items]
    # Elsewhere a new process has to import everything again, which costs what it would save.
    if sys.platform == "linux" and options.jobs > 1 and sum(sizes) > _PROCESSES_PAY_ABOVE:
        with suppress(OSError, ImportError):  # No shared memory, or no more processes.
            results = _shared(sizes, lambda index: work(items[index]), options)
    # Whatever no helper delivered is read here, so that no file is ever left out.
    return [results[i] if i in results else work(item) for i, item in enumerate(items)]


def _shared(
    sizes: Sequence[int], work: Callable[[int], Result], options: ScanOptions
) -> dict[int, Result]:
    import multiprocessing

    if multiprocessing.current_process().daemon:
        return {}  # It may have no children.
    context = multiprocessing.get_context("fork")
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    taken = context.Value("q", 0)

    def drain() -> dict[int, Result]:
        results: dict[int, Result] = {}
        previous = -1
        while True:
            with taken.get_lock():
                position = taken.value
                taken.value += 1
            # The others cannot report their own progress.
            options.progress.advance(sum(sizes[index] for index in order[previous + 1 : position]))
            previous = position
            if position >= len(order):
                return results
            results[order[position]] = work(order[position])

    def help_out(receiver: Connection, sender: Connection) -> None:
        options.progress.close()
        receiver.close()  # Sending then fails, instead of waiting, if the parent is gone.
        with suppress(Exception):
            sender.send(drain())

    receivers = []
    for _ in range(options.jobs - 1):
        receiver, sender = context.Pipe(duplex=False)
        context.Process(target=help_out, args=(receiver, sender), daemon=True).start()
        sender.close()
        receivers.append(receiver)
    results = drain()
    for receiver in receivers:
        with receiver, suppress(EOFError):
            results |= receiver.recv()
    return results
