"""What each target costs, against wheels that are really built without it."""

import gzip
import random
import zipfile

import pytest

import kernelscan
from tests import builders as b
from tests import rocm_builders as r
from tests.size.wheels import HOST, TARGETS, fatbins, saved, wheel


def test_the_parts_add_up_to_the_file(report):
    size = report("size", saved())["size"]
    assert [row["target"] for row in size["targets"]] == TARGETS.split()
    assert size["bytes"] == len(wheel())
    assert size["other_bytes"] == size["bytes"] - sum(row["bytes"] for row in size["targets"])
    assert size["other_bytes"] == pytest.approx(len(HOST), rel=0.05)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
@pytest.mark.parametrize("kept", ["sm_80", "sm_75 sm_90", "sm_86 compute_80"])
def test_a_plan_has_the_size_of_a_rebuild(kept, method):
    plan = kernelscan.size(wheel(method=method)).keep(kept)
    assert plan.bytes == pytest.approx(len(wheel(kept, method=method)), rel=0.01)
    assert not plan.is_estimate


def test_a_wheel_for_windows():
    def build(targets):
        return b.wheel({"k.dll": b.pe({".text": HOST, ".nv_fatb": fatbins(targets)})})

    plan = kernelscan.size(build(TARGETS)).keep("9.0")
    assert plan.bytes == pytest.approx(len(build("sm_90")), rel=0.01)


def test_a_loose_file_goes_with_its_entries_in_the_zip():
    def build(*archs):
        return b.wheel({f"k/{n}_{a}.cubin": b.cubin(a) for a in archs for n in range(20)})

    assert kernelscan.size(build(80, 90)).keep("9.0").bytes == len(build(90))


def test_code_in_a_compressed_file_costs_what_that_file_does():
    packed = gzip.compress(b.library(fatbins()))
    sizes = kernelscan.size(b.wheel({"k.so.gz": packed}))
    assert sum(row.bytes for row in sizes.targets) == pytest.approx(len(packed), rel=0.01)
    assert sizes.keep("9.0").is_estimate


@pytest.mark.parametrize(
    ("library", "kept"),
    [
        (b.library(b.truth("cu135-sm80_sm86_sm90-concat.fatbin")), "8.0"),
        (r.truth("ccob3.so"), "gfx1100"),
    ],
    ids=["concat", "compressed bundle"],
)
def test_targets_that_share_a_stream_give_an_estimate(cli, make_wheel, library, kept):
    result = cli("size", make_wheel({"k.so": library}), "--keep", kept)
    assert (result.exit_code, "an estimated" in result.stdout) == (0, True)


def test_the_images_of_a_bundle_are_found_past_its_padding():
    library = bytearray(r.truth("multi.so"))
    last = library.rindex(b"\x7fELF")
    # Noise in the last image's code must be charged to its target alone.
    before = kernelscan.size(b.wheel({"k.so": bytes(library)}, method=0)).targets
    library[last + 2304 : last + 2560] = random.Random(0).randbytes(256)
    old, new = (b.wheel({"k.so": data}) for data in (r.truth("multi.so"), bytes(library)))
    pairs = zip(kernelscan.size(old).targets, kernelscan.size(new).targets, strict=True)
    grown = [after.target for was, after in pairs if after.bytes > was.bytes + 150]
    assert len(before) > 2
    assert len(grown) == 1


def test_a_url_and_a_requirement_give_what_the_file_does(index, report):
    url = index.add("demo-1.0-py3-none-linux_x86_64.whl", wheel())
    local = report("size", saved())["size"]
    # The plain scan fills the cache with an inventory that has no sizes.
    assert report(url, "--max-size=1GB")["packages"][0]["file_bytes"] == local["bytes"]
    for each in (url, "demo==1.0", url):
        assert report("size", each, "--platform=linux_x86_64")["size"] == local
    assert kernelscan.size("demo==1.0", platform="linux_x86_64").bytes == local["bytes"]


def test_the_details_name_libraries_and_kernel_families(cli):
    text = cli("size", saved(), "-v").stdout
    assert ("k.so" in text, "at::add" in text) == (True, True)


def test_a_plain_scan_measures_nothing(report):
    assert "file_sizes" not in report(saved())["packages"][0]
