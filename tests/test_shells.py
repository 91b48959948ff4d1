import json
import os
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from kernelscan.shells import posix_line, windows_line
from kernelscan.wording import command_line
from tests.shell import POWERSHELLS, paste, paste_into_powershell
from tests.systems import wine_lacks

REQUIREMENTS = ["torch==2.8.0+cu128", "jax[cuda12,k8s]==1", "torch>=2", "numpy!=2.1,<3", "a==1.*"]
FLAGS = ["--extra-index-url", "http://127.0.0.1:1/a%20b/", "--index-strategy=unsafe-best-match"]
FOLDERS = ["plain", "测试", "John Smith", "测试 (1)", "AI(2)", "R & D", "it's"]
ONLY_POWERSHELL = ["R&D", "a$b c", "it's ^", "“x”"]


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["pip", "install", "torch==2.8.0+cu128"], "pip install torch==2.8.0+cu128"),
        (["pip", "jax[cuda12]==1", "torch>=2"], 'pip "jax[cuda12]==1" "torch>=2"'),
        ([r"D:\测试\python.exe", "-m", "pip"], r"D:\测试\python.exe -m pip"),
        (["uv", r"C:\a b\python.exe", "C:\\a b\\"], r'uv "C:\a b\python.exe" "C:\a b\\"'),
        ([r"C:\a b\python.exe", "x==1"], r'cmd /c call "C:\a b\python.exe" x==1'),
        ([r"C:\a b\python.exe", "x>=1"], r'cmd /c call "C:\a b\python.exe" "x >=1"'),
        ([r"C:\R&D\python.exe", "x>=1"], r"& 'C:\R&D\python.exe' 'x>=1'  # in PowerShell"),
        ([r"C:\a=b\python.exe"], r"& C:\a=b\python.exe  # in PowerShell"),
        (["uv", "$(it's)"], "& uv '$(it''s)'  # in PowerShell"),
    ],
)
def test_the_line_for_windows(words, line):
    assert windows_line(words) == line


def test_the_line_for_sh():
    words = ["/a b/python", "torch==2.8.0+cu128", "x!=1", "$(x)", "a!b", "~x"]
    assert posix_line(words) == '"/a b/python" torch==2.8.0+cu128 "x!=1" \'$(x)\' \'a!b\' "~x"'


def test_a_command_has_no_credentials():
    assert command_line(["pip", "https://me:secret@host/x?token=1"]) == "pip https://host/x"


def command_in(folder):
    """The words of a command whose program is a venv's Python, and prints its arguments."""
    venv.create(folder, symlinks=os.name != "nt")
    Path("echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    python = Path(folder, "Scripts/python.exe" if os.name == "nt" else "bin/python")
    return [str(python.absolute()), "echo.py", *FLAGS, *REQUIREMENTS]


def assert_arrived(done):
    assert done.returncode == 0, done.stderr
    words = json.loads(done.stdout)
    assert words[: len(FLAGS)] == FLAGS
    assert list(map(Requirement, words[len(FLAGS) :])) == list(map(Requirement, REQUIREMENTS))


@pytest.mark.parametrize("folder", FOLDERS if os.name == "nt" else FOLDERS + ONLY_POWERSHELL)
def test_a_pasted_command_runs(folder):
    assert_arrived(paste(command_line(command_in(folder))))


@wine_lacks("PowerShell: its powershell.exe does nothing")
@pytest.mark.parametrize("powershell", POWERSHELLS)
@pytest.mark.parametrize("folder", FOLDERS + ONLY_POWERSHELL)
def test_a_command_pasted_into_powershell_runs(powershell, folder, monkeypatch):
    if sys.platform != "win32":
        # Here a stand-in does what `cmd /c call` does.
        Path("cmd").write_text('#!/bin/sh\nshift 2\nexec "$@"\n')
        Path("cmd").chmod(0o755)
        monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    assert_arrived(paste_into_powershell(powershell, windows_line(command_in(folder))))
