"""Who owns a file, on a disk and in an image alike."""

import hashlib
import json

import pytest

from tests import builders as b
from tests.images import Hardlink, Symlink
from tests.sources.trees import (
    FORMS,
    SITE,
    by_pip,
    in_site,
    libraries,
    placements,
    read_as,
    root_of,
)

OLD, SAME_SIZE, LARGER = b.library("sm_80"), b.library("sm_90"), b.library("sm_90 sm_120")
FILE = "engine/_C.so"
PKG_INFO = b.metadata("legacy", "2.0").encode()
EGG = "legacy-2.0-py3.12.egg-info"
EGGS = {
    "installed-files": {
        f"{EGG}/PKG-INFO": PKG_INFO,
        f"{EGG}/installed-files.txt": b"../engine/_C.so\r\n",
    },
    "top_level": {f"{EGG}/PKG-INFO": PKG_INFO, f"{EGG}/top_level.txt": b"engine\n"},
}

every_form = pytest.mark.parametrize("form", FORMS)


@every_form
@pytest.mark.parametrize("last", [SAME_SIZE, LARGER], ids=["same size", "larger"])
@pytest.mark.parametrize(("loser", "winner"), [("a", "z"), ("z", "a")])
def test_the_last_writer_owns_the_file(form, last, loser, winner):
    assert len(OLD) == len(SAME_SIZE)
    found = read_as(form, by_pip(loser, {FILE: OLD}), by_pip(winner, {FILE: last}))
    assert libraries(found) == {loser: [], winner: [FILE]}
    path = f"{root_of(form)}/{SITE}/{FILE}"
    assert placements(found)[loser].overwritten == ((path, f"{winner} 1.0"),)
    assert placements(found)[winner].overwritten == ()


def without_hashes(name, data):
    return by_pip(name, {FILE: data}) | in_site({f"{name}-1.0.dist-info/RECORD": FILE.encode()})


@pytest.mark.parametrize("order", ["az", "za"])
def test_the_layer_decides_where_records_give_only_names(order):
    first, second = without_hashes(order[0], OLD), without_hashes(order[1], LARGER)
    assert libraries(read_as("layers", first, second))[order[1]] == [FILE]
    # The first one's record is touched again, and its file is not.
    touched = {path: data for path, data in first.items() if "dist-info" in path}
    assert libraries(read_as("layers", first, second, touched))[order[1]] == [FILE]
    # The file is written again, as by chown, and no record is.
    assert libraries(read_as("layers", first, second, in_site({FILE: LARGER})))[order[1]] == [FILE]


@every_form
@pytest.mark.parametrize("order", ["az", "za"])
def test_the_size_decides_where_records_give_no_hash(form, order):
    steps = []
    for name, data in zip(order, (OLD, LARGER), strict=True):
        record = {f"{name}-1.0.dist-info/RECORD": f"{FILE},,{len(data)}".encode()}
        steps.append(by_pip(name, {FILE: data}) | in_site(record))
    assert libraries(read_as(form, *steps)) == {order[0]: [], order[1]: [FILE]}


@every_form
def test_a_vendored_library_is_known_by_its_folder(form):
    loader = b.elf({".rodata": b"cuModuleLoadData\0" * 2})
    (package,) = read_as(form, by_pip("a", {"a/x.so": loader, "a.libs/y.so": loader})).packages
    assert package.module_loaders == ("a/x.so",)


def test_a_file_that_is_copied_back_is_known_by_its_hash():
    steps = by_pip("a", {FILE: OLD}), by_pip("z", {FILE: SAME_SIZE}), in_site({FILE: OLD})
    assert libraries(read_as("layers", *steps)) == {"a": [FILE], "z": []}


@every_form
def test_the_same_bytes_and_other_files_are_no_overwriting(form):
    steps = [by_pip(name, {FILE: OLD, "engine/notes.txt": name.encode()}) for name in "az"]
    found = read_as(form, *steps)
    assert libraries(found) == {"a": [FILE], "z": [FILE]}
    assert [placement.overwritten for placement in found.placements] == [(), ()]
    assert found.collisions == ()


@every_form
def test_a_recorded_binary_that_is_gone(form):
    files = by_pip("a", {FILE: OLD, "engine/libx.so.1": OLD, "engine/notes.txt": b"x"})
    del files[f"{SITE}/engine/libx.so.1"], files[f"{SITE}/engine/notes.txt"]
    (placement,) = read_as(form, files).placements
    assert placement.missing == (f"{root_of(form)}/{SITE}/engine/libx.so.1",)


@every_form
@pytest.mark.parametrize("record", EGGS)
def test_an_egg_info_owns_its_files_and_no_others(form, record):
    files = in_site(EGGS[record] | {FILE: OLD, "engine2/x.so": LARGER})
    found = libraries(read_as(form, files))
    assert (found["legacy"], len(found)) == ([FILE], 2)


@every_form
@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({EGG: PKG_INFO}, "legacy/_C.so"),
        ({EGG: PKG_INFO}, "legacy.cpython-312-x86_64-linux-gnu.so"),
        ({"legacy-2.0.egg/EGG-INFO/PKG-INFO": PKG_INFO}, "legacy-2.0.egg/fused.so"),
    ],
)
def test_a_single_file_egg_info_and_an_egg(form, files, path):
    found = read_as(form, in_site(files | {path: OLD}))
    assert (libraries(found), found.packages[0].version) == ({"legacy": [path]}, "2.0")


@every_form
@pytest.mark.parametrize("record", EGGS)
@pytest.mark.parametrize("egg_is_last", [False, True])
def test_an_egg_info_and_a_wheel_with_the_same_file(form, record, egg_is_last):
    egg, wheel = in_site(EGGS[record] | {FILE: OLD}), by_pip("wheel", {FILE: SAME_SIZE})
    found = read_as(form, wheel, egg) if egg_is_last else read_as(form, egg, wheel)
    winner, loser = ("legacy", "wheel") if egg_is_last else ("wheel", "legacy")
    assert libraries(found) == {winner: [FILE], loser: []}
    # Import names alone do not say that a package ever had the file.
    is_known = egg_is_last or record == "installed-files"
    assert bool(placements(found)[loser].overwritten) == is_known


def by_conda(name, files):
    rows = [
        {
            "_path": path,
            "path_type": "hardlink",
            "size_in_bytes": len(data),
            "sha256_in_prefix": hashlib.sha256(data).hexdigest(),
        }
        for path, data in files.items()
    ]
    record = {"name": name, "version": "1", "files": list(files), "paths_data": {"paths": rows}}
    files = files | {f"conda-meta/{name}-1-0.json": json.dumps(record).encode()}
    return {f"venv/{path}": data for path, data in files.items()}


@every_form
def test_conda_packages_overwrite_each_other_too(form):
    steps = by_conda("a", {"lib/libx.so": OLD}), by_conda("z", {"lib/libx.so": SAME_SIZE})
    assert libraries(read_as(form, *steps))["z"] == ["lib/libx.so"]


@every_form
@pytest.mark.parametrize("conda_name", ["engine", "py-engine"])
def test_conda_does_not_overwrite_the_python_package_that_it_delivers(form, conda_name):
    # conda patches a binary after its RECORD is written.
    files = by_pip("engine", {FILE: OLD}) | in_site({FILE: LARGER})
    found = read_as(form, by_conda(conda_name, {path[5:]: data for path, data in files.items()}))
    assert libraries(found)["engine"] == [FILE]
    assert not any(placement.overwritten or placement.missing for placement in found.placements)


@every_form
@pytest.mark.parametrize("mode", ["symlink", "hardlink"])
def test_a_package_that_is_linked_from_uvs_cache(form, mode):
    cached, links = {}, {}
    for path, data in by_pip("a", {FILE: OLD}).items():
        kept = path.replace(SITE, "opt/uv/archive-v0/Qx1")
        cached[kept] = data
        links[path] = (
            Symlink("../" * path.count("/") + kept) if mode == "symlink" else Hardlink(kept)
        )
    unused = {"opt/uv/archive-v0/Qx2/x.so": OLD}
    found = read_as(form, cached | unused, links)
    assert [package.title for package in found.packages] == ["a 1.0"]
    assert libraries(found) == {"a": [FILE]}


@every_form
def test_a_hard_link_counts_once_in_each_package(form):
    first = by_pip("a", {"a/x.so": OLD, "a/y.so": OLD})
    second = by_pip("z", {"z/x.so": OLD})
    link = Hardlink(f"{SITE}/a/x.so")
    found = read_as(form, first | in_site({"a/y.so": link}), second | in_site({"z/x.so": link}))
    assert libraries(found) == {"a": ["a/x.so"], "z": ["z/x.so"]}
