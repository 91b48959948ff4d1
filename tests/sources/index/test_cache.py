"""The cache of remote wheels' inventories."""

from pathlib import Path

from tests import builders as b
from tests.sources.index.samples import LARGE, OLD, outcomes


def test_the_cache(index, report, monkeypatch):
    index.publish("demo", "1.0", LARGE)

    def downloads(*flags):
        index.requests.clear()
        assert outcomes(report("demo", "--gpu=A100", *flags)) == {"demo 1.0": "native"}
        return bool(index.downloads)

    assert [downloads(), downloads("--gpu=5090"), downloads("--no-cache")] == [True, False, True]
    (entry,) = Path("cache").glob("*/*")
    for damaged in (b"", b"[]", entry.read_bytes().replace(b"sm_80", b"sm_90")):
        entry.write_bytes(damaged)
        assert [downloads(), downloads()] == [True, False]
    monkeypatch.setattr("kernelscan.sources.index.cache.READER_VERSION", "next")
    assert downloads()


def test_a_url_without_a_hash_is_recognised_by_its_directory(index, report):
    url = index.publish("demo", "1.0", LARGE)
    report(url, "--gpu=5090")
    index.bytes_sent = 0
    report(url, "--gpu=5090")
    assert index.bytes_sent < 300_000
    index.files["demo-1.0-py3-none-any.whl"] = b.wheel(OLD)
    report(url, "--gpu=5090", exit_code=1)
