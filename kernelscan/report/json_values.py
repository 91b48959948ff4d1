"""A GPU and its nodes, as every part of the JSON report gives them."""

from __future__ import annotations

from kernelscan.checks.verdict import Verdict
from kernelscan.devices.amd.gpus import AmdGpu
from kernelscan.devices.host_lists import machines
from kernelscan.devices.naming import AnyGpu
from kernelscan.model.stored import Json


def gpu_entry(gpu: AnyGpu) -> Json:
    entry = {"name": gpu.name, "compute_capability": gpu.compute_capability}
    if isinstance(gpu, AmdGpu):
        entry |= {"vendor": "amd", "target": gpu.isa}
    return entry


def node_fields(verdict: Verdict) -> Json:
    if not verdict.nodes:
        return {}
    return {"nodes": verdict.nodes, "node_count": len(machines(verdict.nodes))}
