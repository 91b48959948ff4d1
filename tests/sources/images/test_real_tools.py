"""Images that skopeo and umoci wrote, a real registry, and the HTML report in Chromium."""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests import builders as b
from tests.images import SITE, installed, layout, save

pytestmark = pytest.mark.real_tools

LAYERS = (
    installed("app", {"x.so": b.library("sm_90")}) | {"opt/y.so": b.library("compute_90")},
    {f"{SITE}/.wh.app-1.0.dist-info": b"", f"{SITE}/.wh.x.so": b""}
    | installed("app", {"z.so": b.library("sm_90 sm_120")}, "2.0"),
)


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def copy(*arguments):
    run("skopeo", "--insecure-policy", "copy", *arguments)


def seen(document):
    found = {p["name"]: [lib["path"] for lib in p["libraries"]] for p in document["packages"]}
    return document["overall"][0]["outcome"], found


EXPECTED = "jit", {"app": ["z.so"], "/opt (no distribution)": ["opt/y.so"]}


def test_every_form_reads_as_the_unpacked_root_does(report):
    source = f"oci:{save(layout(*LAYERS))}:latest"
    copy(source, "docker-archive:saved.tar:app:1")
    copy(source, "oci-archive:oci.tar:latest")
    copy("--dest-compress-format=zstd:chunked", "docker-archive:saved.tar", "oci:chunked:latest")
    run("umoci", "unpack", "--rootless", "--image", "image:latest", "bundle")
    for arguments in (["saved.tar"], ["oci.tar"], ["chunked"], ["env", "bundle/rootfs"]):
        assert seen(report(*arguments, "--gpu=5090")) == EXPECTED


@pytest.fixture
def registry():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
    host = "{}:{}".format(*address)
    b.write("users", run("htpasswd", "-Bbn", "user", "secret"))
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": os.path.abspath("storage")}},
        "http": {"addr": host},
        "auth": {"htpasswd": {"realm": "test", "path": os.path.abspath("users")}},
    }
    b.write("registry.yml", json.dumps(settings))
    command = "docker-registry", "serve", "registry.yml"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        for _ in range(200):
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            time.sleep(0.05)
        yield host
        server.terminate()


def test_a_real_registry(registry, report, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", os.path.abspath("docker"))
    source = f"oci:{save(layout(*LAYERS))}:latest"
    for kind in ("oci", "v2s2"):
        flags = "--dest-tls-verify=false", "--dest-creds=user:secret", f"--format={kind}"
        copy(*flags, source, f"docker://{registry}/app:{kind}")
    assert (
        "needs a login"
        in report(f"docker://{registry}/app:oci", exit_code=2)["errors"][0]["message"]
    )
    login = {"auth": base64.b64encode(b"user:secret").decode()}
    b.write("docker/config.json", json.dumps({"auths": {registry: login}}))
    for kind in ("oci", "v2s2"):
        assert (
            seen(report(f"docker://{registry}/app:{kind}", "--gpu=5090", "--no-cache")) == EXPECTED
        )


def test_the_page_in_a_browser(cli):
    from playwright.sync_api import sync_playwright

    fleet = b.ROOT / "tests/data/fleets/kubectl-gfd.json"
    cli(save(layout(*LAYERS)), "--fleet", fleet, "--also=html=page.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := Path("page.html").absolute().as_uri())
        assert page.locator("h2").first.inner_text().startswith("9 nodes")
        cause = page.locator("details p").first
        assert not cause.is_visible()
        page.locator("summary").first.click()
        assert cause.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        colours = []
        for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
            page.emulate_media(media=media, color_scheme=scheme)
            colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert colours[0] == colours[2] != colours[1]
        assert requests == [address]
        browser.close()
