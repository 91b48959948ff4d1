"""Inputs with which scripts/fuzz.py once broke a parser."""

import pytest

import kernelscan
from kernelscan.formats.reader import read_file
from kernelscan.formats.sniff import Format, identify
from kernelscan.formats.window import BytesWindow
from kernelscan.inventory import stored
from tests.builders import ROOT


def exercise(data):
    """Whatever the bytes, there is a verdict that survives storage, or a ReadError."""
    try:
        package = kernelscan.scan(data, all_kernels=len(data) % 2 == 0)
        if identify(data) in (Format.ELF, Format.PE):
            read_file(BytesWindow(data), identify(data), "x", with_links=True)
    except (kernelscan.ReadError, kernelscan.UsageError) as error:
        return str(error)
    assert stored.load(stored.dump(package)).libraries == package.libraries
    return str(kernelscan.Policy(gpus=["B300"], require="9.0", exact=True).check(package))


@pytest.mark.parametrize("path", sorted((ROOT / "tests/data/fuzz").iterdir()), ids=lambda p: p.name)
def test_a_find_stays_fixed(path):
    assert exercise(path.read_bytes())
