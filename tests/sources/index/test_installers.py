"""The wheels that we choose, against those that pip and uv choose from the same local index."""

import hashlib
import json
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from uv import find_uv_bin

from tests import builders as b

CODE = {"x.so": b.library("sm_80 sm_120")}
HTML = {"Content-Type": "text/html"}


def pip_chooses(*arguments):
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--report=-"]
    flags = "--ignore-installed", "--no-cache-dir", "--disable-pip-version-check", "--no-input"
    done = subprocess.run([*command, *flags, *arguments], capture_output=True, text=True)
    if done.returncode:
        return None
    return sorted(item["download_info"]["url"] for item in json.loads(done.stdout)["install"])


@pytest.fixture
def we_choose(cli):
    def choose(*arguments):
        result = cli(*arguments, "--format=json", "--no-cache")
        if result.exit_code == 2:
            return None
        return sorted(package["source"] for package in json.loads(result.stdout)["packages"])

    return choose


@pytest.fixture
def indexes(index, servers, monkeypatch):
    monkeypatch.setenv("PIP_RETRIES", "0")
    other, forbidding, gone = servers(), servers(), servers()
    for version in ("1.0", "2.0", "3.0rc1"):
        index.publish("lib", version, CODE)
    index.publish("app", "1.0", {}, requires=["lib"])
    for build in ("9", "10", "2"):
        index.add(f"built-1.0-{build}-py3-none-any.whl", b.wheel({build: b""}, "built"))
    index.publish("renamed", "1.0", CODE)
    index.links["renamed"] = [re.sub(r">.*<", ">Download<", index.links["renamed"][0])]
    other.publish("lib", "1.5", CODE)
    other.publish("special", "1.0", CODE)
    forbidding.missing = 403, b"", {}
    gone.shutdown()
    gone.server_close()
    digest = hashlib.sha256(index.files["lib-1.0-py3-none-any.whl"]).hexdigest()
    urls = {"main": index, "other": other, "forbidding": forbidding, "gone": gone}
    return {name: server.url for name, server in urls.items()} | {"digest": digest}


@pytest.mark.parametrize(
    ("text", "flags", "installs"),
    [
        ("app", "", True),
        ("built\nrenamed", "", True),
        ("lib==1.0 --index-url {other}", "", True),
        ("--index-url {other} --trusted-host 127.0.0.1\nlib", "", True),
        ("--index-url={other}\nlib", "-i {main}", True),
        ("-i {main}\nspecial", "--extra-index-url {other}", False),
        ("-i {main}\n--extra-index-url {other}\nspecial\nlib<2", "", True),
        ("--pre\napp", "", True),
        ("--no-index\nlib", "", False),
        ("lib==1.0 --hash=sha256:{digest}", "", True),
        ("lib==1.0 --hash=sha256:00 --hash=sha256:{digest}", "", True),
        ("lib==2.0 --hash=sha256:{digest}", "", False),
        ("--extra-index-url {forbidding}\napp", "", True),
        ("--extra-index-url {gone}\napp", "", True),
        ("--only-binary :all: --prefer-binary\napp", "", True),
    ],
)
def test_a_requirements_file(indexes, we_choose, text, flags, installs):
    Path("r.txt").write_text(text.format(**indexes))
    arguments = "-r", "r.txt", *flags.format(**indexes).split()
    chosen = pip_chooses(*arguments)
    assert bool(chosen) == installs
    assert we_choose(*arguments) == chosen


@pytest.mark.parametrize(
    ("requirement", "variable", "value"),
    [
        ("lib", "PIP_CONSTRAINT", "pins.txt"),
        ("app", "PIP_CONSTRAINT", "pins.txt"),
        ("lib", "PIP_PRE", "1"),
        ("lib", "PIP_EXTRA_INDEX_URL", "{forbidding} {gone}"),
        ("built", "PIP_TIMEOUT", "9"),
    ],
)
def test_pips_variables(indexes, we_choose, monkeypatch, requirement, variable, value):
    Path("pins.txt").write_text("lib<2")
    monkeypatch.setenv(variable, value.format(**indexes))
    flags = ["--with-deps"] if requirement == "app" else []
    assert we_choose(requirement, *flags) == (pip_chooses(requirement) or "pip failed")


def test_only_final(indexes, we_choose):
    Path("r.txt").write_text("--pre\n--only-final lib\napp")
    assert "lib-2.0-" in we_choose("-r", "r.txt")[1]


def test_a_skipped_index_is_said(indexes, cli):
    result = cli("lib", "--extra-index-url", indexes["forbidding"])
    assert (result.exit_code, "HTTP 403" in result.output) == (0, True)


@pytest.mark.parametrize("status", [429, 500, 501, 520])
def test_a_servers_failure_is_retried_when_it_says(index, we_choose, monkeypatch, status):
    pauses = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", pauses.append)
    url = index.publish("lib", "1.0", CODE)
    index.failures, index.failure = 1, (status, b"", {"Retry-After": "7"})
    assert (we_choose("lib"), pauses) == ([url], [7])


def test_a_login_page_is_no_missing_project(index, cli):
    index.missing = 200, b'<form><input type="password"></form>', HTML
    result = cli("lib")
    assert result.exit_code == 2
    assert "login page" in result.stderr
    assert "not found" not in result.stderr


def test_ssl_cert_file_reaches_us_and_uv(servers, we_choose, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    server = servers(context)
    url = server.publish("lib", "1.0", CODE)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    assert we_choose("lib", "-i", server.url) is None
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert we_choose("lib", "--with-deps", "-i", server.url) == [url]


def test_a_c_library_that_uv_has_no_name_for(index, we_choose):
    fitting = index.publish("lib", "2.0", CODE, "py3-none-manylinux_2_27_x86_64")
    index.publish("lib", "1.0", CODE, "py3-none-manylinux_2_17_x86_64")
    index.publish("lib", "3.0", CODE, "py3-none-manylinux_2_28_x86_64")
    assert we_choose("lib", "--with-deps", "--platform=manylinux_2_27_x86_64") == [fitting]


def test_uvs_pin_stands_despite_an_upper_bound_on_python(index, we_choose):
    url = index.publish("lib", "1.0", CODE, attributes='data-requires-python="&gt;=3.6,&lt;3.8"')
    assert we_choose("lib", "--with-deps") == [url]


def project(name, dependencies, more=""):
    head = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.10"\n'
    return f"{head}dependencies = {json.dumps(dependencies)}\n{more}\n"


GROUPS = '[dependency-groups]\ndev = ["c"]\ndocs = ["d"]\n'
WORKSPACE = '[tool.uv.workspace]\nmembers = ["member"]\n'
CONFLICT = """
[project.optional-dependencies]
old = ["lib==1.0"]
new = ["lib==2.0"]
[tool.uv]
conflicts = [[{extra = "old"}, {extra = "new"}]]
"""


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        (project("root", ["a"], GROUPS + WORKSPACE), []),
        (project("root", ["a"], GROUPS + '[tool.uv]\ndefault-groups = ["docs"]'), []),
        (project("root", ["a"], GROUPS + '[tool.uv]\ndefault-groups = "all"'), []),
        (project("root", ["a"], GROUPS), ["--group", "docs"]),
        (GROUPS + WORKSPACE, []),
        (project("root", ["app"], CONFLICT), ["--extra", "old"]),
        (project("root", ["app"], CONFLICT), ["--extra", "new"]),
        (project("root", ["app"], CONFLICT), []),
    ],
    ids=["member", "default", "all", "group", "no project", "old", "new", "neither"],
)
def test_a_lock_file_gives_what_uv_sync_installs(indexes, index, we_choose, settings, flags):
    for name in "abcd":
        index.publish(name, "1.0", CODE)
    b.write("p/pyproject.toml", settings)
    b.write("p/member/pyproject.toml", project("member", ["b"]))
    environment = {name: value for name, value in os.environ.items() if "UV_" not in name}

    def uv(*arguments):
        common = "--no-cache", "--default-index", index.url, "--python", sys.executable
        command = [find_uv_bin(), *arguments, *common]
        return subprocess.run(
            command, cwd="p", env=environment, capture_output=True, text=True, check=True
        ).stderr

    uv("lock")
    installs = re.findall(r"\+ (\w+)==(\S+)", uv("sync", "--dry-run", *flags))
    expected = [f"{index.root}/files/{name}-{v}-py3-none-any.whl" for name, v in sorted(installs)]
    assert we_choose("-r", "p/uv.lock", *flags) == expected
