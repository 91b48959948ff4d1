"""The file tree of an installation, and where its packages lie in it."""

import hashlib
import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelscan
from kernelscan.model.installation import InstalledSet
from tests import builders as b
from tests.images import Symlink
from tests.sources.trees import FORMS, SITE, by_pip, placements, read_as, root_of

LIBRARY = b.library("sm_90", soname="libx.so.1", needed=["libc.so.6"])
SYSTEM = {
    "usr/lib/libsystem.so.1.2": b.elf({}, soname="libsystem.so.1"),
    "usr/lib/libsystem.so.1": Symlink("libsystem.so.1.2"),
    "usr/lib/libcut.so": LIBRARY[:300],
    "usr/lib/loop": Symlink("loop"),
    "lib": Symlink("usr/lib"),
    "etc/ld.so.conf": b"/usr/lib\n",
    "etc/ld.so.cache": b"glibc-ld.so.cache1.1\xff\0",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_tree_answers_for_files_that_no_package_has(form):
    installation = read_as(form, SYSTEM, by_pip("a", {"a/x.so": LIBRARY}))
    tree, root = pickle.loads(pickle.dumps(installation)).tree, root_of(form)
    link, real = f"{root}/lib/libsystem.so.1", f"{root}/usr/lib/libsystem.so.1.2"
    assert tree.real_path(link) == tree.real_path(f"{root}/lib/../lib/libsystem.so.1") == real
    assert (tree.binary(link).path, tree.binary(link).soname) == (real, "libsystem.so.1")
    assert tree.size(link) == len(SYSTEM["usr/lib/libsystem.so.1.2"])
    assert tree.names(f"{root}/lib") == ["libcut.so", "libsystem.so.1", "libsystem.so.1.2", "loop"]
    paths = link, f"{root}/lib", f"{root}/lib/loop", f"{root}/lib/absent"
    assert [tree.is_file(path) for path in paths] == [True, False, False, False]
    assert [tree.is_folder(path) for path in paths] == [False, True, False, False]
    for name in ("etc/ld.so.conf", "etc/ld.so.cache"):
        assert (tree.read(f"{root}/{name}"), tree.binary(f"{root}/{name}")) == (SYSTEM[name], None)
    with pytest.raises(kernelscan.ReadError, match="libcut"):
        tree.binary(f"{root}/lib/libcut.so")


def binary_paths(installation):
    """The tree's path of every package's binary, once the tree is seen to have it there."""
    paths = set()
    for package, placement in zip(installation.packages, installation.placements, strict=True):
        for binary in package.binaries:
            path = placement.path_of(binary.path)
            assert installation.tree.binary(path) == replace(binary, path=path)
            paths.add(path)
    return paths


@pytest.mark.parametrize("form", FORMS)
def test_a_placement_leads_to_each_binary(form):
    files = by_pip("a", {"a/x.so": LIBRARY, "../../../bin/tool": b.library("sm_80")})
    installation = read_as(form, files | {f"{SITE}/stray/y.so": b.library("sm_75")})
    site = f"{root_of(form)}/{SITE}"
    assert placements(installation)["a"].base == site
    assert binary_paths(installation) == {
        f"{site}/a/x.so",
        f"{site}/stray/y.so",
        f"{root_of(form)}/venv/bin/tool",
    }


@pytest.mark.parametrize(
    ("platform", "site", "scripts"),
    [
        ("linux_x86_64", "/(venv)/lib/python3/site-packages", "/(venv)/bin"),
        ("win_amd64", "/(venv)/Lib/site-packages", "/(venv)/Scripts"),
    ],
)
def test_wheels_lie_where_an_installer_would_put_them(make_wheel, platform, site, scripts):
    inner = "platlib/a/y.so", "purelib/a/z.so", "scripts/tool", "data/lib/libw.so"
    files = {"a/x.so": LIBRARY} | {f"a-1.0.data/{path}": LIBRARY for path in inner}
    first = kernelscan.scan(make_wheel(files, "a", tag=f"py3-none-{platform}"))
    second = kernelscan.scan(make_wheel({"a/y.so": LIBRARY}, "z", tag=f"py3-none-{platform}"))
    wheels = InstalledSet("wheels", (first, second))
    in_site = {f"{site}/a/{name}.so" for name in "xyz"}
    assert binary_paths(wheels) == in_site | {f"{scripts}/tool", "/(venv)/lib/libw.so"}
    assert wheels.tree.names(f"{site}/a/../a") == ["x.so", "y.so", "z.so"]
    assert wheels.collisions == ((f"{site}/a/y.so", (0, 1)),)
    assert wheels.with_packages([first]).collisions == ()


@pytest.mark.parametrize("form", FORMS)
def test_a_wheel_takes_the_place_of_an_installed_package(make_wheel, form):
    steps = by_pip("a", {"a/old.so": LIBRARY}), by_pip("z", {"z/x.so": LIBRARY})
    before = read_as(form, SYSTEM, *steps)
    wheel = kernelscan.scan(make_wheel({"a/new.so": LIBRARY, "z/x.so": LIBRARY}, "a", "2.0"))
    after = before.with_packages([wheel, *(p for p in before.packages if p.name != "a")])
    root = root_of(form)
    assert binary_paths(after) >= {f"{root}/{SITE}/a/new.so", f"{root}/{SITE}/z/x.so"}
    assert after.tree.names(f"{root}/{SITE}/a") == ["new.so"]
    assert [each.tree.is_file(f"{root}/{SITE}/a/old.so") for each in (before, after)] == [
        True,
        False,
    ]
    assert after.tree.binary(f"{root}/lib/libsystem.so.1").soname == "libsystem.so.1"
    assert after.collisions == ((f"{root}/{SITE}/z/x.so", (0, 1)),)


TARGETS = ("sm_75", "sm_80", "sm_90", "sm_90a", "sm_120", "compute_75", "compute_90")
GPUS = ("T4", "A100", "H100", "RTX 5090")
MODULES = st.sets(st.sampled_from(TARGETS), min_size=1, max_size=4).map(sorted).map(" ".join)
CONTENTS = st.one_of(
    st.lists(MODULES, min_size=1, max_size=2).map(lambda modules: b.library(*modules)),
    st.sampled_from(
        [b.elf({}), b.elf({".rodata": b"cuModuleLoadData\0" * 2}), b.fatbin("sm_80"), b"text"]
    ),
)
PATHS = st.sampled_from(
    ["{}/_C.so", "{}/lib/libcore.so.1", "{}.libs/libv.so", "{}/tests/libt.so", "{}/k.fatbin"]
)
# Each package's files, and whether it pins the one before it.
PACKAGES = st.lists(
    st.tuples(st.dictionaries(PATHS, CONTENTS, max_size=3), st.booleans()), min_size=1, max_size=3
)


def seen(installation):
    """All that a user is told of an installation's code."""
    packages = {
        p.title: (p.libraries, p.binaries, p.module_loaders, p.unread, p.requires)
        for p in installation.packages
    }
    verdicts = [installation.check(gpu) for gpu in GPUS]
    return packages, [(each.outcome, sorted(each.at_fault), bool(each)) for each in verdicts]


def lock_file(wheels):
    text = 'lock-version = "1.0"\ncreated-by = "test"\n'
    for wheel in map(Path, wheels):
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        text += f'[[packages]]\nname = "{wheel.name.partition("-")[0]}"\n'
        text += f'wheels = [{{path = "{wheel.name}", hashes = {{sha256 = "{digest}"}}}}]\n'
    return text


@settings(max_examples=25)
@given(PACKAGES)
def test_the_same_files_get_the_same_verdict_in_every_form(packages):
    folder = tempfile.mkdtemp(dir=os.getcwd())
    wheels, steps = [], []
    for number, (contents, pins) in enumerate(packages):
        name = f"p{number}"
        files = {path.format(name): data for path, data in contents.items()}
        requires = [f"p{number - 1}==1.0"] if pins and number else []
        wheels.append(f"{folder}/{name}-1.0-py3-none-any.whl")
        b.write(wheels[-1], b.wheel(files, name, "1.0", requires))
        steps.append(by_pip(name, files, requires))
    read_as("venv", *steps, folder=folder)
    read_as("layers", *steps, folder=folder)
    b.write(f"{folder}/pylock.toml", lock_file(wheels))
    expected = seen(kernelscan.Installation(map(kernelscan.scan, wheels)))
    assert seen(kernelscan.scan_environment(f"{folder}/root/venv")) == expected
    assert seen(kernelscan.scan_environment(f"{folder}/root")) == expected
    assert seen(kernelscan.scan_image(f"{folder}/image")) == expected
    assert seen(kernelscan.resolve(f"{folder}/pylock.toml")) == expected
