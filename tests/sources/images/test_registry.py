"""docker://, against a small registry on loopback that hands out tokens and redirects."""

import base64
import json
import os
import sys
import threading
from collections import Counter
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests import builders as b
from tests.images import installed, layout
from tests.index_server import Handler

SECRET = "hunter2"
ENCODED = base64.b64encode(f"user:{SECRET}".encode()).decode()
BASE = installed("app", {"x.so": b.library("sm_90")})


class RegistryHandler(Handler):
    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        given = self.headers["Authorization"]
        server.requests.append((path, given))
        name = path.rpartition("/")[2]
        if path == "/token":
            server.uses_left = server.token_lasts
            self.answer(*((200, b'{"token": "t0"}') if given == f"Basic {ENCODED}" else (401,)))
        elif server.refusal and name:
            self.answer(server.refusal, headers={"Retry-After": "3600"})
        elif server.realm and (given != "Bearer t0" or not server.uses_left):
            challenge = f'Bearer realm="{server.realm}/token",service="test"'
            status = server.when_expired if given == "Bearer t0" else 401
            self.answer(status, headers={"WWW-Authenticate": challenge})
        elif "/blobs/" in path and server.redirect_to:
            self.answer(307, headers={"Location": server.redirect_to + path})
        else:
            server.uses_left -= 1
            top = json.loads(server.files["index.json"])["manifests"][0]["digest"]
            data = server.files.get(f"blobs/{(top if name == 'v1' else name).replace(':', '/')}")
            self.send_file(data) if data else self.answer(404)


@pytest.fixture
def registries(monkeypatch):
    for name in ("DOCKER_CONFIG", "HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, os.path.abspath("docker"))
    started = []

    def start(files):
        server = ThreadingHTTPServer(("127.0.0.1", 0), RegistryHandler)
        server.host = f"127.0.0.1:{server.server_port}"
        vars(server).update(files=files, requests=[], realm=None, redirect_to=None, ranges=True)
        vars(server).update(drop_after=None, bytes_sent=0, sent_of=Counter(), uses_left=0)
        vars(server).update(refusal=None, when_expired=401)
        server.token_lasts, server.image = 99, f"docker://{server.host}/app:v1"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


def log_in(host, encoded=ENCODED):
    b.write("docker/config.json", json.dumps({"auths": {host: {"auth": encoded}}}))


def test_a_token_is_renewed_and_does_not_follow_a_redirect(registries, cli):
    registry, storage = registries(files := layout(BASE)), registries(files)
    registry.realm, registry.token_lasts = f"http://{registry.host}", 1
    log_in(registry.host)
    assert cli(registry.image, "--gpu=H100", "--no-cache").exit_code == 0
    registry.token_lasts, registry.redirect_to = 9, f"http://{storage.host}"
    assert cli(registry.image, "--gpu=H100", "--no-cache").exit_code == 0
    assert [given for _, given in storage.requests] == [None, None]


@pytest.mark.parametrize("status", [401, 403])
def test_a_token_that_expires_between_layers(registries, cli, status):
    registry = registries(layout(BASE, {"a": b"1"}, {"b": b"2"}, {"c": b"3"}))
    registry.realm, registry.token_lasts = f"http://{registry.host}", 1
    registry.when_expired = status
    log_in(registry.host)
    assert cli(registry.image, "--gpu=H100", "--jobs=4").exit_code == 0


@pytest.mark.parametrize(("status", "cause"), [(403, "denies the pull"), (429, "rate limit")])
def test_a_refusal_gets_its_true_cause(registries, cli, status, cause):
    registry = registries(layout(BASE))
    registry.refusal = status
    result = cli(registry.image, "--gpu=H100")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_podmans_login_for_the_longest_namespace_is_taken(registries, cli):
    registry = registries(layout(BASE))
    registry.realm = f"http://{registry.host}"
    wrong = {"auth": base64.b64encode(b"user:wrong").decode()}
    logins = {"": wrong, "/team/ap": wrong, "/team": {"auth": ENCODED}}
    auths = {registry.host + namespace: login for namespace, login in logins.items()}
    b.write("docker/containers/auth.json", json.dumps({"auths": auths}))
    assert cli(f"docker://{registry.host}/team/app:v1", "--gpu=H100").exit_code == 0


def test_a_login_goes_to_no_other_host(registries, cli):
    registry = registries(layout(BASE))
    registry.realm = f"http://localhost:{registry.server_port}"
    log_in(registry.host)
    assert cli(registry.image).exit_code == 2
    assert ("/token", None) in registry.requests
    assert {given for _, given in registry.requests} == {None}


def test_a_refused_login_is_not_printed(registries, cli):
    registry = registries(layout(BASE))
    registry.realm = f"http://{registry.host}"
    log_in(registry.host, base64.b64encode(b"user:wrong-secret").decode())
    result = cli(registry.image, "--format=json")
    assert (result.exit_code, "refused the login" in result.stderr) == (2, True)
    assert "wrong-secret" not in result.output + cli("docker://u:wrong-secret@localhost/a").output


@pytest.mark.skipif(sys.platform == "win32", reason="the helper is a shell script")
def test_a_credential_helper(registries, cli, monkeypatch):
    registry = registries(layout(BASE))
    registry.realm = f"http://{registry.host}"
    b.write("docker/config.json", json.dumps({"credHelpers": {registry.host: "mine"}}))
    answer = json.dumps({"Username": "user", "Secret": SECRET})
    script = f"#!/bin/sh\n[ \"$(cat)\" = {registry.host} ] && echo '{answer}'\n"
    b.write("bin/docker-credential-mine", script)
    os.chmod("bin/docker-credential-mine", 0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)
    assert cli(registry.image, "--gpu=H100").exit_code == 0


def test_a_rebuilt_image_costs_only_its_new_layers(registries, report):
    base = {"compress": bytes}
    registry = registries(layout(BASE, **base))
    first = report(registry.image, "--gpu=H100")
    assert report(registry.image, "--gpu=H100") == first
    registry.files, registry.requests = layout(BASE, {"opt/y.so": b.library("sm_80")}, **base), []
    assert len(report(registry.image, "--gpu=H100", exit_code=1)["packages"]) == 2
    assert sum("/blobs/" in path for path, _ in registry.requests) == len(["config", "new layer"])


def test_a_manifest_that_is_not_the_pinned_one(registries, cli):
    files = layout(BASE)
    pinned = "0" * 64
    top = json.loads(files["index.json"])["manifests"][0]["digest"]
    registry = registries(files | {f"blobs/sha256/{pinned}": files[f"blobs/sha256/{top[7:]}"]})
    assert "wrong digest" in cli(f"{registry.image}@sha256:{pinned}").stderr
