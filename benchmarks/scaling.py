"""Time and memory as an input grows, and on data that is built to be slow."""

import random
import tempfile
from pathlib import Path

from benchmarks.measure import KERNELSCAN, compare
from tests import builders

TORCH_MODULES = 544
TARGETS = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
FATBIN = builders.fatbin("sm_80")


def modules(times):
    noise = random.Random(0).randbytes(8000)
    entries = (builders.entry(t, payload=builders.cubin(80) + noise) for t in TARGETS.split())
    return builders.library(builders.join_entries(*entries) * TORCH_MODULES * times)


def repeated(pattern):
    return lambda times: builders.elf({".rodata": pattern * (times * 20_000_000 // len(pattern))})


CASES = {
    "torch's module count": modules,
    "20 MB of magic numbers": repeated(FATBIN[:8]),
    "20 MB of fatbin headers": repeated(FATBIN[:16]),
    "20 MB of false fatbins, each around a real cubin": repeated(
        builders.join_entries(builders.entry("sm_80", ballast=600), b"\1" * 64)
    ),
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, build in CASES.items():
            commands = {}
            for times in (1, 10):
                path = Path(folder, f"{times}.whl")
                path.write_bytes(builders.wheel({"x.so": build(times)}))
                commands[times] = [KERNELSCAN, path, "--gpu=H100"]
            once, tenfold = compare(commands, 3).values()
            print(
                f"{name}: {once}; ten times that: {tenfold} ({tenfold.seconds / once.seconds:.1f}x)"
            )


main()
