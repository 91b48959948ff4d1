"""The kernels that a job launched, and which mangled names they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from kernelscan import limits
from kernelscan.sources.traces.demangling import demangle_all
from kernelscan.sources.traces.spelling import Spelling, mangled_base, spelling

HOW_TO_RECORD = (
    "Record one on a GPU, with these packages: run the job in 'with torch.profiler.profile() as "
    "p:', then call p.export_chrome_trace('trace.json')."
)


class Workload:
    def __init__(self, names: Iterable[str], archs: Iterable[int], files: Sequence[str]) -> None:
        self.names = frozenset(names)
        self.archs = frozenset(archs)
        self.files = tuple(files)
        # In a list without parameters, a word also stands for a template's instances. Elsewhere
        # it is a kernel with C linkage, such as Triton's.
        self._is_short = not self.archs and not any("(" in n or n[:2] == "_Z" for n in self.names)
        demangled = demangle_all(self.names)
        self._spellings = {
            name: spelling(text)
            for name in sorted(self.names)
            if len(text := demangled.get(name, name)) <= limits.KERNEL_NAME
            and (self._is_short or not text.isidentifier())
        }
        self._needles: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for spelled in self._spellings.values():
            self._needles[spelled.base].add(spelled.identifiers)

    def could_be(self, mangled: str) -> bool:
        """A test that is cheap enough for every kernel of a library."""
        if mangled in self.names:
            return True
        for needles in self._needles.get(mangled_base(mangled), ()):
            for needle in needles:
                if needle not in mangled:
                    break
            else:
                return True
        return False

    def matches(self, candidates: Iterable[str]) -> dict[str, list[str]]:
        """For each of its names that is among these mangled ones, those that fit best."""
        known = dict.fromkeys(candidates)
        found = {name: [name] for name in self.names if name in known}
        demangled = demangle_all(known)
        by_base: dict[str, list[str]] = defaultdict(list)
        for mangled in known:
            by_base[mangled_base(mangled)].append(mangled)
        spelled = cache(lambda name: spelling(demangled[name]) if name in demangled else None)
        for name, wanted in self._spellings.items():
            if name not in found:
                needles = wanted.identifiers
                near = (m for m in by_base[wanted.base] if all(n in m for n in needles))
                ranked = [(rank, m) for m in near for rank in self._rank(wanted, spelled(m))]
                if ranked:
                    best = min(ranked)[0]
                    found[name] = [mangled for rank, mangled in ranked if rank == best]
        return found

    def _rank(self, wanted: Spelling, offered: Spelling | None) -> Iterator[tuple[int, int]]:
        """Lower is closer; nothing if it is another kernel."""
        if offered is None:
            yield 4, 0  # It could not be demangled, and so cannot be ruled out.
        elif offered.head == wanted.head:
            yield 0, offered.parameters != wanted.parameters
        elif self._is_short and wanted.head[-1:] == (wanted.base,):
            yield 1, 0
        elif wanted.names_a_function:
            # Demanglers differ in how much they say of that function, and of its types.
            longer = iter(offered.head)
            if all(token in longer for token in wanted.head):
                yield 2, len(offered.head)
            elif set(wanted.head) <= set(offered.head):
                yield 3, abs(len(offered.head) - len(wanted.head))
