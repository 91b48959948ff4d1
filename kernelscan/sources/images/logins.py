"""The logins that Docker and Podman have stored."""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from kernelscan.errors import ReadError
from kernelscan.text_files import read_text

HUB = "registry-1.docker.io"
_HUB_KEYS = ("https://index.docker.io/v1/", "index.docker.io", "docker.io", HUB)
_SECONDS = 60


class Login(NamedTuple):
    """A user's name and password, or a refresh token."""

    user: str
    secret: str

    @property
    def is_refresh_token(self) -> bool:
        return self.user == "<token>"


def login_for(host: str, repository: str) -> Login | None:
    hosts = _HUB_KEYS if host == HUB else (host,)
    for path in filter(os.path.isfile, _files()):
        try:
            if login := _from_settings(json.loads(read_text(path)), hosts, repository):
                return login
        except (ValueError, KeyError, TypeError, AttributeError):
            # Its message could quote a secret.
            raise ReadError(f"the login for {host} in {path} cannot be read") from None
    return None


def _files() -> Iterator[str]:
    """The files that may hold logins, in the order in which they count."""
    variables = os.environ
    yield variables.get("REGISTRY_AUTH_FILE", "")
    docker = variables.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    yield os.path.join(docker, "config.json")
    if variables.get("XDG_RUNTIME_DIR"):
        yield os.path.join(variables["XDG_RUNTIME_DIR"], "containers", "auth.json")
    elif sys.platform == "linux":
        yield f"/run/containers/{os.getuid()}/auth.json"
    settings = variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    yield os.path.join(settings, "containers", "auth.json")


def _from_settings(settings: Any, hosts: tuple[str, ...], repository: str) -> Login | None:
    """The login that one config.json or auth.json gives for a host with these names."""
    helpers = settings.get("credHelpers", {})
    helper = next((helpers[key] for key in hosts if helpers.get(key)), settings.get("credsStore"))
    if helper and (login := _from_helper(helper, hosts[0])):
        return login
    # Podman can store a login for a namespace, and takes the longest that fits.
    for key in sorted(settings.get("auths", {}), key=lambda key: -_scope(key).count("/")):
        if any(f"{host}/{repository}/".startswith(f"{_scope(key)}/") for host in hosts):
            entry = settings["auths"][key]
            if entry.get("identitytoken"):
                return Login("<token>", entry["identitytoken"])
            if entry.get("auth"):
                user, _, secret = base64.b64decode(entry["auth"]).decode().partition(":")
                return Login(user, secret)
    return None


def _scope(key: str) -> str:
    """The host, or the host and namespace, that a stored login is for."""
    return re.sub(r"^https?://|/(v[12]/?)?$", "", key)


def _from_helper(name: str, server: str) -> Login | None:
    """The login that a credential helper gives.

    Its failure is no error: it fails for a host that it does not know, and many need no login.
    """
    program = shutil.which(f"docker-credential-{name}") if re.fullmatch(r"[\w.-]+", name) else None
    if program is None:
        return None
    try:
        done = subprocess.run(
            [program, "get"], input=server.encode(), capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ReadError(f"docker-credential-{name} did not answer") from None
    if done.returncode:
        return None
    answer = json.loads(done.stdout)
    return Login(str(answer["Username"]), str(answer["Secret"]))
