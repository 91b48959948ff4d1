"""Flags that only change what is shown change no verdict and no exit code."""

import json
from itertools import count, product

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from kernelscan.report import FORMATS
from tests import builders as b

# More than a scan samples of one module, so that a verdict that rests on a sample can be caught.
KERNELS = ["kernel_" + "".join(letters) for letters in product("abcdefghij", repeat=2)]
TARGETS = ["sm_80 sm_120", "sm_75 sm_80 sm_90", "sm_80", "sm_90a", "sm_120", "sm_75 compute_75"]

kernels = st.sampled_from([KERNELS, KERNELS[::-1], KERNELS[:-1], KERNELS[-1:], KERNELS[:2]])
modules = st.tuples(st.sampled_from(TARGETS), kernels)
libraries = st.lists(modules, min_size=1, max_size=3)
packages = st.lists(libraries, min_size=1, max_size=2)
display_flags = st.sets(st.sampled_from(["-v", "--kernels", "--jobs=1", "--no-cache"]), min_size=1)

WHOLE = [[("sm_80 sm_120", KERNELS)]]
LAST_KERNEL_LOST = [[("sm_80 sm_120", KERNELS[:-1]), ("sm_90a", KERNELS[-1:])]]

versions = count(1)


@pytest.fixture
def publish(index, make_wheel):
    """Makes a wheel, and gives its path or its requirement."""

    def make(package, is_remote):
        files = {}
        for name, library in zip(("first", "second"), package, strict=False):
            fatbins = [b.fatbin(targets, kernels=names) for targets, names in library]
            files[f"demo/{name}.so"] = b.library(*fatbins)
        version = str(next(versions))
        if not is_remote:
            return make_wheel(files, version=version)
        index.publish("demo", version, files)
        return f"demo=={version}"

    return make


def decisions(result):
    """The exit code, the outcomes and the findings of a JSON report, without kernel names."""
    (package,) = json.loads(result.stdout)["packages"]
    findings = list(package["findings"])
    for verdict in package["verdicts"]:
        findings += verdict["findings"]
    return (
        result.exit_code,
        [(each["outcome"], each["modules"]) for each in package["verdicts"]],
        [row["outcome"] for row in package["matrix"]],
        [(each["rule"], each["library"], each["fails_check"]) for each in findings],
    )


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    new=packages,
    old=st.none() | packages,
    is_remote=st.booleans(),
    gpu=st.sampled_from(["T4", "H100", "5090"]),
    flags=display_flags,
    output_format=st.sampled_from(FORMATS),
)
@example(LAST_KERNEL_LOST, WHOLE, False, "5090", {"--kernels"}, "text")
@example(LAST_KERNEL_LOST, WHOLE, True, "5090", {"--kernels"}, "sarif")
def test_no_display_flag_changes_a_verdict(
    cli, publish, new, old, is_remote, gpu, flags, output_format
):
    command = [publish(new, is_remote), "--gpu", gpu]
    if old:
        command += ["--baseline", publish(old, is_remote)]
    # The first run fills the cache, and the later ones may read it.
    expected = decisions(cli(*command, "--format=json"))
    assert decisions(cli(*command, "--format=json", *sorted(flags))) == expected
    assert cli(*command, "--format", output_format).exit_code == expected[0]


@pytest.mark.parametrize("flags", [[], ["--kernels"]])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_comparison_reads_every_name(cli, publish, is_remote, flags):
    old, new = publish(WHOLE, is_remote), publish(LAST_KERNEL_LOST, is_remote)
    # This leaves a sample of the names in the cache.
    assert cli(old, "--gpu=5090").exit_code == 0
    for command in (["diff", old, new], [new, "--baseline", old]):
        result = cli(*command, "--gpu=5090", *flags)
        assert (result.exit_code, KERNELS[-1] in result.stdout) == (1, True)
