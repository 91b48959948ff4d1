"""Wheels whose targets have known costs, each built again for any set of targets."""

import random

from tests import builders as b

TARGETS = "sm_75 sm_80 sm_86 sm_90 compute_80"
# The bytes of noise in each image. Zeros come on top, and cost next to nothing.
NOISE = {"sm_75": 30_000, "sm_80": 20_000, "sm_86": 25_000, "sm_90": 40_000, "compute_80": 10_000}
MODULES = 3
HOST = random.Random(0).randbytes(50_000)


def entry(target, number):
    noise = random.Random(f"{target} {number}").randbytes(NOISE[target])
    kind, _, arch = target.partition("_")
    kernels = [f"_ZN2at3addILi{number}EEEvv"]
    if kind == "compute":
        return b.entry(target, payload=b.ptx(arch, kernels) + b"//" + noise)
    zeros = 400_000 if target == "sm_80" else 0
    return b.entry(target, payload=b.cubin(int(arch), kernels, ballast=zeros) + noise)


def fatbins(targets=TARGETS):
    modules = ([entry(target, number) for target in targets.split()] for number in range(MODULES))
    return b"".join(b.join_entries(*entries) for entries in modules)


def wheel(targets=TARGETS, **options):
    return b.wheel({"k.so": b.elf({".text": HOST, ".nv_fatbin": fatbins(targets)})}, **options)


def saved(targets=TARGETS, name="demo-1.0-py3-none-linux_x86_64.whl"):
    b.write(name, wheel(targets))
    return name
