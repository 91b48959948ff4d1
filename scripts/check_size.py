"""Compare `kernelscan size --keep` with wheels that are really built with fewer targets.

    python scripts/check_size.py FOLDER [KIND...]

It needs g++, nvcc 13.4 or newer for the kind "concat", and clang with lld for AMD's kinds.
The wheels stay in FOLDER, so that a second run only compares.
"""

import random
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import kernelscan

NVIDIA_SETS = (
    "sm_75 sm_80 sm_86 sm_89 sm_90 compute_90",
    "sm_75 sm_80 sm_90 compute_90",
    "sm_86 sm_90",
)
AMD_SETS = ("gfx90a gfx942 gfx1030 gfx1100 gfx1101", "gfx90a gfx942 gfx1100", "gfx942 gfx1101")
# For each kind of build: its flags, and the number of kernels in each source file.
KINDS = {
    "tiny": (["--no-compress"], 1),
    "plain": (["--no-compress"], 24),
    "compressed": (["-Xfatbin=-compress-all"], 24),
    "concat": (["-Xfatbin=-compress-all", "--concat"], 24),
    "device-linked": (["-rdc=true"], 24),
    "amd-plain": ([], 24),
    "amd-compressed": (["--offload-compress"], 24),
}
SOURCE_FILES = 8
HIP_PRELUDE = """
#define __global__ __attribute__((global))
#define THREAD __builtin_amdgcn_workitem_id_x()
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
"""


def source(number, kernels):
    """Kernels of random arithmetic, which compress about as well as real ones."""
    choice = random.Random(number)
    lines = []
    for kernel in range(kernels):
        lines.append(f"__global__ void k{number}_{kernel}(float* x, int n) {{ float v[8];")
        lines += [f"v[{i}] = x[THREAD + n * {choice.randrange(99)}];" for i in range(8)]
        for _ in range(choice.randrange(20, 120)):
            a, b, c = choice.sample(range(8), 3)
            lines.append(f"v[{a}] = v[{a}] {choice.choice('+-*')} v[{b}] * v[{c}];")
        lines += [f"x[THREAD + n * {i}] = v[{i}];" for i in range(8)]
        lines.append("}")
    return "\n".join(lines)


def library(kind, targets, folder):
    flags, kernels = KINDS[kind]
    is_amd = kind.startswith("amd")
    if is_amd:
        command = ["clang", "-x", "hip", "-O2", "-nogpuinc", "-nogpulib", "-fPIC"]
        command += [f"--offload-arch={target}" for target in targets]
    else:
        command = ["nvcc", "-Xcompiler=-fPIC", "-cudart=none", "-DTHREAD=threadIdx.x"]
        command += [f"-gencode=arch=compute_{t.split('_')[1]},code={t}" for t in targets]
    objects = []
    for number in range(SOURCE_FILES):
        path = folder / f"{number}.cu"
        path.write_text((HIP_PRELUDE if is_amd else "") + source(number, kernels))
        objects.append(path.with_suffix(".o"))
        subprocess.run([*command, *flags, "-c", path, "-o", objects[-1]], check=True)
    linker = ["g++"] if is_amd else [*command, *flags]
    subprocess.run([*linker, "-shared", *objects, "-o", folder / "libk.so"], check=True)
    return folder / "libk.so"


def wheel(root, kind, targets):
    path = Path(root, kind, "+".join(targets), "k-1.0-py3-none-linux_x86_64.whl")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            built = library(kind, targets, Path(folder))
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.write(built, "k/libk.so")
    return path


def main(root, *kinds):
    for kind in kinds or KINDS:
        sets = AMD_SETS if kind.startswith("amd") else NVIDIA_SETS
        whole, *smaller = (wheel(root, kind, targets.split()) for targets in sets)
        sizes = kernelscan.size(whole)
        for kept, real in zip(sets[1:], smaller, strict=True):
            plan, size = sizes.keep(kept), real.stat().st_size
            mark = ", marked as an estimate" if plan.is_estimate else ""
            print(f"{kind}, {kept}: {size:,} bytes; {plan.bytes / size - 1:+.1%}{mark}")


if __name__ == "__main__":
    main(*sys.argv[1:])
