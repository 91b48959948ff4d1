"""Every kind of text file gives the same report however it was saved."""

import gzip
from pathlib import Path

import pytest

from kernelscan.errors import ReadError
from kernelscan.text_files import decode, decode_stream
from tests import builders as b
from tests import released

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be"]
FILES = {
    "trace.json": "traced.whl --gpu T4 --workload trace.json",
    "kernels.txt": "traced.whl --gpu T4 --workload kernels.txt",
    "nodes.csv": "traced.whl --fleet nodes.csv --workload trace.json",
    "pyproject.toml": "traced.whl",
    "rocm.json": "amd.whl --baseline rocm.json",
    "requirements.txt": "-r requirements.txt --gpu H100",
}


def as_windows_saves(text, encoding):
    return ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)


@pytest.mark.parametrize("name", FILES)
def test_a_byte_order_mark_and_utf_16_change_nothing(report, name):
    released.lay_out("0.2.0")
    b.write("kernels.txt", "add(float*)\n")
    b.write("requirements.txt", f"{b.sample('runs_everywhere').as_uri()}\n")
    if name == "pyproject.toml":
        b.write(name, '[tool.kernelscan]\ngpu = "H100"\n')
    text = Path(name).read_text()
    clean = report(*FILES[name].split())
    for encoding in ENCODINGS:
        b.write(name, as_windows_saves(text, encoding))
        assert report(*FILES[name].split()) == clean


def test_a_compressed_trace_in_utf_16(report):
    released.lay_out("0.2.0")
    clean = report(*FILES["trace.json"].split())
    text = Path("trace.json").read_text()
    b.write("trace.json", gzip.compress(as_windows_saves(text, "utf-16-le")))
    assert report(*FILES["trace.json"].split()) == clean


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_stream_may_be_cut_inside_a_character(encoding):
    data = as_windows_saves("核 kernel", encoding)
    assert "".join(decode_stream(bytes([byte]) for byte in data)) == "核 kernel"


@pytest.mark.parametrize("data", [b"one\ncaf\xe9", b"one\nt\0w\0o\0"])
def test_what_is_not_text_names_its_line(data):
    with pytest.raises(ReadError, match="line 2"):
        decode(data)
    assert decode(data, "replace").startswith("one\n")
