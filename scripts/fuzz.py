"""Fuzz the parsers with atheris, from the test fixtures.

    python -m scripts.fuzz FOLDER -max_total_time=600

FOLDER collects the inputs. Copy each find to tests/data/fuzz/, which the tests replay.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kernelscan"]):
    import kernelscan.formats.elf
    import kernelscan.formats.pe  # noqa: F401
    from tests import builders
    from tests.test_fuzz_finds import exercise


def write_seeds(folder):
    library = builders.library("sm_80 compute_80", builders.fatbin("sm_100f", fast_path=True))
    large = [builders.fatbin("sm_90", ballast=300_000, packing=p) for p in ("lz4", "zstd")]
    seeds = [
        *(path.read_bytes() for path in builders.TRUTH.iterdir() if path.stat().st_size < 6000),
        *large,
        library,
        builders.truth("rdc-sm80_ptx80.so"),
        builders.dll("sm_80", needed=["cudart64_12.dll"]),
        builders.static_archive(library),
        builders.elf({".rodata": b"nvrtc: error: \0Ptx optimizing assembler"}, needed=["libc.so"]),
        builders.wheel({"x.so": library}),
        builders.zipped({"a.whl": builders.wheel({"x.so": library}, method=0)}, method=0),
    ]
    folder.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)


write_seeds(Path(sys.argv[1]))
atheris.Setup([*sys.argv, "-timeout=10", "-rss_limit_mb=1024"], exercise)
atheris.Fuzz()
