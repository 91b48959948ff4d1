"""Ordinary inputs just work, and bad ones get exit 2 with the cause."""

import io
import os
import random
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscan
from kernelscan import limits
from tests import builders as b
from tests.systems import needs_symlinks

LIBRARY = b.library("sm_80 sm_90", "sm_80 sm_90")
FATBIN_AT = LIBRARY.index(b"\x50\xed\x55\xba")
SECOND_AT = LIBRARY.rindex(b"\x50\xed\x55\xba")
WHEEL = b.wheel({"demo/x.so": LIBRARY})
STORED = b.wheel({"demo/x.so": LIBRARY}, method=zipfile.ZIP_STORED)
DIRECTORY_AT = WHEEL.index(b"PK\x01\x02")
DLL = b.dll("sm_80")
ZSTD = b.fatbin("sm_80", packing="zstd")


def holding(member):
    return b.wheel({"demo/x.so": member})


BAD_FILES = {
    "empty": (b"", "is empty"),
    "html": (b"<!DOCTYPE html><title>404</title>", "HTML"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "half": (WHEEL[: len(WHEEL) // 2], "incomplete download"),
    "text-crc": (b.wheel({"a.py": b"good"}, method=0).replace(b"good", b"evil"), "a.py: bad CRC"),
    "directory": (b.patched(WHEEL, DIRECTORY_AT, "<I", 0), "damaged zip directory"),
}
BAD_MEMBERS = {
    "crc": (b.patched(WHEEL, DIRECTORY_AT + 16, "<I", 1), "bad CRC"),
    "crc-hides-magic": (STORED.replace(b"\x7fELF", b"\x7fELG", 1), "bad CRC"),
    "encrypted": (b.patched(WHEEL, DIRECTORY_AT + 8, "<H", 1), "encrypted"),
    "deflate": (b.patched(WHEEL, 39, "<B", 0xFF), "corrupt"),
    "offset": (b.patched(WHEEL, DIRECTORY_AT + 42, "<I", 5), "points nowhere"),
    "understated": (b.patched(WHEEL, DIRECTORY_AT + 24, "<I", 100), "past its declared"),
    "ratio": (b.patched(WHEEL, DIRECTORY_AT + 24, "<I", 4_000_000_000), "ratio above the limit"),
    "lfs": (holding(b"version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
    "cut-elf": (holding(LIBRARY[:300]), "cut short"),
    "cut-pe": (holding(DLL[:-600]), "cut short"),
    "elf-sections": (holding(b.patched(LIBRARY, 40, "<Q", 1 << 60)), "section table"),
    "elf-count": (holding(b.patched(LIBRARY, 60, "<H", 60000)), "section table"),
    "elf-segments": (holding(b.patched(LIBRARY, 32, "<Q", 1 << 40)), "program table"),
    "elf-names": (holding(b.patched(LIBRARY, 62, "<H", 99)), "section names"),
    "pe-offset": (holding(b.patched(DLL, 60, "<I", 1 << 30)), "PE header"),
    "pe-count": (holding(b.patched(DLL, 70, "<H", 60000)), "PE"),
    "fatbin-magic": (holding(b.patched(LIBRARY, FATBIN_AT, "<I", 0)), "damaged fatbin"),
    "fatbin-size": (holding(b.patched(LIBRARY, SECOND_AT + 8, "<Q", 1 << 50)), "damaged fatbin"),
    "fatbin-zero": (holding(b.patched(LIBRARY, SECOND_AT + 8, "<Q", 0)), "damaged fatbin"),
    "entry-header": (holding(b.patched(LIBRARY, FATBIN_AT + 20, "<I", 0)), "damaged fatbin"),
    "entry-size": (holding(b.patched(LIBRARY, FATBIN_AT + 24, "<Q", 1 << 33)), "damaged fatbin"),
    "wiped": (holding(b.elf({".nv_fatbin": bytes(4000)})), "damaged fatbin"),
    "payload-size": (holding(b.library(b.patched(ZSTD, 72, "<Q", 1 << 40))), "above the limit"),
    "payload": (holding(b.library(b.patched(ZSTD, 80, "<I", 0))), "zstd data is corrupt"),
    "entries": (holding(b.library("lto_80 " * 1025)), "limit of 1024 entries"),
    "cut-archive": (holding(b.static_archive(LIBRARY)[:-99]), "cut short"),
}


@pytest.mark.parametrize(
    ("data", "cause", "member"),
    [pytest.param(*case, "", id=name) for name, case in BAD_FILES.items()]
    + [pytest.param(*case, "demo/x.so: ", id=f"member-{n}") for n, case in BAD_MEMBERS.items()],
)
def test_a_bad_input_gets_one_line_and_the_rest_is_reported(cli, data, cause, member):
    Path("bad.whl").write_bytes(data)
    result = cli("bad.whl", b.sample("runs_everywhere"), "--gpu", "H100")
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert f"bad.whl: {member}" in line
    assert cause in line
    assert "runs_everywhere 1.0" in result.stdout
    assert "Passed" not in result.stdout


@pytest.mark.parametrize("name", ["x-1.0-py3-none-any.whl", "dist", "dist/*.whl", "x.whk", "x-1"])
def test_a_missing_file_is_not_looked_up(report, name):
    (error,) = report(name, exit_code=2)["errors"]
    assert error["message"] in ("no such file or folder", "no file matches this pattern")


def test_nothing_to_scan_does_not_pass(cli):
    os.mkdir("dist")
    assert [cli(*arguments, "--gpu", "T4").exit_code for arguments in (["dist"], [])] == [2, 2]


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MEMBERS", 2), ("MODULES_PER_FILE", 1), ("GROUPS_PER_FILE", 0), ("ZIP_DIRECTORY_BYTES", 99)],
)
def test_limits(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(kernelscan.ReadError, match="limit"):
        kernelscan.scan(WHEEL)


def test_nesting_is_limited():
    twice = b.zipped({"a.zip": b.zipped({"b.whl": WHEEL})})
    assert kernelscan.scan(twice).name == "demo"
    with pytest.raises(kernelscan.ReadError, match="nested"):
        kernelscan.scan(b.zipped({"c.zip": twice}))


SEEDS = [
    LIBRARY,
    DLL,
    WHEEL,
    *map(b.truth, ["cu130-sm100a.cubin", "cu135-sm90_sm100_sm103-concat.fatbin"]),
]


@given(
    st.sampled_from(SEEDS), st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=8)), max_size=4)
)
def test_damage_gives_a_result_or_our_error(seed, edits):
    data = bytearray(seed)
    for place, replacement in edits:
        offset = int(place * len(seed))
        data[offset : offset + len(replacement)] = replacement
    try:
        result = kernelscan.scan(data).check("H100")
    except kernelscan.ReadError as error:
        result = error
    assert str(result)


@pytest.mark.parametrize(
    ("name", "version", "platform"),
    [
        ("demo-1.0-py3-none-win_amd64 (1).whl", "1.0", "win_amd64"),
        ("demo-1.0%2Bcu128-py3-none-any.whl", "1.0+cu128", "any"),
        ("DEMO-1.0-PY3-NONE-ANY.WHL", "1.0", "any"),
        ("d\u00e9mo \u8f6e\u5b50 [1]", None, None),
    ],
)
def test_renamed_wheels_without_metadata(name, version, platform):
    Path(name).write_bytes(b.zipped({"demo\\lib\\x.so": LIBRARY}))
    package = kernelscan.scan(name)
    assert (package.version, package.platform) == (version, platform)
    assert package.libraries[0].path == "demo/lib/x.so"


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_artifact_zip_of_wheels(report, monkeypatch, method):
    # So that the first wheel is larger than what one pass keeps of it.
    monkeypatch.setattr(limits, "ZIP_DIRECTORY_BYTES", 100_000)
    ballast = random.Random(0).randbytes(6_000_000)
    large = b.wheel({"a.so": LIBRARY, "data": ballast, "b.so": LIBRARY}, "large")
    Path("a.zip").write_bytes(b.zipped({"dist/1.whl": large, "2.whl": b"", "3.whl": WHEEL}, method))
    document = report("a.zip", exit_code=2)
    assert [(p["name"], len(p["libraries"])) for p in document["packages"]] == [
        ("large", 2),
        ("demo", 1),
    ]
    assert document["errors"][0]["source"] == "a.zip/2.whl"


def test_zip64(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        data = b.wheel({"pad": b"x" * 99, "x.so": LIBRARY})
    assert b"PK\x06\x06" in data
    assert kernelscan.scan(data).libraries[0].modules == 2


def test_zlib_stands_in_for_isal(monkeypatch):
    expected = kernelscan.scan(WHEEL)
    monkeypatch.setattr("kernelscan.sources.files.codecs.zlib", zipfile.zlib)
    assert kernelscan.scan(WHEEL) == expected


def test_folders_globs_and_link_loops(report, make_wheel):
    os.makedirs("tree/lib")
    Path("tree/lib/libx.so.1").write_bytes(LIBRARY)
    for link, target in (
        ("lib/libx.so", "libx.so.1"),
        ("lib/up", ".."),
        ("self", "self"),
        ("gone", "?"),
    ):
        os.symlink(target, f"tree/{link}")
    make_wheel({"x.so": LIBRARY}).rename("tree/demo.whl")
    packages = report("tree")["packages"]
    assert [[lib["path"] for lib in p["libraries"]] for p in packages] == [
        ["x.so"],
        ["lib/libx.so.1"],
    ]
    assert len(report("t*/*.whl")["packages"]) == 1


def test_scan_takes_a_path_bytes_or_a_file():
    path = b.sample("windows")
    with path.open("rb") as file:
        sources = path, str(path), path.read_bytes(), file, io.BytesIO(path.read_bytes())
        assert len({kernelscan.scan(source).libraries for source in sources}) == 1
    with pytest.raises(kernelscan.UsageError, match="scan_all"):
        kernelscan.scan(path.parent)


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_large_member_is_never_held_whole(report, make_wheel, jobs):
    module = b.join_entries(b.entry("sm_90"), b.entry("sm_80", ballast=60_000_000))
    path = make_wheel({"x.so": b.library(module), "y.so": LIBRARY})
    tracemalloc.start()
    document = report(path, "--jobs", jobs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [library["modules"] for library in document["packages"][0]["libraries"]] == [1, 2]
    assert peak < 30_000_000


def test_corruption_found_on_another_thread_is_reported(cli, make_wheel):
    path = make_wheel({"x.so": b.library(b.fatbin("sm_80", ballast=40_000_000)), "y.so": LIBRARY})
    data = path.read_bytes()
    path.write_bytes(b.patched(data, data.index(b"PK\x01\x02") + 16, "<I", 1))
    result = cli(path, "--jobs", 4)
    assert (result.exit_code, "bad CRC" in result.stderr) == (2, True)


@needs_symlinks
def test_a_link_that_leaves_the_folder_is_said(report, make_wheel):
    b.write("elsewhere/lib/libx.so", LIBRARY)
    b.write("tree/opt/cuda/liby.so", LIBRARY)
    os.symlink(os.path.abspath("elsewhere/lib"), "tree/lib")
    os.symlink(make_wheel({"x.so": LIBRARY}), "tree/demo.whl")
    os.symlink(os.path.abspath("tree/opt"), "tree/inside")
    packages = report("tree", "--gpu=A100")["packages"]
    assert [[(f["rule"], f["library"]) for f in p["findings"]] for p in packages] == [
        [("outside-link", "demo.whl")],
        [("outside-link", "lib")],
    ]


@needs_symlinks
def test_an_absolute_link_in_an_unpacked_root_means_its_own_file():
    b.write("host/libx.so", b.library("sm_120"))
    b.write(f"root{os.path.abspath('host')}/libx.so", LIBRARY)
    os.symlink(os.path.abspath("host"), "root/cuda")
    assert [list(lib.targets) for lib in kernelscan.scan("root").libraries] == [["sm_80", "sm_90"]]
