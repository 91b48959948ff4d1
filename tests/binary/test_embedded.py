"""Code outside fatbins, and PTX whose entry header misleads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscan
from kernelscan import limits
from tests import builders as b

LARGE = b.fatbin("sm_80 sm_90 sm_120", ballast=200_000)


def holding(*pieces, fatbins=b""):
    return b.elf({".rodata": b"\0" + b"\0".join(pieces) + b"\0", ".nv_fatbin": fatbins})


def found(data):
    libraries = kernelscan.scan(data).libraries
    return libraries[0].embedded_targets if libraries else {}


def outcome(data, gpu, **options):
    return kernelscan.scan(data).check(gpu, **options).outcome


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from([75, 80, 90]), st.binary(max_size=99))),
    st.integers(0, 64),
    st.booleans(),
)
def test_every_module_is_found_once_wherever_it_lies(modules, before_a_boundary, in_a_wheel):
    pieces, expected = [bytes(limits.MIB - 400 - before_a_boundary)], {}
    for is_ptx, arch, noise in modules:
        pieces += [noise, b.ptx(arch) if is_ptx else b.cubin(arch)]
        target = f"{'compute' if is_ptx else 'sm'}_{arch}"
        expected[target] = expected.get(target, 0) + 1
    data = holding(*pieces)
    assert found(b.wheel({"x.so": data}) if in_a_wheel else data) == expected


@given(st.sampled_from([b.ptx(80), b.cubin(80)]), st.data())
def test_a_module_that_is_cut_short_is_none(module, data):
    kept = module[: data.draw(st.integers(0, len(module) - (3 if b".version" in module else 40)))]
    assert found(b.elf({".rodata": b"\0" + kept + b"\0" + b"\xff" * 999})) == {}


@pytest.mark.parametrize(
    "text",
    [
        b"A module starts like this:\n" + b.ptx(80),
        b.ptx(80, kernels=["%s"]),
        b.ptx(80, body="mov.u32 %r1, %d;"),
        b.ptx(80, body="mov.u32 %r1, ${value};"),
        b.ptx(80).replace(b"{", b"{{").replace(b"}", b"}}"),
        b.ptx(80).replace(b"sm_80", b"sm_%d"),
        b.ptx(80, kernels=[]),
        b.ptx(80) + b"and then some words about it.",
    ],
)
def test_prose_and_templates_are_no_modules(text):
    assert found(holding(text)) == {}


def test_a_windows_library_embeds_code_too():
    assert found(b.pe({".rdata": b"\0" + b.ptx(52) + b"\0"})) == {"compute_52": 1}


def test_a_fatbins_own_images_are_not_found_again():
    assert found(b.library("sm_80 compute_80")) == {}


def test_a_small_helper_counts_only_when_strict():
    for helper in (b.ptx(50), b.ptx(50, isa=(9, 9)), b.cubin(75)):
        data = holding(helper, fatbins=LARGE)
        verdict = kernelscan.scan(data).check("H100", "535")
        assert verdict.outcome == "native"
        assert [(f.severity, f.inferred) for f in verdict.findings] == [("note", True)]
        assert outcome(data, "H100", strict=True) != "native"
        assert kernelscan.Policy(require="9.0").check(kernelscan.scan(data)).passed


def test_a_library_of_helpers_does_not_stand_in_for_its_package():
    wheel = b.wheel({"probe.so": holding(b.ptx(50)), "x.so": b.library(LARGE)})
    assert [outcome(wheel, gpu) for gpu in ("H100", "T4")] == ["native", "fails"]


def test_real_embedded_code_counts():
    data = holding(b.ptx(52, isa=(8, 5), ballast=70_000), fatbins=LARGE)
    assert [outcome(data, "H100", driver=d) for d in ("550", "560")] == ["partial", "jit"]


def test_a_set_of_cubins_is_chosen_from():
    cubins = [b.cubin(arch, [f"attention_{arch}"], ballast=70_000) for arch in (75, 80)]
    assert [outcome(holding(*cubins), gpu) for gpu in ("T4", "H100")] == ["native", "fails"]
    assert outcome(holding(*cubins, fatbins=LARGE * 2), "H100") == "partial"
    assert outcome(holding(*cubins * 4, fatbins=LARGE), "H100") == "native"
    assert outcome(holding(cubins[0], fatbins=LARGE), "H100") == "partial"


def test_embedded_cubins_excuse_no_fatbin():
    forgotten = b.fatbin("sm_75 sm_80", kernels=["other"])
    data = holding(b.cubin(80), b.cubin(90), fatbins=LARGE + forgotten)
    assert outcome(data, "H100") == "partial"


def test_ptx_goes_by_its_text():
    def filed_as_90(text):
        return b.library(b.join_entries(b.entry("sm_80"), b.entry("compute_90", payload=text)))

    specific = filed_as_90(b.ptx("90a"))
    assert [outcome(specific, gpu) for gpu in ("H100", "5080")] == ["jit", "fails"]
    assert "written for compute_90a" in str(kernelscan.scan(specific).check("5080"))
    assert outcome(filed_as_90(b.ptx(90, isa=(8, 8))), "H100", driver="550") == "fails"
    assert not kernelscan.Policy(require="90-virtual").check(kernelscan.scan(specific)).passed


def test_misfiled_ptx_is_listed_as_filed_and_is_no_regression_from_an_older_report(report):
    b.write("x.so", b.library(b.join_entries(b.entry("compute_90", payload=b.ptx("90a")))))
    document = report("x.so")
    (package,) = document["packages"]
    (library,) = package["libraries"]
    assert list(library["targets"]) == list(library["target_bytes"]) == ["compute_90"]
    (image,) = library["groups"][0]["images"]
    image["target"] = image.pop("filed_as")
    del package["reader_version"]
    b.write("old.json", json.dumps(document))
    report("x.so", "--baseline=old.json")
