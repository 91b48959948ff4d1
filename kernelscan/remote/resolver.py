"""Resolve dependencies with uv, which is forbidden to build anything."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from kernelscan.errors import ReadError, UnresolvableError, UsageError
from kernelscan.inventory.installation import Unjudged
from kernelscan.inventory.model import canonical_name
from kernelscan.remote.artifact import as_url, local_path
from kernelscan.remote.index import parse_requirement
from kernelscan.remote.pip_settings import PipSettings
from kernelscan.remote.requirements_file import Wanted, is_wheel_url
from kernelscan.wording import without_secrets

_SOURCE_ONLY = re.compile(r"(?:Wheels are required|Building source distributions) for `([\w.-]+)`")
_MOST_SOURCE_ONLY = 50
_SECONDS = 900


def resolve(
    wanted: Wanted, settings: PipSettings, preferred: Sequence[str] = (), *, lowest: bool = False
) -> tuple[list[Requirement], list[Unjudged]]:
    """Pinned requirements, and the packages that were left out for having no wheel."""
    source_only: list[str] = []
    # What is built from a folder or a repository must not be replaced by its namesake on an index.
    excluded = [item.name for item in wanted.unjudged if re.fullmatch(r"\w[\w.-]*", item.name)]
    while wanted.requirements:
        result = _run_uv(wanted, settings, excluded + source_only, preferred, lowest)
        if result.returncode == 0:
            lines = [line.strip() for line in result.stdout.splitlines()]
            pins = [parse_requirement(line) for line in lines if line and line[0] not in "#-"]
            reason = "it has no wheel for this platform, so its own dependencies are unknown too"
            # A wheel can depend on a folder or a repository.
            sources = [pin for pin in pins if pin.url and not is_wheel_url(pin.url)]
            unjudged = [Unjudged(name, reason) for name in source_only]
            unjudged += [Unjudged(pin.name) for pin in sources]
            return [pin for pin in pins if pin not in sources], unjudged
        message = " ".join(result.stderr.encode("ascii", "ignore").decode().split())
        more = set(map(canonical_name, _SOURCE_ONLY.findall(message))) - set(source_only)
        if not more or len(source_only) > _MOST_SOURCE_ONLY:
            kind = UnresolvableError if "No solution found" in message else ReadError
            raise kind(f"cannot resolve the dependencies: {without_secrets(message)[:800]}")
        source_only += sorted(more)
    return [], []


def _run_uv(
    wanted: Wanted,
    settings: PipSettings,
    excluded: list[str],
    preferred: Sequence[str],
    lowest: bool,
) -> subprocess.CompletedProcess[str]:
    platform = wanted.platform
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *(_uv(), "pip", "compile", "-", "--no-build", "--no-config", "--no-cache"),
            *("--no-header", "--no-annotate", "--no-python-downloads", "--color=never"),
            *("--python", sys.executable, "--python-version", platform.python_version),
            # As pip does.
            "--index-strategy=unsafe-best-match",
            *([f"--python-platform={platform.uv_name}"] if platform.uv_name else []),
            *(["--prerelease=allow"] if wanted.prereleases else []),
            *(["--resolution=lowest-direct"] if lowest else []),
            *(["--no-index"] if settings.no_index else []),
            *(f"--allow-insecure-host={host}" for host in settings.trusted_hosts),
        ]
        # uv keeps to the pins that it finds in its output file.
        files = {"constraints": wanted.constraints, "excludes": excluded, "output-file": preferred}
        for option, lines in files.items():
            if lines:
                Path(folder, option).write_text("\n".join(lines), encoding="utf-8")
                command.append(f"--{option}={option}")
        try:
            return subprocess.run(
                command,
                input="\n".join(wanted.requirements),
                cwd=folder,
                env=_environment(settings),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ReadError(f"resolving took longer than {_SECONDS} s") from None


def _environment(settings: PipSettings) -> dict[str, str]:
    """URLs go here and not on the command line, where other users could read a password."""
    values = {
        "UV_DEFAULT_INDEX": None if settings.no_index else as_url(settings.index_url),
        "UV_INDEX": " ".join(_existing(settings.indexes[1:])),
        "UV_FIND_LINKS": ",".join(_existing(list(settings.find_links))),
        "UV_HTTP_TIMEOUT": str(max(round(settings.timeout), 1)),
        "UV_HTTP_RETRIES": str(settings.retries),
        "SSL_CERT_FILE": settings.cert,
        "SSL_CLIENT_CERT": settings.client_cert,
        "HTTP_PROXY": settings.proxy,
        "HTTPS_PROXY": settings.proxy,
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    return inherited | {name: value for name, value in values.items() if value}


def _existing(locations: list[str]) -> list[str]:
    """pip passes over a folder that does not exist; uv stops."""
    urls = map(as_url, locations)
    return [url for url in urls if (path := local_path(url)) is None or os.path.exists(path)]


def _uv() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
    raise UsageError("resolving dependencies needs uv; run 'pip install uv'")
