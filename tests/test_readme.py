"""The README's commands that need no network, pasted into this system's shell."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import pytest

from tests import builders as b
from tests.shell import paste
from tests.stacks import Stack

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")
IN_THE_TABLE = re.findall(r"^\|.*\| `(kernelscan .*)` \|$", README, re.MULTILINE)
NEEDS_MORE = re.compile(r"==|<=|--workload")


@pytest.fixture(autouse=True)
def clone():
    shutil.copytree(ROOT / "sample_wheels", "sample_wheels")


def run(line):
    variables = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    variables["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return paste(line, env=variables | {"CUDA_VISIBLE_DEVICES": ""}, text=True)


def test_the_first_command_prints_the_table_that_is_shown():
    command, table = re.search(r"&& (kernelscan .*?)\n.*?```\n(  GPU.*?)```", README, re.S).groups()
    result = run(command)
    assert (result.returncode, table in result.stdout) == (0, True)


@pytest.mark.parametrize("line", [line for line in IN_THE_TABLE if not NEEDS_MORE.search(line)])
def test_a_command_of_the_table(line):
    wheel = next(Path("sample_wheels").glob("runs_everywhere-*.whl"))
    for path in ("old.whl", "new.whl", f"dist/{wheel.name}"):
        b.write(path, wheel.read_bytes())
    b.write(".venv/pyvenv.cfg", "")
    Stack().install(".venv/lib/python3.12/site-packages")
    result = run(line)
    assert (result.returncode, result.stderr) == (0, "")
    assert "native" in result.stdout or "Passed" in result.stdout


def test_the_python_example():
    names = {}
    exec(re.search(r"```python\n(.*?)```", README, re.S)[1], names)
    assert names["verdict"].outcome == "native"
