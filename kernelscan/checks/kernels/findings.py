"""Findings, and parts of them, that hold whoever made the GPU."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from kernelscan import wording
from kernelscan.checks.kernels import kernel_names
from kernelscan.checks.kernels.decisions import Excuse, Judged, LibraryResult, count
from kernelscan.checks.kernels.on_demand import Feature
from kernelscan.checks.verdict import Finding, Outcome, Rule
from kernelscan.devices.naming import AnyGpu
from kernelscan.model.inventory import SAMPLED_NAMES, Inventory, Library

TRY_FIND = " 'kernelscan find' looks for a release that works."


def file_name(library: Library) -> str:
    return library.path if library.path.endswith("*") else posixpath.basename(library.path)


def share_of(items: Sequence[Judged], result: LibraryResult) -> str:
    share = wording.share(count(items), result.modules)
    return f"{share} that the workload loads" if result.is_traced else share


def sample_kernels(items: Sequence[Judged], most: int | None) -> tuple[str, ...]:
    in_turn = chain.from_iterable(zip_longest(*(item.group.kernels for item in items)))
    # A longer list of one module's kernels says nothing more.
    most = most and min(most, SAMPLED_NAMES * count(items))
    return tuple(dict.fromkeys(map(kernel_names.readable, islice(filter(None, in_turn), most))))


def not_judged_note(paths: Sequence[str], message: str) -> Iterator[Finding]:
    if paths:
        more = f" The same goes for {len(paths) - 1} more." if paths[1:] else ""
        yield Finding(Rule.NOT_JUDGED, "note", paths[0], message + more)


def link_inputs(inventory: Inventory) -> Iterator[Finding]:
    paths = [library.path for library in inventory.libraries if library.kind == "link-input"]
    return not_judged_note(paths, "input for a later link; listed and not judged.")


def outside_links(inventory: Inventory) -> Iterator[Finding]:
    for link in inventory.outside_links:
        yield Finding(
            rule=Rule.OUTSIDE_LINK,
            severity="warning",
            library=link.path,
            message=f"is a link that leaves the folder; {link.target} was judged in its place.",
            installer_advice="check that this is what the link leads to where the code runs.",
        )


def unread_files(inventory: Inventory, strict: bool) -> Iterator[Finding]:
    for file in inventory.unread:
        if file.is_known:
            message = f"{file.reason}; listed and not judged."
            yield Finding(rule=Rule.NOT_JUDGED, severity="note", library=file.path, message=message)
        else:
            yield Finding(
                rule=Rule.UNREAD_FILE,
                severity="error" if strict else "warning",
                library=file.path,
                message=f"may hold GPU code, and was not read: {file.reason}.",
                installer_advice="check this file separately; no verdict covers it.",
                maintainer_advice="ship it in a format that can be checked, or ignore this rule "
                "with a reason.",
            )


def on_demand_library(
    feature: Feature, library: str | None, outcome: Outcome, gpu: AnyGpu, error: str
) -> Finding:
    state = "stalls at its first use" if outcome.runs else "is not available"
    return Finding(
        rule=Rule.ON_DEMAND_LIBRARY,
        severity="note",
        library=library,
        message=f"{feature} {state} on {gpu}. {Excuse.ON_DEMAND.value}",
        inferred=True,
        error=None if outcome.runs else error,
        brief=str(feature),
    )
