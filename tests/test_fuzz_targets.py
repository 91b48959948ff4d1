"""The fuzz targets, replayed on their seeds and on anything that fuzzing has found."""

import pytest

from tests import builders as b
from tests.fuzz_targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_and_every_find_give_a_result(name):
    exercise, seeds = TARGETS[name]
    finds = [path.read_bytes() for path in b.ROOT.glob(f"tests/data/fuzz/{name}-*")]
    assert all(map(exercise, [*seeds(), *finds]))
