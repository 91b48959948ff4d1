"""What the tables of any vendor's libraries have in common."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Callable, Sequence

from kernelscan import wording
from kernelscan.checks.kernels import variants
from kernelscan.model.inventory import Inventory, Library, ModuleGroup, targets_of
from kernelscan.model.targets import Target
from kernelscan.report.document import Cell, Detail, Table

LOCAL_MARK = "*"
_FEW_LOOSE_FILES = 8


def shown_libraries(package: Inventory, detail: Detail) -> list[Library]:
    loose = [library for library in package.libraries if library.kind == "loose"]
    if len(loose) <= _FEW_LOOSE_FILES or detail.verbose:
        return list(package.libraries)
    return [*(lib for lib in package.libraries if lib.kind != "loose"), variants.as_set(loose)]


def library_rows(
    package: Inventory, detail: Detail, describe: Callable[[Library], list[Cell]]
) -> list[list[Cell]]:
    libraries = shown_libraries(package, detail)
    names = Counter(posixpath.basename(library.path) for library in libraries)
    rows: list[list[Cell]] = []
    for library in libraries:
        name = posixpath.basename(library.path)
        unique = names[name] == 1 and name != "*"
        modules = library.modules + sum(group.count for group in library.embedded)
        rows.append([name if unique else library.path, f"{modules:,}", *describe(library)])
    return rows


def coverage(groups: Sequence[ModuleGroup], spell: Callable[[list[Target]], str]) -> list[str]:
    held = [set(group.targets) for group in groups]
    targets = targets_of(groups)
    common = [target for target in targets if all(target in each for each in held)]
    some = spell([target for target in targets if target not in common])
    lines = [spell(common), some and f"in some: {some}"]
    return [line for line in lines if line] or ["none"]


def span(names: Sequence[str]) -> str:
    """The first to the last, or the only one."""
    return "-".join(dict.fromkeys([*names[:1], *names[-1:]]))


def group_table(library: Library, is_specialised: Callable[[ModuleGroup], bool]) -> Table:
    rows = []
    for relocatable, groups in (
        (False, library.groups + library.embedded),
        (True, library.relocatable),
    ):
        for group in groups:
            remarks = {
                "relocatable": relocatable,
                "bare": group.embedded,
                "no kernels": not group.has_kernels,
                "device-linked": group.device_linked,
                "specialised": group.has_kernels and is_specialised(group),
                "loaded as data": library.kind == "binary"
                and not (group.registered or relocatable),
            }
            rows.append(
                [
                    f"{group.count:,}",
                    wording.size(sum(size.stored for size in group.sizes)),
                    " ".join(map(str, group.targets)),
                    ", ".join(remark for remark, holds in remarks.items() if holds),
                ]
            )
    return Table(["Modules", "Size", "Targets", ""], rows)
