"""Chrome traces, as PyTorch and JAX write them, decoded a batch of events at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from kernelscan import limits
from kernelscan.errors import LimitError, ReadError

_EVENTS = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(rb"\}\s*,(?=\s*\{)")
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
            events = _take_batch(waiting)
            wanted = _BATCH if events else 2 * len(waiting)
            yield from _kernels(events)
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
