"""What scripts/fuzz.py runs, replayed on its seeds and on anything that it has found."""

import bz2
import gzip
import lzma
import zipfile

import zstandard

import kernelscan
from kernelscan.model import stored
from kernelscan.sources.traces.chrome import read_chrome
from kernelscan.sources.traces.listings import read_listing
from kernelscan.sources.traces.spelling import mangled_base, spelling
from tests import builders, link_builders
from tests import rocm_builders as rocm

TRACE = b"trace:"


def exercise_trace(data):
    try:
        names = list(
            read_chrome([data], set())
            if data[:1] in b"[{"
            else read_listing(data.decode("latin-1").splitlines())
        )
    except kernelscan.ReadError as error:
        return str(error)
    return [names, [(spelling(name).identifiers, mangled_base(name)) for name in names]]


def exercise(data):
    """Whatever the bytes, there is a verdict that survives storage, or a ReadError."""
    if data.startswith(TRACE):
        return exercise_trace(data.removeprefix(TRACE))
    try:
        package = kernelscan.scan(data, all_kernels=len(data) % 2 == 0)
    except (kernelscan.ReadError, kernelscan.UsageError) as error:
        return str(error)
    for binary in package.binaries:
        link_builders.use_tables(binary)
    loaded = stored.load(stored.dump(package))
    assert (loaded.libraries, loaded.rocm_libraries) == (package.libraries, package.rocm_libraries)
    policy = kernelscan.Policy(gpus=["B300", "MI210@6.4"], require="9.0 gfx1100", exact=True)
    return str(policy.check(package))


def rocm_seeds():
    plain = rocm.bundle("gfx90a:xnack- gfx11-generic amdgcnspirv")
    packed = [rocm.packed(plain, v, method) for v in (1, 2, 3) for method in ("zlib", "zstd")]
    return [
        plain,
        *packed,
        *map(rocm.truth, ("ccob1.co", "ccob3.so", "bare_gfx1100.hsaco")),
        rocm.code_object(0xE3F),
        rocm.library(plain, packed[3], needed=["libamdhip64.so.6"]),
        builders.elf(
            {".rodata": plain + packed[0] + rocm.code_object() + builders.fatbin("sm_80")}
        ),
        builders.elf({".hip_fatbin": bytes(64), ".rocm_kpack_ref": b"\x80"}),
        builders.pe({".hip_fat": packed[5]}),
        builders.wheel({"x.so": rocm.library(packed[4]), "k.co": plain}, method=0),
    ]


def seeds():
    library = builders.library("sm_80 compute_80", builders.fatbin("sm_100f", fast_path=True))
    large = [builders.fatbin("sm_90", ballast=300_000, packing=p) for p in ("lz4", "zstd")]
    return [
        *(
            path.read_bytes()
            for path in sorted(builders.TRUTH.iterdir())
            if path.is_file() and path.stat().st_size < 6000
        ),
        *large,
        *rocm_seeds(),
        *link_builders.seeds(),
        TRACE
        + b'{"traceEvents":[{"cat":"kernel","name":"void a::b<(int)1, f()::{lambda()#1}>(T1)"}]}',
        TRACE + b'Time,Name\n1,"_ZN1a1bILi1EEEvv"\n2,"f<\'lambda0\'(int)>()"',
        library,
        builders.truth("rdc-sm80_ptx80.so"),
        builders.dll("sm_80", needed=["cudart64_12.dll"]),
        builders.static_archive(library),
        builders.elf({".rodata": b"nvrtc: error: \0Ptx optimizing assembler"}, needed=["libc.so"]),
        builders.wheel({"x.so": library}),
        builders.truth("hidden/header_ptx80-text_ptx100a.fatbin"),
        builders.elf({".rodata": b"\0" + builders.ptx(80) + b"\0" + builders.cubin(80)}),
        builders.tarred({"x.so": library, "k.cubin": builders.cubin(80)}),
        *(
            builders.wheel({"packed": compress(builders.tarred({"x.so": library}))}, method=0)
            for compress in (gzip.compress, lzma.compress, bz2.compress, zstandard.compress)
        ),
        builders.wheel({"x.so": library}, method=zipfile.ZIP_BZIP2),
        builders.wheel({"x.so": library}, method=zipfile.ZIP_LZMA),
        builders.zipped({"a.whl": builders.wheel({"x.so": library}, method=0)}, method=0),
    ]


def test_the_seeds_and_every_find_give_a_result():
    finds = [path.read_bytes() for path in builders.ROOT.glob("tests/data/fuzz/*")]
    assert all(map(exercise, [*seeds(), *finds]))
