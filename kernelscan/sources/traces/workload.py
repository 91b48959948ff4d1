"""The kernels that a job launched, and which mangled names they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from kernelscan import limits
from kernelscan.sources.traces.demangling import demangle_all
from kernelscan.sources.traces.spelling import Spelling, mangled_base, spelling

HOW_TO_RECORD = (
    "Record one on a GPU, with these packages: run the job in 'with torch.profiler.profile() as "
    "p:', then call p.export_chrome_trace('trace.json')."
)
HOW_TO_KEEP_NAMES = "Whole names come from 'nsys stats --format csv', or from a Chrome trace."
# Three dots, or an ellipsis, also as Windows' code pages misread it.
_ELLIPSES = ("...", "\u2026", "\u00e2\u20ac\u00a6", "\u0393\u00c7\u00aa", "\ufffd", "?")


def is_shortened(name: str) -> bool:
    return name.endswith(_ELLIPSES) or "\u2026" in name


class Workload:
    """The names of the kernels in some traces, and the capabilities of the GPUs that ran them."""

    def __init__(
        self,
        names: Iterable[str],
        archs: Iterable[int],
        files: Sequence[str],
        doubtful: Iterable[str] = (),
    ) -> None:
        """`doubtful` are the names that the end of a file may have cut."""
        self.doubtful = frozenset(doubtful)
        self.names = frozenset(names)
        self.archs = frozenset(archs)
        self.files = tuple(files)
        # In a list without parameters, a word also stands for a template's instances. Elsewhere
        # it is a kernel with C linkage, such as Triton's.
        has_signatures = any("(" in name or name.startswith("_Z") for name in self.names)
        self._has_bare_names = not self.archs and not has_signatures
        demangled = demangle_all(self.names)
        self._spellings: dict[str, Spelling] = {}
        for name in sorted(self.names):
            text = demangled.get(name, name)
            has_c_linkage = text.isidentifier() and not self._has_bare_names
            if len(text) <= limits.KERNEL_NAME and not has_c_linkage:
                self._spellings[name] = spelling(text)
        # By function name: the identifiers that a mangled name must hold to be one of ours.
        self._needles: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for spelled in self._spellings.values():
            self._needles[spelled.base].add(spelled.identifiers)

    def could_be(self, mangled: str) -> bool:
        """Whether a kernel may be one of these, by a test that is cheap enough for all kernels."""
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
        """The mangled names that fit each of its kernels best, where any does."""
        known = dict.fromkeys(candidates)
        found = {name: [name] for name in self.names if name in known}
        demangled = demangle_all(known)
        by_base: dict[str, list[str]] = defaultdict(list)
        for mangled in known:
            by_base[mangled_base(mangled)].append(mangled)

        @cache
        def spelling_of(mangled: str) -> Spelling | None:
            return spelling(demangled[mangled]) if mangled in demangled else None

        for name, wanted in self._spellings.items():
            if name in found:
                continue
            identifiers = wanted.identifiers
            by_distance: dict[tuple[int, int], list[str]] = defaultdict(list)
            for mangled in by_base[wanted.base]:
                if all(identifier in mangled for identifier in identifiers):
                    distance = self._distance(wanted, spelling_of(mangled))
                    if distance is not None:
                        by_distance[distance].append(mangled)
            if by_distance:
                found[name] = by_distance[min(by_distance)]
        return found

    def _distance(self, wanted: Spelling, offered: Spelling | None) -> tuple[int, int] | None:
        """How far a library's kernel is from a traced one. None if it is another kernel."""
        if offered is None:
            return 4, 0  # It could not be demangled, and so cannot be ruled out.
        if offered.head == wanted.head:
            return 0, int(offered.parameters != wanted.parameters)
        if self._has_bare_names and wanted.head[-1:] == (wanted.base,):
            return 1, 0
        if wanted.names_a_function:
            # Demanglers differ in how much they say of that function, and of its types.
            if _is_subsequence(wanted.head, offered.head):
                return 2, len(offered.head)
            if set(wanted.head) <= set(offered.head):
                return 3, abs(len(offered.head) - len(wanted.head))
        return None


def _is_subsequence(tokens: Iterable[str], longer: Iterable[str]) -> bool:
    """Whether the tokens appear in this order among others."""
    remaining = iter(longer)
    return all(token in remaining for token in tokens)
