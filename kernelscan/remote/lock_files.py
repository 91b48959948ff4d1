"""pylock.toml and uv.lock, which need no resolver."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, cast

from packaging import markers, pylock

from kernelscan.errors import ReadError, reading
from kernelscan.inventory.installation import Unjudged
from kernelscan.remote.artifact import Artifact, as_url
from kernelscan.remote.platforms import Platform
from kernelscan.text_files import parse_toml, read_text
from kernelscan.wording import without_secrets

Table = dict[str, Any]


def is_lock_file(path: str) -> bool:
    return path.lower().endswith((".toml", ".lock"))


def read_lock(path: str, platform: Platform) -> list[Artifact | Unjudged]:
    document = parse_toml(read_text(path), path)
    folder = os.path.dirname(path)
    with reading(path):
        try:
            if "lock-version" in document:
                return list(_pylock(document, folder, platform))
            if "version" in document and "package" in document:
                return list(_uv_lock(document, folder, platform))
        except (pylock.PylockValidationError, pylock.PylockSelectError) as error:
            raise ReadError(without_secrets(str(error))) from None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ReadError(f"not a valid lock file ({type(error).__name__})") from None
        raise ReadError("neither a pylock.toml nor a uv.lock; export one, or a requirements.txt")


def _pylock(document: Table, folder: str, platform: Platform) -> Iterator[Artifact | Unjudged]:
    environment = cast("markers.Environment", platform.environment)
    lock = pylock.Pylock.from_dict(document)
    for package, file in lock.select(environment=environment, tags=platform.tags):
        artifact = None
        if isinstance(file, pylock.PackageWheel | pylock.PackageArchive):
            artifact = Artifact(
                as_url(file.url or file.path or "", folder), file.hashes.get("sha256")
            )
        if artifact and (
            isinstance(file, pylock.PackageWheel) or artifact.file_name.endswith(".whl")
        ):
            yield artifact
        else:
            yield Unjudged(f"{package.name} {package.version or ''}".strip())


def _uv_lock(document: Table, folder: str, platform: Platform) -> Iterator[Artifact | Unjudged]:
    if document["version"] != 1:
        raise ReadError(f"uv.lock version {document['version']} is not supported")
    if not platform.allows(document.get("requires-python")):
        raise ReadError(f"it needs Python {document['requires-python']}; pass --python-version")
    for package in _uv_selection(document, platform):
        source = package.get("source", {})
        wheels = {}
        for wheel in package.get("wheels", ()):
            base = os.path.join(folder, source.get("registry", "")) if "path" in wheel else folder
            location = wheel.get("url") or wheel.get("path") or source.get("path") or source["url"]
            kind, _, digest = wheel.get("hash", "").partition(":")
            artifact = Artifact(as_url(location, base), digest if kind == "sha256" else None)
            if (rank := platform.rank(artifact.file_name)) is not None:
                wheels[rank] = artifact
        title = f"{package['name']} {package.get('version', '')}".strip()
        if wheels:
            yield wheels[min(wheels)]
        elif package.get("wheels") and "sdist" not in package:
            raise ReadError(f"{title} has no wheel for {platform}")
        elif "virtual" not in source:
            yield Unjudged(title)


def _uv_selection(document: Table, platform: Platform) -> list[Table]:
    """What `uv sync` installs by default: the project, its dependencies and its dev group."""
    packages: list[Table] = document["package"]
    members = document.get("manifest", {}).get("members", ())
    roots = [
        package
        for package in packages
        if package["name"] in members
        or "." in (package["source"].get("editable"), package["source"].get("virtual"))
    ]
    if not roots:
        raise ReadError("it names no project whose dependencies could be followed")
    waiting = [{key: root[key] for key in ("name", "source")} for root in roots]
    waiting += [edge for root in roots for edge in root.get("dev-dependencies", {}).get("dev", ())]
    selected: dict[int, Table] = {}
    followed = set()
    while waiting:
        edge = waiting.pop()
        if "marker" in edge and not markers.Marker(edge["marker"]).evaluate(platform.environment):
            continue
        keys = [key for key in ("name", "version", "source") if key in edge]
        matches = [i for i, p in enumerate(packages) if all(p.get(k) == edge[k] for k in keys)]
        if not matches:
            raise ReadError(f"it depends on {edge['name']}, which it does not list")
        package = selected[matches[0]] = packages[matches[0]]
        for extra in (None, *edge.get("extra", ())):
            if (matches[0], extra) not in followed:
                followed.add((matches[0], extra))
                optional = package.get("optional-dependencies", {})
                waiting += optional.get(extra, ()) if extra else package.get("dependencies", ())
    return [selected[index] for index in sorted(selected)]
