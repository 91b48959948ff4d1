"""What the reports for people say."""

import pytest

import kernelscan
from tests import builders as b

FILES = {"demo/x.so": b.library("sm_80")}
IGNORE = kernelscan.Ignore("no-kernel-image", "not used there")


@pytest.mark.parametrize("gpus", ["5090", "5090,A100"])
@pytest.mark.parametrize("ignore", [[], [IGNORE]])
def test_an_ignored_failure_is_marked_beside_its_outcome(index, gpus, ignore):
    index.publish("demo", "1.0", FILES)
    wheel = kernelscan.fetch("demo")
    policy = kernelscan.Policy(gpus=gpus, ignore=ignore)
    for subject in (wheel, kernelscan.Installation([wheel])):
        first_block = policy.check(subject).render().split("\n\n")[1]
        assert "fails" in first_block
        assert ("(ignored)" in first_block) == bool(ignore)
