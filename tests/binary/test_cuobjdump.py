"""Agreement with NVIDIA's cuobjdump on what that tool can read."""

import re
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import kernelscan
from tests import builders, corpus

pytestmark = pytest.mark.cuobjdump

LOOSE = sorted(path for path in builders.TRUTH.iterdir() if path.suffix in (".fatbin", ".so"))
WHEELS = [
    row["wheel"] for row in corpus.rows(corpus.DATA / "wheels.csv") if "win" not in row["wheel"]
]


def theirs(path):
    command = [corpus.cuobjdump(), "--all-fatbin", "--list-elf", "--list-ptx", path]
    result = subprocess.run(command, capture_output=True, text=True)
    listed = re.findall(r"^(ELF|PTX) file .*\.sm_(\d+a?)f?\.\w+$", result.stdout, re.MULTILINE)
    names = [f"{'sm' if kind == 'ELF' else 'compute'}_{number}" for kind, number in listed]
    return None if result.returncode else Counter(names)


def ours(library):
    """As cuobjdump counts: only in the two fatbin sections, and without the `f` suffix."""
    counts = Counter()
    visible = [group for group in library.groups if group.registered or library.kind == "loose"]
    for group in (*visible, *library.relocatable):
        for image in group.images:
            if image.target.kind in ("sm", "compute"):
                counts[str(image.target).removesuffix("f")] += group.count
    return counts


@pytest.mark.parametrize("path", LOOSE, ids=lambda path: path.name)
def test_our_own_binaries(path):
    assert ours(kernelscan.scan(path).libraries[0]) == theirs(path)


@pytest.mark.parametrize("name", WHEELS)
def test_real_libraries(name):
    wheel = corpus.wheel(name)
    expected, found = {}, {}
    for library in kernelscan.scan(wheel).libraries:
        if library.kind == "binary" and not library.path.endswith(".dll"):
            with zipfile.ZipFile(wheel).open(library.path) as member, open("x.so", "wb") as copy:
                shutil.copyfileobj(member, copy)
            if (counts := theirs("x.so")) is not None:
                expected[library.path], found[library.path] = counts, ours(library)
            Path("x.so").unlink()
    if not expected:
        pytest.skip("cuobjdump reads none of its libraries")
    assert found == expected
