"""The inputs and commands behind tests/data/released/, which version 0.1.0 wrote."""

import shutil
from pathlib import Path

from tests import builders as b

DATA = b.ROOT / "tests" / "data" / "released"
GPUS = "--gpu T4,H100,B300,5090"
COMMANDS = {
    "wheels": f"runs_everywhere.whl missing_target.whl windows.whl cpu_only.whl {GPUS}",
    "mixed": "mixed.whl --gpu H100 --driver 580 --require 9.0",
    "diff": "diff ptx_jit.whl no_kernel_image.whl",
    "env": "env site-packages --gpu 5090",
    "settings": "missing_target.whl windows.whl --config settings.toml",
}


def lay_out():
    """Write the inputs to the current folder."""
    for path in (b.ROOT / "sample_wheels").glob("*.whl"):
        shutil.copy(path, f"{path.name.partition('-')[0]}.whl")
    for name in ("settings.toml", "ptx_jit.json"):
        shutil.copy(DATA / name, name)
    files = {
        "mixed/linked.so": b.truth("rdc-sm80_ptx80.so"),
        "mixed/packed.fatbin": b.truth("cu135-sm80_sm90-zstd.fatbin"),
        "mixed/libstatic.a": b.static_archive(b.library("sm_50", kind=1)),
        "mixed/ptxas": b.ptxas("12.8"),
    }
    Path("mixed.whl").write_bytes(b.wheel(files, "mixed"))
    b.install("site-packages", "fine", {"fine/x.so": b.library("sm_80 sm_120")})
    b.install("site-packages", "slow", {"slow/x.so": b.library("sm_80 compute_80")})
