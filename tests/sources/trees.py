"""The same installed files as a venv, an unpacked root and an image."""

import base64
import hashlib
import os
import posixpath

import pytest

from kernelscan.sources import requests
from kernelscan.sources.reader import Reader
from tests import builders as b
from tests.images import Hardlink, Symlink, layout, save
from tests.systems import IS_WINE

SITE = "venv/lib/python3.12/site-packages"
FORMS = ("venv", "root", "one layer", "layers")


def record_row(path, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(data)}\n"


def in_site(files):
    return {posixpath.normpath(f"{SITE}/{path}"): data for path, data in files.items()}


def by_pip(name, files, requires=()):
    """What pip writes for a wheel, with sizes and hashes in its RECORD."""
    info = {
        f"{name}-1.0.dist-info/METADATA": b.metadata(name, "1.0", requires).encode(),
        f"{name}-1.0.dist-info/RECORD": "".join(map(record_row, files, files.values())).encode(),
    }
    return in_site(files | info)


def read_as(form, *steps, folder="."):
    """The installation that writing each step's files in turn leaves. Links must be relative."""
    files = {"venv/pyvenv.cfg": b"home = /nowhere\n"}
    for step in steps:
        files |= step
    if form in ("one layer", "layers"):
        image = save(layout(*(steps if form == "layers" else [files])), f"{folder}/image")
        return Reader().installation(requests.Image(image))
    for path, data in (files | {"usr/README": b""}).items():
        path = f"{folder}/root/{path}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if isinstance(data, Symlink):
            if IS_WINE:
                pytest.skip("Wine lacks symbolic links")
            os.symlink(data, path)
        elif isinstance(data, Hardlink):
            os.link(f"{folder}/root/{data}", path)
        else:
            b.write(path, data)
    path = f"{folder}/root/venv" if form == "venv" else f"{folder}/root"
    return Reader().installation(requests.Environment(path))


def root_of(form):
    """The tree's path of the folder that `read_as` wrote into."""
    return os.path.realpath("root").replace(os.sep, "/") if form == "venv" else ""


def libraries(installation):
    return {p.name: [lib.path for lib in p.libraries] for p in installation.packages}


def placements(installation):
    names = [package.name for package in installation.packages]
    return dict(zip(names, installation.placements, strict=True))
