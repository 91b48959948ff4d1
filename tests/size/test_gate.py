"""max-size, growth in a diff, and variant labels."""

import pytest

import kernelscan
from tests import builders as b
from tests.size.wheels import MODULES, NOISE, saved, wheel


@pytest.mark.parametrize(
    ("size", "count"),
    [("100MB", 10**8), ("100 MiB", 100 << 20), ("1.5gb", 15 * 10**8), (1234, 1234)],
)
def test_sizes_as_people_type_them(size, count):
    assert kernelscan.Policy(max_size=size).max_bytes == count


def test_the_flag_the_setting_and_the_policy(cli):
    size = len(wheel())
    assert [cli(saved(), f"--max-size={n}").exit_code for n in (size, size - 1)] == [0, 1]
    assert not kernelscan.Policy(max_size=size - 1).check(saved())
    b.write("pyproject.toml", '[tool.kernelscan]\nmax-size = "0.1MB"\n')
    result = cli(saved())
    assert (result.exit_code, "over the limit of 0.1 MB" in result.stdout) == (1, True)
    assert cli(saved(), "--max-size=1MB").exit_code == 0


def test_a_folder_of_libraries_has_no_size_to_pass_with(cli):
    b.write("folder/k.so", b.library("sm_80"))
    assert cli("folder", "--max-size=1GB").exit_code == 1


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_diff_says_where_the_growth_came_from(cli, report, is_saved):
    old = saved("sm_80", "demo-0.9-py3-none-linux_x86_64.whl")
    if is_saved:
        cli("size", old, "--format=json", "-o", old := "old.json")
    new = saved("sm_80 sm_90")
    size = report("diff", old, new)["packages"][0]["diff"]["size"]
    target, library = size["targets"][0], size["libraries"][0]
    assert (target["name"], target["old"], library["name"]) == ("sm_90", 0, "k.so")
    assert target["new"] == pytest.approx(MODULES * NOISE["sm_90"], rel=0.02)
    assert "The wheel grew by 0.1 MB" in cli("diff", old, new).stdout


@pytest.mark.parametrize("middle", ["1.0", "1.0-2"])
def test_a_variant_label_is_no_part_of_the_tags(middle):
    package = kernelscan.scan(saved(name=f"demo-{middle}-cp312-cp312-linux_x86_64-cu128.whl"))
    assert (package.tag, package.variant) == ("cp312-cp312-linux_x86_64", "cu128")


def test_variants_are_compared_with_their_own_kind(cli, report):
    for folder in ("old", "new"):
        saved("sm_75", f"{folder}/demo-1.0-py3-none-linux_x86_64-cu126.whl")
        saved("sm_90", f"{folder}/demo-1.0-py3-none-linux_x86_64-cu130.whl")
    assert cli("diff", "old", "new").exit_code == 0
    assert report("new")["findings"] == []


def test_a_variant_with_its_dependencies(index, report):
    index.publish("base", "1.0", {"x.so": b.library("sm_80")})
    index.publish("more", "1.0", {})
    requires = ["base", "more; extra == 'more'"]
    data = b.wheel({"y.so": b.library("sm_90")}, requires=requires)
    b.write(name := "demo-1.0-py3-none-any-cu128.whl", data)
    document = report(name, "--with-deps")
    assert sorted(package["name"] for package in document["packages"]) == ["base", "demo"]
