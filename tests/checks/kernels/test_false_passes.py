"""Builds that a gate must stop, and the ways in which a run must end."""

import gzip
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import kernelscan
from tests import builders as b
from tests.systems import needs_linux

ALL = "sm_75 sm_90 sm_120"


def unit(name, targets):
    return b.fatbin(targets, kernels=[f"{name}_kernel"])


def linked(name):
    return (b.ROOT / "tests/data/linking" / f"{name}.so").read_bytes()


A = unit("a", ALL)
NEW, OLD, CUBIN = b.library(A), b.library(unit("b", "sm_75 sm_90")), b.cubin(75, ["b_kernel"])
WHEELS = {
    "good": {"_C.so": b.library(A, unit("b", ALL))},
    "bad": {"_C.so": OLD},
    "rdc": {"_C.so": linked("whole")},
    "rdc_gap": {"_C.so": linked("gap")},
    "rdc_unlinked": {"_C.so": NEW, "_ops.so": linked("unlinked")},
    "unit_gap_90a": {"_C.so": b.library(A, unit("b", "sm_75 sm_90"), unit("c", "sm_90a"))},
    "unit_86": {"_C.so": b.library(A, unit("b", "sm_86"))},
    "moved": {"_C.so": NEW, "_ops.so": b.library(unit("b", ALL))},
    "stray_ptx": {"_C.so": b.library("sm_86"), "data/probe.ptx": b.ptx(75)},
    "stray_compiler": {"_C.so": b.library("sm_86"), "bin/ptxas": b.ptxas("12.8")},
    "loose_gap": {
        "a75.cubin": b.cubin(75, ["a_kernel"]),
        "a120.cubin": b.cubin(120, ["a_kernel"]),
        "b75.cubin": CUBIN,
    },
    "stale_extension": {
        "_C.cpython-312-x86_64-linux-gnu.so": OLD,
        "_C.cpython-311-x86_64-linux-gnu.so": NEW,
    },
    "unused_extension": {
        "_C.cpython-312-x86_64-linux-gnu.so": NEW,
        "_C.cpython-311-x86_64-linux-gnu.so": OLD,
    },
    "cubin_100f": {"c.cubin": b.cubin(100)},
    "in_array": {"_C.so": b.elf({".nv_fatbin": A, ".rodata": CUBIN})},
    "in_gzip": {"_C.so": NEW, "k.cubin.gz": gzip.compress(CUBIN)},
    "in_zip": {"_C.so": NEW, "kernels.zip": b.zipped({"libops.so": OLD})},
}


@pytest.fixture
def run(make_wheel, cli):
    def path(word):
        is_wheel = word in WHEELS
        return make_wheel(WHEELS[word], word, tag="cp312-cp312-linux_x86_64") if is_wheel else word

    return lambda line: cli(*map(path, shlex.split(line)))


@pytest.mark.parametrize(
    ("line", "exit_code", "said"),
    [
        ("good --require 12.0 --gpu 5090 --strict --baseline good", 0, "Passed"),
        ("rdc --require 12.0 --gpu 5090 --strict", 0, "Passed"),
        ("rdc_gap --require 7.5 --gpu T4 --strict", 0, "Passed"),
        ("rdc_gap --require 12.0", 1, "missing-target"),
        ("rdc_gap --gpu 5090", 1, "named symbol not found"),
        ("rdc_gap --baseline rdc", 1, "regression"),
        ("rdc_unlinked --gpu 5090", 1, "not-device-linked"),
        ("rdc_unlinked --require 12.0", 1, "_ops.so"),
        ("unit_gap_90a --baseline good", 1, "RTX 5090 (12.0), GB10 (12.1): native in"),
        ("unit_86 --baseline good", 1, "b_kernel"),
        ("moved --baseline good", 0, "Passed"),
        ("stray_ptx --gpu T4", 1, "no-kernel-image"),
        ("stray_compiler --gpu T4", 1, "no-kernel-image"),
        ("loose_gap --require '7.5;12.0' --strict", 1, "missing-target"),
        ("loose_gap --require 7.5 --strict", 0, "Passed"),
        ("stale_extension --gpu 5090", 1, "cpython-312"),
        ("unused_extension --gpu 5090", 0, "Passed"),
        ("cubin_100f --require 10.0f", 0, "Passed"),
        ("in_array --gpu 5090 --strict", 1, "no-kernel-image"),
        ("in_gzip --gpu 5090 --strict", 1, "k.cubin.gz"),
        ("in_zip --gpu 5090", 1, "kernels.zip/libops.so"),
        ("good --gpu T4 --driver 535 --gpu H100 --driver 580", 2, "GPU@DRIVER"),
        ("good --gpu T4@535 --gpu 5090 --driver 580+", 0, "Passed"),
        ("good --gpu 5090@535 --driver 580", 1, "driver-too-old"),
    ],
)
def test_the_gate(run, line, exit_code, said):
    result = run(line)
    assert (result.exit_code, said in " ".join(result.output.split())) == (exit_code, True)


def test_a_stored_report_is_a_baseline_for_kernels_too(run):
    run("good --format json -o last.json")
    assert [run(f"{new} --baseline last.json").exit_code for new in ("good", "unit_86")] == [0, 1]


def test_a_kernel_beyond_the_sample_of_names_is_compared():
    def package(last_targets):
        many = [unit(f"k{number}", ALL) for number in range(600)]
        return b.wheel({"_C.so": b.library(*many, unit("z", last_targets), unit("c", "sm_90a"))})

    b.write("old.whl", package(ALL))
    b.write("new.whl", package("sm_86"))
    assert not kernelscan.Policy(baseline="old.whl").check("new.whl").passed


@pytest.mark.parametrize(
    "table",
    ["tool.kernel-scan", "tool.KernelScan", "tools.kernelscan", "kernelscan", "tool.kernscan"],
)
def test_a_near_miss_of_the_table_does_not_switch_the_gate_off(run, table):
    Path("pyproject.toml").write_text(f'[{table}]\nrequire = "12.0"\n')
    result = run("bad")
    assert (result.exit_code, "[tool.kernelscan]" in result.stderr) == (2, True)


def test_settings_are_read_as_people_write_them(cli):
    Path("pyproject.toml").write_text('[tool.kernels]\n[tool.kernelscan]\nfail-on = "JIT"\n')
    assert cli(b.sample("ptx_jit"), "--gpu=5090").exit_code == 1


@pytest.mark.parametrize(
    "line",
    [
        "good -o other.whl",
        "good -o library",
        "good --baseline last.json --also json=last.json",
        "good --baseline last.json -o link",
        "-r wanted.txt -o wanted.txt",
        "-r wanted.txt -o included.txt",
        "good -o pyproject.toml",
    ],
)
def test_a_report_overwrites_no_input(run, line):
    run("good --format json -o last.json")
    os.link("last.json", "link")
    b.write("other.whl", b.wheel({}))
    b.write("library", NEW)
    b.write("wanted.txt", "-r included.txt")
    b.write("demo-1.0-py3-none-any.whl", b.wheel({"x.so": NEW}))
    b.write("included.txt", "./demo-1.0-py3-none-any.whl")
    b.write("pyproject.toml", "[tool.kernelscan]")
    target = Path(line.replace("=", " ").split()[-1])
    before = target.read_bytes()
    result = run(line)
    assert (result.exit_code, "never written over" in result.stderr) == (2, True)
    assert target.read_bytes() == before


@needs_linux("signals")
def test_ctrl_c_while_the_program_is_still_loading():
    b.write("slow/click.py", f"import os\nos.kill(os.getpid(), {int(signal.SIGINT)})\ninput()")
    start = "import signal as s, runpy; s.signal(s.SIGINT, s.default_int_handler); "
    done = subprocess.run(
        [sys.executable, "-c", start + "runpy.run_module('kernelscan', run_name='__main__')"],
        env=os.environ | {"PYTHONPATH": "slow"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (130, b"")
