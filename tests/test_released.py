"""What version 0.1.0 wrote still opens, and what it printed is still printed."""

import json

import pytest

from tests import released

# Wording may improve, and so may the version.
PROSE = ("message", "advice", "summary", "kernelscan_version")


def within(old, new, path=""):
    """Every place where `new` lacks or contradicts something in `old`."""
    if isinstance(old, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}/{key} is missing"
            elif key not in PROSE:
                yield from within(value, new[key], f"{path}/{key}")
    elif isinstance(old, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from within(*pair, f"{path}/{index}")
    elif old != (pytest.approx(new, abs=0.001) if isinstance(new, float) else new):
        yield f"{path}: {old!r} became {new!r}"


def is_corrected(name, difference):
    """An Orin is judged on JetPack 6, and a compiler no longer makes a package `partial`."""
    in_matrix = "/matrix/15/" in difference or (name == "mixed" and "/matrix/" in difference)
    return in_matrix and "became" in difference


def saved(name):
    return json.loads((released.DATA / f"{name}.json").read_text())


@pytest.mark.parametrize("name", released.COMMANDS)
def test_reports_keep_every_field_and_value(report, name):
    released.lay_out()
    old = saved(name)
    new = report(*released.COMMANDS[name].split(), exit_code=0 if old["passed"] else 1)
    differences = within(old, json.loads(json.dumps(new).replace("\\\\", "/")))
    assert [text for text in differences if not is_corrected(name, text)] == []


@pytest.mark.parametrize("name", released.COMMANDS)
def test_reports_open_whole(report, name):
    path = released.DATA / f"{name}.json"
    facts = "name", "version", "tag", "libraries", "compilers", "nvrtc_users", "amd_libraries"
    old = [{key: package[key] for key in facts} for package in saved(name)["packages"]]
    assert list(within(old, report("diff", path, path)["packages"])) == []


@pytest.mark.parametrize(("name", "wheel"), [("wheels", "missing_target"), ("mixed", "mixed")])
def test_an_unchanged_wheel_passes_against_its_stored_baseline(report, name, wheel):
    released.lay_out()
    document = report(f"{wheel}.whl", "--baseline", released.DATA / f"{name}.json")
    assert document["packages"][0]["diff"]["gpus"] == []
