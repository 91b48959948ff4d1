"""Images as build tools really leave them: with caches, attestations and cuda-compat."""

import json

import pytest

from tests import builders as b
from tests.images import SITE, Symlink, installed, layout, save, together

GOOD, BAD = b.library("sm_90 sm_120"), b.library("sm_90")
CUDA_13 = {"opt/x.so": b.library(b.fatbin("sm_90 sm_120", toolkit=130))}
APP = installed("app", {"app/x.so": GOOD})
COMPAT = "usr/local/cuda/compat"


def linked_into(cache):
    files = installed("bad", {"bad/x.so": BAD}, site=cache)
    return files | {name.replace(cache, SITE): Symlink(f"/{name}") for name in files}


def test_a_venv_of_links_into_the_cache_of_uv(report):
    image = save(layout(APP, linked_into("root/.cache/uv/archive-v0/Qx1")))
    assert report(image, "--gpu=5090", exit_code=1)["overall"][0]["at_fault"] == ["bad 1.0"]


def test_links_into_a_cache_that_was_not_kept_do_not_pass(cli):
    files = linked_into("root/.cache/uv/archive-v0/Qx1")
    links = {name: data for name, data in files.items() if name.startswith(SITE)}
    result = cli(save(layout(APP, links)), "--gpu=5090")
    assert (result.exit_code, "bad-1.0.dist-info: its files are links" in result.stderr) == (
        2,
        True,
    )


@pytest.mark.parametrize(
    ("site", "more", "exit_code"),
    [
        ("opt/uv-cache/archive-v0/Qx1", {}, 0),
        ("opt/conda/pkgs/bad-1.0-0/lib/python3.12/site-packages", {}, 0),
        (
            "srv/downloads/bad-1.0-0/lib/python3.12/site-packages",
            {f"srv/downloads/bad-1.0-0/info/{name}": b"{}" for name in ("index.json", "files")},
            0,
        ),
        ("root/.cache/pypoetry/virtualenvs/app/lib/python3.12/site-packages", {}, 1),
    ],
)
def test_a_download_is_not_installed(cli, site, more, exit_code):
    image = save(layout(APP, installed("bad", {"bad/x.so": BAD}, site=site) | more))
    assert cli(image, "--gpu=5090").exit_code == exit_code


def test_a_loop_of_links_that_no_binary_needs(cli):
    image = save(layout(APP | {"usr/share/man/a": Symlink("a")}))
    assert cli(image, "--gpu=5090").exit_code == 0


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {"io.containerd.manifest.subject": "sha256:0"}},
        {"annotations": {"org.opencontainers.image.ref.name": f"sha256-{'0' * 64}.sig"}},
        {"artifactType": "application/vnd.in-toto+json"},
        {"platform": {"os": "unknown", "architecture": "unknown"}},
    ],
)
def test_an_attestation_is_no_image(cli, marks):
    files = together(layout(installed("bad", {"x.so": BAD}), tag="other"), layout(APP))
    index = json.loads(files["index.json"])
    index["manifests"][0] |= marks
    image = save(files | {"index.json": json.dumps(index).encode()})
    assert cli(image, "--gpu=5090").exit_code == 0


def test_the_only_platform_that_was_pulled_is_judged_and_named(cli):
    arm = layout(APP, architecture="arm64")
    index = together(layout(installed("bad", {"x.so": BAD})), arm)["index.json"]
    image = save(arm | {"index.json": index})
    result = cli(image, "--gpu=5090")
    assert (result.exit_code, "only for linux/arm64" in result.stderr) == (0, True)
    assert cli(image, "--gpu=5090", "--platform=linux/amd64").exit_code == 2


def compat(folder=COMPAT, version="580.82.07", branches=(535, 570)):
    note = b"NVIDIA Corporation\0\0" + json.dumps({"driver": branches}).encode() + b"\0"
    return {f"{folder}/libcuda.so.{version}": b.elf({".note": note})}


@pytest.mark.parametrize(("gpu", "exit_code"), [("H100@535.230.02", 0), ("5090@570.133.20", 1)])
def test_the_start_script_of_ngc_switches_compat_on_where_it_works(cli, gpu, exit_code):
    files = CUDA_13 | compat(f"{COMPAT}/lib.real")
    result = cli(save(layout(files, variables=[f"LD_LIBRARY_PATH=/{COMPAT}/lib"])), "--gpu", gpu)
    assert (result.exit_code, "804" in result.stdout) == (exit_code, False)


@pytest.mark.parametrize(("name", "exit_code"), [("00-compat", 1), ("zz-compat", 0)])
def test_the_order_of_ld_so_conf_decides_whether_an_old_compat_is_loaded(cli, name, exit_code):
    listed = {f"etc/ld.so.conf.d/{name}.conf": f"/{COMPAT}\n".encode()}
    image = save(layout(CUDA_13 | compat(version="570.124.06") | listed))
    assert cli(image, "--gpu=H100@580.65.06").exit_code == exit_code


def test_a_driver_that_is_named_by_its_cuda_meets_a_requirement_by_its_branch(cli):
    required = "NVIDIA_REQUIRE_CUDA=cuda>=13.0 brand=tesla,driver>=570,driver<571"
    image = save(layout(APP, variables=[required]))
    codes = [cli(image, "--gpu=H100", f"--driver=cuda{v}").exit_code for v in ("12.8", "12.6")]
    assert codes == [0, 1]


def test_a_pass_that_rests_on_compat_says_so(cli):
    image = save(layout(CUDA_13 | compat()))
    assert "Passed, if cuda-compat is on" in cli(image, "--gpu=H100@535.230.02").stdout
    assert "compat" not in cli(image, "--gpu=H100@580.65.06").stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("path", "severity"),
    [("/usr/local/nvidia/lib64", "warning"), (f"/{COMPAT}:/usr/local/nvidia/lib64", "note")],
)
def test_gke_does_not_switch_compat_on(report, path, severity):
    labels = {
        "cloud.google.com/gke-accelerator": "nvidia-h100-80gb",
        "cloud.google.com/cuda.driver-version.full": "535.230.02",
    }
    b.write("nodes.json", json.dumps({"items": [{"metadata": {"name": "n", "labels": labels}}]}))
    image = save(layout(CUDA_13 | compat(), variables=[f"LD_LIBRARY_PATH={path}"]))
    findings = report(image, "--fleet=nodes.json")["packages"][0]["verdicts"][0]["findings"]
    assert [f["severity"] for f in findings if f["rule"] == "forward-compatibility"] == [severity]
