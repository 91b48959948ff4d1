"""Fuzz the parsers with atheris, from the test fixtures.

    python -m scripts.fuzz FOLDER -max_total_time=600

With KERNELSCAN_FUZZ=rocm it starts from AMD's formats alone.
FOLDER collects the inputs. Copy each find to tests/data/fuzz/, which the tests replay.
"""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kernelscan"]):
    import kernelscan

    # What is imported late would otherwise go without coverage.
    for module in pkgutil.walk_packages(kernelscan.__path__, "kernelscan."):
        importlib.import_module(module.name)
    from tests.binary.test_fuzz_target import exercise, rocm_seeds, seeds


folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for number, seed in enumerate(
    rocm_seeds() if os.environ.get("KERNELSCAN_FUZZ") == "rocm" else seeds()
):
    (folder / f"seed-{number}").write_bytes(seed)
atheris.Setup([*sys.argv, "-timeout=10", "-rss_limit_mb=1024"], exercise)
atheris.Fuzz()
