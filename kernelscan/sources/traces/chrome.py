"""Chrome traces, as PyTorch and JAX write them, decoded a batch of events at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from stringzilla import Str

from kernelscan import limits
from kernelscan.errors import LimitError, ReadError

_EVENTS = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(rb"\}\s*,(?=\s*\{)")
_PYTORCHS_END = b"\n  },"
_PYTORCHS_GAP = _PYTORCHS_END + b'\n  {\n    "ph": '
_PYTORCHS_KERNEL = re.compile(rb'(?<="cat": )"kernel", "name": "')
_BATCH = limits.MIB
_LAST_STRETCH = 64 * limits.KIB
# It can also lie in a string or an inner list, and then the batch does not decode.
_CUTS_TRIED = 4


class _Arguments(msgspec.Struct, gc=False):
    kernel_details: msgspec.Raw = msgspec.Raw()


class _Event(msgspec.Struct, gc=False):
    cat: str | None = None
    # Left undecoded, because few events are kernels and others need not be UTF-8.
    name: msgspec.Raw = msgspec.Raw(b'""')
    args: _Arguments | None = None


class _Device(msgspec.Struct, rename="camel"):
    compute_major: int = 0
    compute_minor: int = 0


class _Document(msgspec.Struct, rename="camel"):
    trace_events: list[_Event] = []
    device_properties: list[_Device] = []


_BATCHES = msgspec.json.Decoder(list[_Event])


def read_chrome(chunks: Iterable[bytes], archs: set[int]) -> Iterator[str]:
    """The names of the kernels. The capabilities of its GPUs are added to `archs`."""
    opening, waiting, wanted = b"", bytearray(), _BATCH
    for chunk in chunks:
        waiting += chunk
        if not opening and (start := _EVENTS.search(waiting)):
            opening = bytes(waiting[: start.end()])
            del waiting[: start.end()]
        if opening and len(waiting) >= wanted:
            before = len(waiting)
            names = _take_pytorchs(waiting)
            yield from _kernels(_take_batch(waiting)) if names is None else names
            wanted = _BATCH if len(waiting) < before else 2 * before
        if len(waiting) > limits.TRACE_PIECE_BYTES:
            raise LimitError("not a Chrome trace, or a damaged one: no end of an event in sight")
    rest = opening + waiting
    if opening.strip() == b"[":
        # The format lets a bare list go without its end.
        rest = b'{"traceEvents":%s]}' % rest.rstrip().removesuffix(b"]").rstrip().rstrip(b",")
    try:
        document = msgspec.json.decode(rest, type=_Document)
        yield from _kernels(document.trace_events)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        reason = str(error).partition(" (byte")[0]
        raise ReadError(f"not a whole Chrome trace: {reason}") from None
    archs.update(10 * gpu.compute_major + gpu.compute_minor for gpu in document.device_properties)
    archs.discard(0)


def _take_pytorchs(waiting: bytearray) -> list[str] | None:
    """Faster than decoding. None unless every kernel is laid out as PyTorch does."""
    if (cut := waiting.rfind(_PYTORCHS_GAP)) < 0:
        return None
    batch, spelled = bytes(memoryview(waiting)[:cut]), set()
    # This also stops at JAX's "kernel_details".
    search, position = Str(batch).find, 0
    while (position := search(b'"kernel', position)) >= 0:
        if not (event := _PYTORCHS_KERNEL.match(batch, position)):
            return None
        position = batch.find(b'"', event.end())
        spelled.add(batch[event.end() : position])
        position = max(position, event.end())
    if any(b"\\" in name for name in spelled) or (not spelled and search(b'"Kernel"') >= 0):
        return None
    del waiting[: cut + len(_PYTORCHS_END)]
    return [name.decode(errors="replace") for name in spelled]


def _take_batch(waiting: bytearray) -> list[_Event]:
    for begin in (max(len(waiting) - _LAST_STRETCH, 0), 0):
        cuts = [match.end() for match in _BETWEEN_EVENTS.finditer(waiting, begin)]
        for cut in reversed(cuts[-_CUTS_TRIED:]):
            with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
                events = _BATCHES.decode(b"[%s]" % waiting[: cut - 1])
                del waiting[:cut]
                return events
    return []


def _kernels(events: list[_Event]) -> Iterator[str]:
    spelled = {
        bytes(event.name)
        for event in events
        if event.cat in ("kernel", "Kernel") or (event.args and event.args.kernel_details)
    }
    return (str(msgspec.json.decode(name.decode(errors="replace"))) for name in spelled)
