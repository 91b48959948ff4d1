"""Public wheels. The verdicts are model-labelled from the reports that each row cites."""

import json
import os
import shlex
from functools import cache
from pathlib import Path

import pytest

import kernelscan
from tests import corpus

pytestmark = pytest.mark.corpus

INVENTORY = json.loads((corpus.DATA / "inventory.json").read_text())
SMALL = ("torchvision-0.21.0", "ctransformers-0.2.27")


def case(wheel, *values, name=""):
    marks = [pytest.mark.small_corpus] if wheel.startswith(SMALL) else []
    return pytest.param(wheel, *values, marks=marks, id="-".join(wheel.split("-")[:2]) + name)


@cache
def scanned(wheel):
    return kernelscan.scan(corpus.wheel(wheel))


@pytest.mark.parametrize("wheel", [case(wheel) for wheel in INVENTORY])
def test_inventory(wheel):
    assert {
        library.path: {
            "modules": library.modules,
            "targets": library.targets,
            "relocatable_targets": library.relocatable_targets,
        }
        for library in scanned(wheel).libraries
        if library.kind != "link-input" and (library.groups or library.relocatable)
    } == INVENTORY[wheel]


@pytest.mark.parametrize(
    ("wheel", "row"),
    [case(r["wheel"], r, name=f"-{r['gpu']}") for r in corpus.rows(corpus.DATA / "verdicts.csv")],
)
def test_verdict(wheel, row):
    verdict = scanned(wheel).check(row["gpu"], row["driver"] or None)
    assert verdict.outcome in row["outcome"].split("|"), verdict
    if row["rule"] or row["library"]:
        assert any(
            row["rule"] in ("", finding.rule) and row["library"] in (finding.library or "")
            for finding in verdict.findings
        ), verdict


def test_modules_with_kernels():
    assert scanned("torch-2.11.0").check("T4").modules == (403, 0, 0, 99)
    assert sum(scanned("onnxruntime_gpu-1.24.1").check("H100").modules) == 166 + 189  # embedded


def test_onnxruntime_1_23_regressed_on_rtx_50():
    old, new = scanned("onnxruntime_gpu-1.22.0"), scanned("onnxruntime_gpu-1.23.0")
    (failure,) = kernelscan.Policy(baseline=old).check(new).failures
    assert "RTX 5090 (12.0)" in failure.message
    policy = kernelscan.Policy(require="90-virtual")
    assert (policy.check(old).passed, policy.check(new).passed) == (True, False)


def test_torch_2_11_does_not_hold_what_its_union_lists():
    def at_fault(targets):
        failures = kernelscan.Policy(require=targets).check(scanned("torch-2.11.0")).failures
        return [failure.library.rpartition("/")[2] for failure in failures]

    assert at_fault("8.0;8.6;9.0;10.0;12.0") == []
    assert at_fault("7.5") == ["libtorch_cuda_linalg.so"]
    assert "libtorch_cuda.so" in at_fault("10.3")


@pytest.mark.parametrize("row", corpus.rows(corpus.DATA / "field.csv"), ids=lambda row: row["args"])
def test_what_users_saw(cli, row, monkeypatch):
    monkeypatch.setenv("KERNELSCAN_CACHE_DIR", str(corpus.CACHE / "inventories"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    result = cli(*shlex.split(row["args"]), "--also=json=report.json")
    document = json.loads(Path("report.json").read_text())
    if document["errors"]:
        assert "unread" in row["outcome"]
        assert (result.exit_code, "packed" in result.stderr) == (2, True)
        return
    (first,) = document.get("overall") or document["packages"][0]["verdicts"]
    assert row["outcome"] == "exit 0" or first["outcome"] in row["outcome"].split("|")
    assert result.exit_code == (first["outcome"] in ("partial", "fails"))
    assert not row["rule"] or f'"rule": "{row["rule"]}"' in json.dumps(document)
    assert not row["at_fault"] or first["at_fault"][0].split()[0] == row["at_fault"]
    assert len(result.stdout.splitlines()) <= 40
    if first["outcome"] == "recompile":
        low, high = first["typical_stall_seconds"]
        assert low < 31
        assert 21 < high < 120


WORKLOADS = corpus.DATA / "workloads"


@pytest.mark.parametrize(
    ("name", "job"), json.loads((WORKLOADS / "loaded.json").read_text()).items()
)
def test_a_trace_gives_the_modules_that_the_driver_loaded(name, job):
    package = kernelscan.scan(corpus.wheel("torch-2.11.0"), workload=WORKLOADS / f"{name}.json.gz")
    loaded = {path: n["modules"] for path, n in job["loaded"].items() if path.startswith("torch/")}
    assert {lib.path: lib.workload_modules for lib in package.libraries if lib.used} == loaded
    assert package.check("T4").outcome == ("fails" if name == "linalg_magma" else "native")
    if published := {"gpt2_generate": 27.8, "resnet_train": 7.9}.get(name):
        low, high = package.check("B300").stall_seconds
        assert low < published < high


CONDA = corpus.rows(corpus.DATA / "conda.csv")


@pytest.mark.parametrize("file", sorted({row["file"] for row in CONDA}))
def test_a_conda_package(file):
    listed = [row for row in CONDA if row["file"] == file]
    package = kernelscan.scan(corpus.conda_package(listed[0]))
    assert [lib.path for lib in package.libraries if lib.groups] == sorted(
        r["library"] for r in listed
    )
    for row in listed:
        (library,) = [each for each in package.libraries if each.path == row["library"]]
        for kind, column in (("sm_", "sass"), ("compute_", "ptx")):
            # cuobjdump's listing leaves out the suffix f.
            found = {t[len(kind) :].rstrip("f"): n for t, n in library.targets.items() if kind in t}
            assert {f"{t}:{n}" for t, n in found.items()} == set(
                row[f"cuobjdump_{column}_counts"].split()
            )
    for gpu in ("T4", "H100", "B300", "RTX5090"):
        assert package.check(gpu, "580.65.06").outcome == listed[0][f"package_on_{gpu}"]
