"""The options of a scan, and spreading its work over threads or processes."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from kernelscan import limits
from kernelscan.binary.module import NameKernels, Naming, Traced
from kernelscan.binary.window import Chunks
from kernelscan.errors import ReadError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Item = TypeVar("Item")
Result = TypeVar("Result")

# More threads add memory but no speed: one member is usually most of a wheel.
_MOST_DEFAULT_JOBS = 4
_THREADS_PAY_ABOVE = 4 * limits.MIB
_PROCESSES_PAY_ABOVE = 512 * limits.MIB
_READ_AHEAD_CHUNKS = 4


def default_jobs() -> int:
    """The number of files to read at once, if the user does not say."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_JOBS)


class Progress:
    """A listener for the progress of a scan in bytes, from any thread. This one ignores it."""

    def expect(self, label: str, total: int) -> None:
        """Announce work of so many bytes."""

    def advance(self, done: int) -> None:
        """Report that so many more bytes are done."""

    def step(self, text: str) -> None:
        """Report the next step of a long search."""

    def close(self) -> None:
        """Show nothing from now on."""


@dataclass(frozen=True)
class ScanOptions:
    """How to scan: on how many cores, which kernels to name, and whether to read symbols."""

    jobs: int = field(default_factory=default_jobs)
    progress: Progress = field(default_factory=Progress)
    name_kernels: NameKernels | None = None
    traced: Traced | None = None
    # Only an installation needs the symbol tables of its binaries.
    with_tables: bool = True

    @property
    def naming(self) -> Naming:
        return Naming(self.name_kernels, self.traced)

    @property
    def all_kernels(self) -> bool:
        return self.name_kernels is not None


def largest_first(
    items: Sequence[Item], size: Callable[[Item], int], work: Callable[[Item], Result], jobs: int
) -> list[Result]:
    """The results of `work` on each item, in the order given.

    Threads take the largest items first. The first error ends the work.
    """
    sizes = [size(item) for item in items]
    if jobs == 1 or len(items) < 2 or sum(sizes) < _THREADS_PAY_ABOVE:
        return [work(item) for item in items]
    waiting = sorted(range(len(items)), key=sizes.__getitem__)
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def drain() -> None:
        while not errors:
            try:
                index = waiting.pop()
            except IndexError:
                return
            try:
                results[index] = work(items[index])
            except BaseException as error:
                errors.append(error)

    # Daemons, so that Ctrl-C does not wait for a gigabyte to be inflated.
    threads = [threading.Thread(target=drain, daemon=True) for _ in range(min(jobs, len(items)))]
    try:
        for thread in threads:
            _start(thread)
        for thread in threads:
            while thread.is_alive():
                thread.join(0.2)  # Windows delivers Ctrl-C only between waits.
    except BaseException as error:
        errors.append(error)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def read_ahead(chunks: Chunks) -> Chunks:
    """Produce chunks on another thread, so that inflating overlaps parsing."""
    import queue

    ready: queue.Queue[bytes | BaseException | None] = queue.Queue(_READ_AHEAD_CHUNKS)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for chunk in chunks:
                ready.put(chunk)
                if abandoned.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    _start(threading.Thread(target=produce, daemon=True))
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not ready.empty():
            ready.get()


def _start(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:
        raise ReadError("cannot start another thread; try --jobs 1") from None


def in_processes(
    items: Sequence[Item],
    size: Callable[[Item], int],
    work: Callable[[Item], Result],
    options: ScanOptions,
) -> list[Result]:
    """The results of `work` on each item, in the order given, from forked processes.

    This is for mapped files: with nothing to inflate, threads would gain nothing.
    """
    results: dict[int, Result] = {}
    sizes = [size(item) for item in items]
    # Elsewhere a new process has to import everything again, which costs what it would save.
    if sys.platform == "linux" and options.jobs > 1 and sum(sizes) > _PROCESSES_PAY_ABOVE:
        with suppress(OSError, ImportError):  # No shared memory, or no more processes.
            results = _in_forks(sizes, lambda index: work(items[index]), options)
    # Whatever no child delivered is read here, so that no file is ever left out.
    return [results[i] if i in results else work(item) for i, item in enumerate(items)]


def _in_forks(
    sizes: Sequence[int], work: Callable[[int], Result], options: ScanOptions
) -> dict[int, Result]:
    """The results by index, without those of any child that failed."""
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

    def run_child(receiver: Connection, sender: Connection) -> None:
        options.progress.close()
        receiver.close()  # Sending then fails, instead of waiting, if the parent is gone.
        with suppress(Exception):
            sender.send(drain())

    receivers = []
    for _ in range(options.jobs - 1):
        receiver, sender = context.Pipe(duplex=False)
        context.Process(target=run_child, args=(receiver, sender), daemon=True).start()
        sender.close()
        receivers.append(receiver)
    results = drain()
    for receiver in receivers:
        with receiver, suppress(EOFError):
            results |= receiver.recv()
    return results
