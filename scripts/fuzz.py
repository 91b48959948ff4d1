"""Fuzz one reader with atheris, from the test fixtures.

    python -m scripts.fuzz TARGET FOLDER -max_total_time=600

TARGET is binary, rocm, conda, image, fleet or trace. FOLDER collects the inputs.
Copy each find to tests/data/fuzz/TARGET-NAME, which the tests replay.
"""

import importlib
import logging
import pkgutil
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kernelscan"]):
    import kernelscan

    # What is imported late would otherwise go without coverage.
    for module in pkgutil.walk_packages(kernelscan.__path__, "kernelscan."):
        importlib.import_module(module.name)
    from tests.fuzz_targets import TARGETS

logging.disable(logging.WARNING)
exercise, seeds = TARGETS[sys.argv.pop(1)]
folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for number, seed in enumerate(seeds()):
    (folder / f"seed-{number}").write_bytes(seed)
atheris.Setup([*sys.argv, "-timeout=10", "-rss_limit_mb=1024"], exercise)
atheris.Fuzz()
