"""A verdict uses every kernel name of a module or none, however the module is stored and read."""

from collections import Counter
from functools import cache

import pytest

import kernelscan
from kernelscan import limits
from kernelscan.binary.cuda import cubin, kernel_names, probe
from kernelscan.model.targets import SASS
from tests import builders as b
from tests import corpus
from tests import rocm_builders as r

LARGE = 300_000
TABLE_START = b"\0.shstrtab\0.strtab\0.symtab\0"


def names(count):
    return tuple(f"kernel_{number:04}" for number in range(count))


def without_three(kernels, where):
    start = {"first": 0, "middle": len(kernels) // 2, "last": len(kernels) - 3}[where]
    return kernels[:start] + kernels[start + 3 :]


def section_names(kernels):
    """The start of a cubin as nvcc writes it: the sections' names, and then the symbols'."""
    sections = "".join(f".text.{name}\0.nv.constant0.{name}\0" for name in kernels)
    return TABLE_START + sections.encode() + b".text.device_function\0" + TABLE_START


@cache
def fatbin(arch, kernels, form):
    if form == "small":
        return b.fatbin(f"sm_{arch}", kernels=kernels)
    if form == "only symbols":
        return b.fatbin(f"sm_{arch}", kernels=kernels, ballast=LARGE, packing="zstd")
    packing = form if form in ("zstd", "lz4") else None
    leading = section_names(kernels)
    sass = b.entry(f"sm_{arch}", kernels=kernels, leading=leading, ballast=LARGE, packing=packing)
    if form == "PTX first":
        ptx = b.entry(f"compute_{arch}a", kernels=kernels, ballast=LARGE, packing="zstd")
        return b.join_entries(ptx, sass)
    return b.join_entries(sass)


def outcomes(library, gpu):
    """Those of a library as a stream and as a mapped file, with and without all names shown."""
    b.write("libk.so", library)
    sources = b.wheel({"libk.so": library}), "libk.so"
    return {
        kernelscan.scan(source, all_kernels=all_kernels).check(gpu).outcome.value
        for source in sources
        for all_kernels in (False, True)
    }


def outcomes_in_either_order(build, modules, gpu):
    return outcomes(build(*modules), gpu) | outcomes(build(*reversed(modules)), gpu)


@pytest.mark.parametrize("form", ["small", "plain", "zstd", "lz4", "PTX first", "only symbols"])
@pytest.mark.parametrize("count", [200, 2000])
def test_a_sibling_must_have_every_kernel(count, form):
    def beside(kernels):
        modules = fatbin(80, names(count), form), fatbin(90, kernels, form)
        return outcomes_in_either_order(b.library, modules, "H100")

    assert beside(names(count)[::-1]) == {"native"}
    for where in ("first", "middle", "last"):
        assert beside(without_three(names(count), where)) == {"partial"}


@pytest.mark.parametrize("pack", [bytes, r.packed])
def test_an_amd_sibling_must_have_every_kernel(pack):
    every = names(2000)
    assert len(r.code_object(kernels=every)) > 64 * limits.KIB
    old = pack(r.bundle("gfx942", kernels=every))

    def beside(kernels):
        modules = old, pack(r.bundle("gfx1100", kernels=kernels))
        return outcomes_in_either_order(r.library, modules, "gfx1100")

    assert beside(every[::-1]) == {"native"}
    for where in ("first", "middle", "last"):
        assert beside(without_three(every, where)) == {"partial"}


def test_a_note_that_is_not_read_to_its_end_gives_no_names_to_a_verdict(monkeypatch):
    monkeypatch.setattr(limits, "NOTE_BYTES", 4096)
    old = r.bundle("gfx942", kernels=names(200))
    new = r.bundle("gfx1100", kernels=without_three(names(200), "last"))
    assert outcomes_in_either_order(r.library, (old, new), "gfx1100") == {"partial"}


@pytest.mark.parametrize(("large_modules", "outcome"), [(1024, "native"), (1025, "partial")])
def test_no_name_counts_in_a_file_with_too_many_large_modules(large_modules, outcome):
    siblings = [b.fatbin(target, kernels=["gemm"]) for target in ("sm_80", "sm_90")]
    large = b.fatbin("sm_80 sm_90", ballast=probe.SMALL_IMAGE, packing="zstd")
    modules = *siblings, *[large] * large_modules
    assert outcomes_in_either_order(b.library, modules, "H100") == {outcome}


def test_a_large_cubins_kernels_are_read_from_its_section_names():
    # The symbol table disagrees, to show which of the two was read.
    data = b.cubin(90, ["symbol"], ballast=LARGE, leading=section_names(names(2000)))
    assert probe.all_kernels(probe.in_memory(data), is_ptx=False) == names(2000)


@pytest.mark.corpus
@pytest.mark.parametrize("wheel", ["torch-2.11.0", "torch-2.9.1"])
def test_the_section_names_of_real_cubins_are_the_kernels_of_their_symbol_tables(
    wheel, monkeypatch
):
    offered, compared, different = Counter(), Counter(), []

    def compare(_, payload, target, contents):
        offered[target] += 1
        if target.kind != SASS or offered[target] % 4 or payload.inflated > probe.WHOLE_IMAGE:
            return
        payload = payload.detached()
        data = payload.whole()
        expected = sorted(probe.from_whole(data, False, None).kernels)
        table = data[: data.index(b"\0.shstrtab\0", data.index(b"\0.shstrtab\0") + 1)]
        for found in (cubin.kernels_in_section_names(table), probe.all_kernels(payload, False)):
            if sorted(found) != expected:
                different.append((str(target), set(found) ^ set(expected)))
        compared[target.arch] += 1

    monkeypatch.setattr(kernel_names.ModuleSources, "offer", compare)
    kernelscan.scan(corpus.wheel(wheel))
    assert not different
    assert compared.total() > 300
    assert min(compared[arch] for arch in (80, 90, 100, 120)) > 50
