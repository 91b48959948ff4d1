"""What a gate says of a fleet's nodes that could not be judged."""

from __future__ import annotations

from collections.abc import Iterator

from kernelscan.checks.verdict import Finding, Rule
from kernelscan.devices.fleet import Fleet


def doubtful_nodes(fleet: Fleet | None) -> Iterator[Finding]:
    for node in fleet.nodes if fleet else ():
        if node.doubt:
            yield Finding(
                rule=Rule.UNKNOWN_NODE,
                severity="warning" if node.gpu else "error",
                library=node.name,
                message=f"taken as {node.gpu}, but {node.doubt}."
                if node.gpu
                else f"this node was not judged: {node.doubt.rstrip('.')}.",
                installer_advice="" if node.gpu else "list its GPU, or ignore it with a reason.",
            )
