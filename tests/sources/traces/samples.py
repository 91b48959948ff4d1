"""A small package, and traces of its kernels."""

import json

from tests import builders as b

ALL = "sm_75 sm_80 sm_90 sm_100"
MB = 1_000_000
ADD, SHARED, SOLVE = "_ZN2at3addILi4EfEEvPT0_", "_ZN3cub4scanIiEEvv", "_Z5solvePf"
TRACED = {
    ADD: "void at::add<4, float>(float*)",
    SHARED: "void cub::scan<int>()",
    SOLVE: "solve(float*)",
}
CORE = b.library(
    b.fatbin(ALL, kernels=[SHARED, "_Z6unusedv"], ballast=2 * MB),
    b.fatbin(ALL, kernels=[ADD, SHARED], ballast=MB),
    b.fatbin(ALL, kernels=["_ZN2at3addILi2EfEEvPT0_"], ballast=2 * MB),
)
FILES = {"core.so": CORE, "linalg.so": b.library(b.fatbin("sm_80 sm_90", kernels=[SOLVE]))}


def chrome_trace(*names, gpu=(9, 0)):
    events = [{"cat": "cpu_op", "name": TRACED[SOLVE]}]
    events += [{"ph": "X", "cat": "kernel", "name": TRACED.get(name, name)} for name in names]
    device = {"computeMajor": gpu[0], "computeMinor": gpu[1]}
    return json.dumps({"deviceProperties": [device], "traceEvents": events, "traceName": "x"})
