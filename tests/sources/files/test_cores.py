"""The default for --jobs, and one stream on many cores."""

import os
import random
from pathlib import Path

import pytest

from kernelscan.sources.files import cores, parallel, zip_archive
from tests import builders as b


@pytest.mark.parametrize(
    ("groups", "files", "jobs"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("2:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 1),
        ("2:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 16),
        ("nonsense", {"cpu.max": "1 0"}, 16),
    ],
)
def test_the_default_follows_the_quota(monkeypatch, groups, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(cores, "_GROUPS", Path("groups"))
    b.write("own", groups)
    for name, text in ({"cpu,cpuacct/cpu.cfs_period_us": "100000"} | files).items():
        b.write(f"groups/{name}", text)
    assert cores.default_jobs() == jobs


@pytest.fixture
def large_wheel(make_wheel, monkeypatch):
    monkeypatch.setattr(zip_archive, "_READ_AHEAD_ABOVE", 0)
    monkeypatch.setattr(parallel, "_SMALLEST_STREAM", 0)
    noise = bytes(random.Random(0).choices(range(64), k=6_000_000))
    return make_wheel({"x.so": b.elf({".text": noise, ".nv_fatbin": b.fatbin("sm_80 sm_90")})})


def test_many_cores_inflate_one_stream_to_the_same_result(large_wheel, report, monkeypatch):
    calls, inflate = [], parallel.inflate
    monkeypatch.setattr(parallel, "inflate", lambda *a: calls.append(a) or inflate(*a))
    on_two = report(large_wheel, "--jobs=2")
    assert not calls
    assert report(large_wheel, "--jobs=8") == on_two
    assert calls


@pytest.mark.parametrize(
    ("packed_mb", "inflated_mb", "threads", "pays"),
    [(670, 1020, 4, True), (670, 1020, 3, False), (320, 450, 8, False), (670, 9000, 8, False)],
)
def test_only_a_large_stream_is_inflated_in_parallel(packed_mb, inflated_mb, threads, pays):
    assert parallel.pays_for(packed_mb * 10**6, inflated_mb * 10**6, threads) == pays


@pytest.mark.parametrize("offset", [100, 3_000_000])
def test_damage_is_an_error_on_many_cores_too(large_wheel, cli, offset):
    large_wheel.write_bytes(b.patched(large_wheel.read_bytes(), offset, "<Q", 0))
    result = cli(large_wheel, "--jobs=8")
    assert (result.exit_code, "x.so" in result.stderr) == (2, True)
