import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kernelscan.report import FORMATS
from tests import builders as b
from tests.systems import needs_linux

COMMAND = [sys.executable, "-m", "kernelscan"]
FAILING = [b.sample("no_kernel_image"), "--gpu=5090"]


def redirected(*arguments, encoding=""):
    environment = os.environ | {"PYTHONIOENCODING": encoding, "PYTHONUTF8": "0"}
    return subprocess.run([*COMMAND, *arguments], capture_output=True, env=environment)


@pytest.fixture
def failing(make_wheel):
    return make_wheel({"测试/é.so": b.library("sm_80")}), "--gpu=5090"


def test_redirected_documents_are_what_a_file_gets_whatever_the_encoding(failing):
    formats = [name for name in FORMATS if name != "text"]
    flags = [f"--also={name}={place}" for name in formats for place in (name, "-")]
    printed = redirected(*failing, "-o", "text", *flags, encoding="cp1252").stdout
    assert printed == b"".join(Path(name).read_bytes() for name in formats)
    assert "测试/é.so" in Path("html").read_text("utf-8")


def test_redirected_text_and_errors_keep_their_names(failing):
    done = redirected(*failing, "./没有.whl")
    assert "é.so" in done.stdout.decode()
    assert "没有.whl" in done.stderr.decode()


def test_text_in_an_encoding_that_was_asked_for(make_wheel):
    done = redirected(make_wheel({"核é.so": b.library("sm_80")}), "--gpu=A100", encoding="cp1252")
    assert (done.returncode, b"\\u6838\xe9.so" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    "arguments", [FAILING, [*FAILING, "--format=html"], ["gpus"], ["--help"], ["env", "--help"]]
)
def test_a_closed_pipe_ends_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@needs_linux("/dev/full")
@pytest.mark.parametrize("flags", [[], ["--format=json"], ["--help"], ["-o", "/dev/full"]])
def test_a_full_disk(flags):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *FAILING, *flags], stdout=full, stderr=subprocess.PIPE)
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, "cannot write" in line) == (2, True)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.EACCES, "Permission denied", "ca.pem"), "ca.pem: Permission denied"),
        (OSError(errno.EPIPE, "Broken pipe"), "Broken pipe"),
        (OSError("no CA bundle"), "no CA bundle"),
    ],
)
def test_an_os_error_from_elsewhere_is_not_blamed_on_the_output(cli, monkeypatch, error, cause):
    def fail(*_):
        raise error

    monkeypatch.setattr("kernelscan.api.jobs.check_wheels", fail)
    result = cli(*FAILING)
    assert (result.exit_code, result.stderr) == (2, f"kernelscan: error: {cause}\n")


def in_a_shell(prefix, *arguments, suffix=""):
    script = f'{prefix} "$@" {suffix}'
    command = ["bash", "-c", script, "bash", *COMMAND, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@needs_linux("ulimit")
def test_a_report_that_cannot_be_written_leaves_the_earlier_one():
    b.write("kept.json", "the baseline")
    done = in_a_shell("ulimit -f 1;", *FAILING, "--format=json", "-o", "kept.json")
    assert (done.returncode, "cannot write kept.json" in done.stderr) == (2, True)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "kept.json": "the baseline"
    }


@needs_linux("closing a stream")
@pytest.mark.parametrize(
    ("flags", "closed", "exit_code", "said"),
    [
        (["--fleet=-"], "<&-", 2, "the standard input: it is closed"),
        ([], ">&-", 2, "the standard output is closed"),
        (["-o", "report"], "2>&-", 1, ""),
    ],
)
def test_a_closed_stream(flags, closed, exit_code, said):
    done = in_a_shell("", *FAILING, *flags, suffix=closed)
    assert (done.returncode, said in done.stderr) == (exit_code, True)
    assert "Traceback" not in done.stderr
