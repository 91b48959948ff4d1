"""Tables of kernels as Nsight prints them and spreadsheets save them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kernelscan
from tests import builders as b
from tests.sources.traces.samples import ADD, FILES, SOLVE

NAME = "void at::add<(int)4, float>(T2 *)"
ALIGNED = """
 ** CUDA GPU Kernel Summary (cuda_gpu_kern_sum):

 Time (%)  Instances  Name
 --------  ---------  ---------------
     60.0          2  solve(float *)
     40.0          1  {}
"""


def kernels(text):
    b.write("trace", text)
    package = kernelscan.scan(b.wheel(FILES), workload="trace")
    return {name for lib in package.libraries for module in lib.used for name in module.kernels}


@pytest.mark.parametrize(
    "text",
    [
        ALIGNED.format(NAME),
        f'Time (%);Instances;Name\n60,0;2;"solve(float *)"\n40,0;1;"{NAME}"\n',
        f"Time (%)\tName\n60.0\tsolve(float *)\n40.0\t{NAME}\n",
        f'"Time (%)","Name",,\n60.0,solve(float *),,\n,,,\n40.0,"{NAME}",,\n',
        f'"solve(float *)",\n"{NAME}",\n',
    ],
    ids=["aligned", "semicolons", "tabs", "padded", "quoted list"],
)
def test_every_way_to_save_a_table_gives_the_same_kernels(text):
    assert kernels(text) == {ADD, SOLVE}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIGNED.format("void at::add<(int)4, fl…"), "line 7 is cut short"),
        (ALIGNED.format("void at::add..."), "line 7 is cut short"),
        ('Time,Name\n1,solve(float *)\n2,"void at::add<(int)4', "line 3 is cut short"),
        ("Time,Instances,Name\n1,1,solve(float *)\n2,", "line 3 is cut short"),
        (f"Time,Name\n1,solve(float *)\n2,{NAME}\n", "line 3 has more cells"),
        ("1,1,solve(float *)\n", "a table needs its header"),
    ],
)
def test_no_row_is_dropped_in_silence(text, cause):
    with pytest.raises(kernelscan.ReadError, match=cause):
        kernels(text)


def test_a_last_name_that_may_be_cut_and_matches_nothing():
    with pytest.raises(kernelscan.ReadError, match="cut"):
        kernels(f"Time,Name\n1,solve(float *)\n2,{ADD[:9]}")


def test_a_damaged_definition_in_a_database():
    with closing(sqlite3.connect("export")) as database:
        database.executescript("CREATE TABLE StringIds (id, value);")
    damaged = Path("export").read_bytes().replace(b"CREATE TABLE", b"CREATE \xff\xfeBLE")
    with pytest.raises(kernelscan.ReadError, match="damaged"):
        kernels(damaged)
