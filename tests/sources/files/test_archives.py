"""Archives and compressed files inside a wheel, and files that cannot be read."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from unittest import mock

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import kernelscan
from kernelscan import limits
from kernelscan.sources.files import codecs
from tests import builders as b

NEW, OLD = b.library("sm_80 sm_120"), b.library("sm_70 sm_80")
COMPRESSIONS = gzip.compress, lzma.compress, bz2.compress, zstandard.compress
WRAPPERS = [
    *COMPRESSIONS,
    lambda data: b.tarred({"readme": b"text", "inner": data}),
    *(
        lambda data, method=method: b.zipped({"inner": data}, method)
        for method in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
            zipfile.ZIP_BZIP2,
            zipfile.ZIP_LZMA,
        )
    ),
]


def wrapped(data, wrappers):
    for wrap in wrappers:
        data = wrap(data)
    return data


@given(
    st.lists(st.sampled_from(WRAPPERS), max_size=limits.NESTING),
    st.sampled_from([OLD, b.fatbin("sm_70 sm_80"), b.cubin(80)]),
)
def test_code_is_found_by_content_in_any_nesting(wrappers, code):
    (library,) = kernelscan.scan(b.wheel({"data.bin": wrapped(code, wrappers)})).libraries
    assert library.path.startswith("data.bin")
    assert library.groups == kernelscan.scan(code).libraries[0].groups


@given(st.sampled_from(WRAPPERS), st.data())
def test_a_cut_archive_is_never_a_silent_pass(wrap, data):
    whole = wrap(OLD)
    cut = whole[: data.draw(st.integers(600 if len(whole) > 4000 else 12, len(whole) - 1))]
    try:
        package = kernelscan.scan(b.wheel({"kernels.bin": cut}))
    except kernelscan.ReadError:
        return
    assert package.libraries or package.unread


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_streams_that_follow_each_other_are_one_file(compress):
    package = kernelscan.scan(b.wheel({"x": compress(OLD[:300]) + compress(OLD[300:])}))
    assert package.libraries[0].targets == {"sm_70": 1, "sm_80": 1}


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_wheel_with_another_compression(method):
    assert kernelscan.scan(b.wheel({"x.so": OLD}, method=method)).check("5090").outcome == "fails"


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(kernelscan.ReadError, match="nested deeper"):
        kernelscan.scan(b.wheel({"x": wrapped(OLD, [gzip.compress] * (limits.NESTING + 1))}))


@pytest.mark.parametrize("wrap", [*COMPRESSIONS, WRAPPERS[-3]])
def test_inflating_past_the_limit_is_refused(wrap, monkeypatch):
    monkeypatch.setattr(limits, "NESTED_BYTES_ALWAYS_ALLOWED", limits.MIB)
    with pytest.raises(kernelscan.ReadError, match="limit"):
        kernelscan.scan(b.wheel({"x": wrap(OLD + bytes(9 * limits.MIB))}))


def test_what_is_not_read_is_said_and_fails_a_strict_gate(make_wheel, cli):
    wheel = make_wheel({"x.so": NEW, "kernels.fatbin": bytes(range(1, 200))})
    result = cli(wheel, "--gpu=5090")
    assert (result.exit_code, "unread-file" in result.stdout) == (0, True)
    assert "1 file not read" in result.stdout.splitlines()[-1]
    assert cli(wheel, "--gpu=5090", "--strict").exit_code == 1
    assert "kernels.fatbin" in cli(make_wheel({"kernels.fatbin": bytes(range(1, 200))})).stdout


def test_bare_lto_ir_is_listed_whatever_its_suffix(make_wheel, report):
    wheel = make_wheel({"x.so": NEW, "device.ltoir.fatbin": b"\xedCN\x7f" + bytes(range(200))})
    (package,) = report(wheel, "--gpu=5090", "--strict")["packages"]
    assert [(f["rule"], f["severity"]) for f in package["findings"]] == [("not-judged", "note")]


def test_a_packed_section_is_called_packed():
    data = b.pe({".nv_fatb": b"", "packed": bytes(range(256)) * 9})
    virtual_size = data.index(b".nv_fatb") + 8
    with pytest.raises(kernelscan.ReadError, match="packed"):
        kernelscan.scan(b.patched(data, virtual_size, "<I", 0x800))


def test_a_directory_that_lists_fewer_members_than_it_declares():
    data = b.wheel({"a.so": NEW, "b.so": OLD})
    comment_length = data.index(b"PK\1\2") + 32
    with pytest.raises(kernelscan.ReadError, match="declares 5 members"):
        kernelscan.scan(b.patched(data, comment_length, "<H", 0x8000))


@pytest.mark.parametrize("has_isal", [True, False])
@given(
    zeros=st.integers(0, 300_000),
    noise=st.binary(max_size=2000),
    piece=st.sampled_from([1, 7, 4096, 1 << 20]),
    most=st.sampled_from([100, 4097, 1 << 16]),
)
def test_deflate_gives_every_byte_in_bounded_chunks(has_isal, zeros, noise, piece, most):
    data = noise + bytes(zeros)
    packed = zlib.compress(data)[2:-4]
    pieces = (packed[start : start + piece] for start in range(0, len(packed), piece))
    with mock.patch.object(codecs, "zlib", codecs.zlib if has_isal else zlib):
        chunks = list(codecs.deflate(pieces, most))
    assert b"".join(chunks) == data
    assert all(len(chunk) <= most for chunk in chunks)
