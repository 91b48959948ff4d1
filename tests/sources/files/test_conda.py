"""Conda packages, wherever a wheel is accepted."""

import bz2
import json

import pytest
import zstandard

import kernelscan
from tests import builders as b

LIBRARY = "targets/x86_64-linux/lib/libdemo.so.1"


def package(targets, suffix=".conda", version="1.0", folder="."):
    index = {"name": "demo", "version": version, "build": "py312_0", "subdir": "linux-64"}
    info = {"info/index.json": json.dumps(index).encode(), "info/test/old.so": b.library("sm_35")}
    files = {LIBRARY: b.library(targets)} if targets else {}
    data = bz2.compress(b.tarred(files | info))
    if suffix == ".conda":
        tars = {"pkg": b.tarred(files), "info": b.tarred(info)}
        data = b.zipped({f"{k}-demo.tar.zst": zstandard.compress(v) for k, v in tars.items()}, 0)
    b.write(path := f"{folder}/demo-{version}-py312_0{suffix}", data)
    return path


@pytest.mark.parametrize("suffix", [".conda", ".tar.bz2"])
def test_a_package_is_known_by_its_content(suffix):
    with open(package("sm_80", suffix), "rb") as file:
        found = kernelscan.scan(file.read())
    assert (found.title, found.tag) == ("demo 1.0", "cp312-cp312-linux_x86_64")
    assert [library.path for library in found.libraries] == [LIBRARY]
    assert kernelscan.scan(package("", suffix)).check("H100").outcome == "no-cuda-code"


def test_the_gate_and_a_diff_on_a_feedstocks_output(cli, report):
    old = package("sm_80 sm_120", ".tar.bz2", folder="out/linux-64")
    new = package("sm_80", version="2.0", folder="out/linux-64")
    document = report("out", "--require=12.0", exit_code=1)
    assert {p["version"]: p["passed"] for p in document["packages"]} == {"1.0": True, "2.0": False}
    assert [cli("diff", *pair).exit_code for pair in ((old, new), (new, old))] == [1, 0]


def test_a_url(index, report):
    with open(package("sm_80"), "rb") as file:
        url = index.add("demo-1.0-py312_0.conda", file.read())
    assert report(url, "--gpu=5090", exit_code=1)["packages"][0]["name"] == "demo"


@pytest.mark.parametrize(
    "parts",
    [
        {"info-a.tar.zst": zstandard.compress(b.tarred({}))},
        {"info-a.tar.zst": zstandard.compress(b.tarred({})), "pkg-a.tar.zst": b"text"},
        {f"{k}-a.tar.zst": zstandard.compress(b.tarred({"x": b"y"}))[:-5] for k in ("info", "pkg")},
    ],
)
def test_a_damaged_package_is_an_error(parts):
    with pytest.raises(kernelscan.ReadError, match=r"damaged|cut short"):
        kernelscan.scan(b.zipped(parts))
