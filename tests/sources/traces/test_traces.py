"""The formats of a trace."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscan
from kernelscan.sources.traces import chrome
from tests import builders as b
from tests.sources.traces.samples import (
    ADD,
    FILES,
    SOLVE,
    TRACED,
    chrome_trace,
)

NSIGHT = "void at::add<(int)4, float>(T2 *)"
CSV = (
    f'Processing [r.sqlite]...\r\nTime (%),Instances,Name\r\n9.5,2,"{NSIGHT}"\r\n1,1,[CUDA memset]'
)
CSV += "\r\n\r\nTime (%),Num Calls,Name\r\n100,1,cudaMalloc\r\n"
JAX = {"ph": "X", "name": TRACED[ADD], "args": {"kernel_details": "regs:16"}}


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(chrome_trace(ADD).encode()),
        chrome_trace(ADD).encode("utf-8-sig"),
        json.dumps({"traceEvents": [JAX, {"name": TRACED[SOLVE], "args": {}}, {}]}),
        f"[{json.dumps(JAX)},\n",
        CSV,
        CSV.encode("utf-16"),
        f"# kernels\n\n{ADD}\n",
        f"{TRACED[ADD]}\r\n",
        "at::add<4, float>",
    ],
    ids=["gzip", "bom", "jax", "open", "csv", "utf-16", "mangled", "demangled", "bare"],
)
def test_the_formats(data):
    b.write("recorded", data)
    package = kernelscan.scan(b.wheel(FILES), workload=Path("recorded"))
    assert [module.kernels for lib in package.libraries for module in lib.used] == [(ADD,)]
    assert package.workload.unmatched == ()


def test_nsights_database():
    with closing(sqlite3.connect("a #1.sqlite")) as database:
        database.executescript(f"""
            CREATE TABLE StringIds (id, value);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (demangledName, shortName);
            CREATE TABLE TARGET_INFO_GPU (computeMajor, computeMinor);
            INSERT INTO StringIds VALUES (1, '{NSIGHT}'), (2, 'add'), (3, 'solve(float *)');
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1, 2);
            INSERT INTO TARGET_INFO_GPU VALUES (8, 0);
        """)
    package = kernelscan.scan(b.wheel(FILES), workload="a #1.sqlite")
    assert (package.workload.archs, package.libraries[0].workload_modules) == ({80}, 1)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (chrome_trace(), "export_chrome_trace"),
        ("", "export_chrome_trace"),
        (chrome_trace("elsewhere"), "export_chrome_trace"),
        (chrome_trace("void at::add<8, float>(float*)"), "none of its"),
        (chrome_trace(ADD)[:-30], "not a whole Chrome trace"),
        (gzip.compress(chrome_trace(ADD).encode())[:-9], "cut short"),
        (b"NVIDIA Tegra Profiler Report\0\0", "SQLite or CSV"),
        (b"SQLite format 3\0" + bytes(200), "Nsight"),
    ],
    ids=range(8),
)
def test_a_trace_that_is_of_no_use(make_wheel, cli, data, said):
    b.write("t", data)
    result = cli(make_wheel(FILES), "--workload=t", "--gpu=H100")
    assert (result.exit_code, said in result.stderr) == (2, True)


@given(
    st.lists(st.tuples(st.booleans(), st.text('},{"]\\ x', max_size=9))),
    st.integers(1, 200),
    st.sampled_from([None, 1]),
)
def test_batches_give_what_the_whole_document_holds(events, size, indent):
    inner = [{"cat": "kernel", "name": "inner"}] * 2
    listed = [{"args": {"x": inner}, "name": n, "cat": "kernel" if k else "op"} for k, n in events]
    document = {"traceEvents": listed, "deviceProperties": [{"computeMajor": 9}] * 2}
    data, archs = json.dumps(document, indent=indent).encode(), set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chrome, "_BATCH", size)
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        assert set(chrome.read_chrome(chunks, archs)) == {name for k, name in events if k}
    assert archs == {90}


@pytest.mark.parametrize(
    "path", sorted(b.ROOT.glob("tests/data/corpus/workloads/*.gz")), ids=lambda path: path.name
)
@pytest.mark.parametrize(
    "change", [(b"", b""), (b'"kernel", "name"', b'"kernel","name"'), (b"void ", b"void\\u0020")]
)
def test_pytorchs_own_layout_gives_what_a_json_parser_does(path, change, monkeypatch):
    monkeypatch.setattr(chrome, "_BATCH", 3000)
    data = gzip.decompress(path.read_bytes()).replace(*change, 3)
    chunks = [data[start : start + 999] for start in range(0, len(data), 999)]
    events = json.loads(data)["traceEvents"]
    assert set(chrome.read_chrome(chunks, set())) == {
        event["name"] for event in events if event.get("cat") == "kernel"
    }
