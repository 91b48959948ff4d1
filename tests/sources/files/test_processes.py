import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from kernelscan.errors import ReadError
from kernelscan.sources.files import processes
from kernelscan.sources.files.folder import DiskFile
from kernelscan.sources.files.work import Progress, ScanOptions
from tests import builders as b

SITE = "venv/lib/python3.12/site-packages"
FILES = [DiskFile(f"f{number}", f"f{number}", number + 1) for number in range(6)]

# It has no guard, and leaves a line each time it is run.
APPLICATION = """
print("run", file=open("runs", "a"), flush=True)
import os, kernelscan
from tests.sources.files.test_processes import read_by_whom, processes
processes._PROCESSES_PAY_ABOVE, processes._BATCH_FILES = 0, 1
os.chdir("input")
print(len(set(read_by_whom().values())))
"""


class Counting(Progress):
    done = 0

    def advance(self, done):
        self.done += done


def work(parent, in_worker, file):
    """Give the file's name and the reader's id. The parent waits until a worker has had a file."""
    if os.getpid() != parent:
        Path("a-worker-ran").touch()
        in_worker()
    deadline = time.monotonic() + 60
    while not os.path.exists("a-worker-ran"):
        assert time.monotonic() < deadline, "no worker started"
        time.sleep(0.01)
    return file.name, os.getpid()


def read_by_whom(in_worker=int, progress=None):
    options = ScanOptions(2, progress or Progress())
    return dict(processes.in_processes(FILES, partial(work, os.getpid(), in_worker), options))


def refuse(*_):
    raise ReadError("refused")


@pytest.fixture(autouse=True)
def small_files_count(monkeypatch):
    monkeypatch.setattr(processes, "_PROCESSES_PAY_ABOVE", 0)
    monkeypatch.setattr(processes, "_BATCH_FILES", 1)


def test_the_work_is_shared_and_keeps_its_order():
    progress = Counting()
    readers = read_by_whom(progress=progress)
    assert list(readers) == [file.name for file in FILES]
    assert len(set(readers.values())) == 2
    assert progress.done == sum(file.size for file in FILES if readers[file.name] != os.getpid())


@pytest.mark.parametrize("failure", [partial(os._exit, 1), refuse])
def test_the_files_of_a_worker_that_fails_are_still_read(failure):
    assert read_by_whom(failure) == {file.name: os.getpid() for file in FILES}


def test_an_error_reaches_the_caller():
    with pytest.raises(ReadError, match="refused"):
        processes.in_processes(FILES, refuse, ScanOptions(2))


def test_a_worker_runs_neither_the_application_nor_the_working_folder():
    b.write("application.py", APPLICATION)
    for module in ("pickle", "linecache", "sitecustomize"):
        b.write(f"input/{module}.py", "open('was-run', 'w')")
    environment = os.environ | {"PYTHONPATH": str(Path(b.__file__).parents[1])}
    done = subprocess.run([sys.executable, "application.py"], capture_output=True, env=environment)
    assert (done.stdout.strip(), done.stderr) == (b"2", b"")
    assert Path("runs").read_text() == "run\n"
    assert not Path("input/was-run").exists()


@pytest.mark.parametrize(
    ("name", "value"), [("executable", "uwsgi"), ("executable", None), ("frozen", True)]
)
def test_an_application_with_python_built_in_is_never_started(monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.setattr(subprocess, "Popen", refuse)
    assert processes.in_processes(FILES, str, ScanOptions(2)) == list(map(str, FILES))


@pytest.mark.parametrize(
    "arguments",
    [["env", "venv"], ["env", "venv", "--kernels", "--workload=kernels.txt"], ["venv"]],
)
def test_a_worker_gives_the_same_report(cli, monkeypatch, arguments):
    for number in range(9):
        library = b.library(b.fatbin("sm_80", kernels=[f"kernel_{number}"]))
        is_cut = number == 4 and arguments[0] == "env"
        b.install(SITE, f"p{number}", {f"p{number}/x.so": library[:500] if is_cut else library})
    b.write("kernels.txt", "kernel_1\nkernel_2\n")
    alone = cli(*arguments, "--gpu=5090", "--format=json", "--jobs=1").stdout
    assert "kernel_1" in alone

    def only_in_a_worker(pool, _):
        with processes._start_worker() as worker:
            pool._feed(worker)
        assert len(pool._results) == len(pool._files)
        return pool._results

    monkeypatch.setattr(processes._Pool, "run", only_in_a_worker)
    assert cli(*arguments, "--gpu=5090", "--format=json", "--jobs=2").stdout == alone
