"""An environment is what its Python would import."""

import os
from pathlib import Path

import pytest

from tests import builders as b
from tests.systems import needs_linux

VENV, BASE, USER = (f"{top}/lib/python3.12/site-packages" for top in ("venv", "base", "user"))
NEW, OLD = b.library("sm_80 sm_120"), b.library("sm_70 sm_80")


def files(library):
    return {"gpu/__init__.py": b"", "gpu/_C.so": library}


@pytest.fixture
def judged(report, monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", os.path.abspath("user"))
    monkeypatch.delenv("PYTHONNOUSERSITE", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    b.write("venv/pyvenv.cfg", f"home = {os.path.abspath('base/bin')}\n")
    b.install(VENV, "pure", {})
    b.install(BASE, "gpu", files(NEW), "1.0")

    def judge(*arguments):
        packages = report("env", *arguments, "--gpu=5090", "--fail-on=never")["packages"]
        return {
            f"{p['name']} {p['version']}": p["verdicts"][0]["outcome"]
            for p in packages
            if p["libraries"]
        }

    return judge


@needs_linux("the layout of the user's folder")
def test_the_users_packages_come_first_outside_a_venv(judged, monkeypatch):
    b.install(USER, "gpu", files(OLD), "2.0")
    assert judged("base") == {"gpu 2.0": "fails"}
    assert judged("venv") == {}
    monkeypatch.setenv("PYTHONNOUSERSITE", "1")
    assert judged("base") == {"gpu 1.0": "native"}


@pytest.mark.parametrize("name", ["gpu", "gpu_fork"])
def test_a_venv_shadows_its_base(judged, name):
    with open("venv/pyvenv.cfg", "a") as settings:
        settings.write("include-system-site-packages = true\n")
    assert judged("venv") == {"gpu 1.0": "native"}
    b.install(VENV, name, files(OLD), "2.0")
    assert judged("venv") == {f"{name} 2.0": "fails"}


@pytest.mark.parametrize("through_a_finder", [False, True])
def test_an_editable_install_is_read_where_its_source_is(judged, through_a_finder):
    for path, data in files(OLD).items():
        b.write(f"source/{path}", data)
    b.write("source/build/lib/gpu/_C.so", NEW)
    source = os.path.abspath("source")
    pointers = {"gpu.pth": source.encode()}
    if through_a_finder:
        finder = f"open('was-run', 'w')\nMAPPING: dict[str, str] = { {'gpu': f'{source}/gpu'} }\n"
        pointers = {
            "gpu.pth": b"import __editable___gpu_3_0_finder; __editable___gpu_3_0_finder.install()",
            "__editable___gpu_3_0_finder.py": finder.encode(),
        }
    b.install(VENV, "gpu", pointers, "3.0")
    assert judged("venv") == {"gpu 3.0": "fails"}
    assert not Path("was-run").exists()


def test_pythonpath_counts_for_the_active_environment_only(judged, monkeypatch):
    b.install(VENV, "gpu", files(NEW), "1.0")
    b.install("extra", "gpu", files(OLD), "2.0")
    b.write("project/tests/__init__.py", "")
    b.write("project/tests/data/broken.so", OLD)
    monkeypatch.setenv("PYTHONPATH", f"extra{os.pathsep}project")
    monkeypatch.setenv("VIRTUAL_ENV", "venv")
    assert (judged(), judged("venv")) == ({"gpu 2.0": "fails"}, {"gpu 1.0": "native"})
