"""Matching a trace's names with mangled ones."""

import os
from types import SimpleNamespace

import pytest

from kernelscan.sources.traces import demangling
from kernelscan.sources.traces.workload import Workload
from tests import builders as b
from tests.sources.traces.samples import ADD, SOLVE, TRACED

FIRST, SECOND = (f"_Z3runILb1ELm3EZN12_GLOBAL__N_14sortEvEUlfE{n}_EvT1_" for n in ("", "0"))


@pytest.mark.parametrize(
    "spelled",
    [
        "void run<true, 3ul, (anonymous namespace)::sort()::{lambda(float)#2}>(x)",
        "void run<true, 3ul, (anonymous namespace)::sort()::'lambda0'(float)>(x)",
        "void run<(bool)1, (unsigned long)3, <unnamed>::sort()::[lambda(float) (instance 2)]>(T3)",
        SECOND.replace("12_GLOBAL__N_1", "15_GLOBAL__N__abc"),
    ],
    ids=["GNU", "LLVM", "NVIDIA", "another build"],
)
def test_whichever_demangler_spelled_it(spelled):
    workload = Workload([spelled], [], [])
    candidates = filter(workload.could_be, [FIRST, SECOND, SECOND.replace("Lb1", "Lb0")])
    assert workload.matches(candidates) == {spelled: [SECOND]}


def test_a_short_name_stands_for_instances_only_in_a_list():
    assert Workload(["add"], [], []).matches([ADD]) == {"add": [ADD]}
    assert Workload(["add"], [90], []).matches([ADD]) == {}


def test_a_hostile_name_costs_only_itself():
    steps = "".join(f"S_IS{c}_S{c}_E" for c in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    doubling, deep = f"_Z1f1aIiE{steps}", "_Z1f" + "P" * 3_000_000 + "i"
    assert demangling.demangle_all([doubling, deep, SOLVE]) == {SOLVE: TRACED[SOLVE]}


def use_slow_demangler(monkeypatch, seconds):
    """Put in a demangler that sleeps for as long as this expression of `name` says."""
    source = f"import time\ndef demangle(name): time.sleep({seconds}); return 'text'"
    b.write("pydemumble/__init__.py", source)
    spec = SimpleNamespace(origin=os.path.abspath("pydemumble/__init__.py"))
    monkeypatch.setattr(demangling, "find_spec", lambda _: spec)


def test_a_name_that_stalls_the_demangler_is_given_up_while_many_wait(monkeypatch):
    use_slow_demangler(monkeypatch, "20 * (name == '_Zslow')")
    # More than a pipe holds, so that the parent is still writing during the stall.
    others = [f"_Z{number}{'x' * 100}" for number in range(12_000)]
    assert list(demangling.demangle_all(["_Zslow", *others])) == others


def test_names_that_are_each_a_little_slow_have_a_limit_together(monkeypatch):
    use_slow_demangler(monkeypatch, "0.01")
    monkeypatch.setattr(demangling, "_SECONDS", 0.5)
    monkeypatch.setattr(demangling, "_SECONDS_PER_NAME", 0)
    found = demangling.demangle_all(f"_Z{number}" for number in range(1000))
    assert 0 < len(found) < 500
