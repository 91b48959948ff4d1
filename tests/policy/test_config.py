"""What [tool.kernelscan] accepts, and what it says about a mistake."""

from pathlib import Path

import pytest

from kernelscan.errors import KernelscanError, UsageError
from kernelscan.policy.config import find_config


def read(body):
    Path("pyproject.toml").write_text(f"[tool.kernelscan]\n{body}\n")
    return find_config(".")


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("", {}),
        ('gpu = "T4"', {"gpus": ["T4"]}),
        ('gpus = ["T4", 8.6, 90]', {"gpus": ["T4", "8.6", "90"]}),
        ("gpu = []", {"gpus": []}),
        ("driver = 535", {"driver": "535"}),
        ("compat = 13.0", {"compat": "13.0"}),
        ("require = 9.0", {"require": ["9.0"]}),
        ("max_stall = 0", {"max_stall": 0.0}),
        ("forbid_ptx = false\nstrict = true", {"forbid_ptx": False, "strict": True}),
        ('baseline = "lib==1.0"', {"baseline": ["lib==1.0"]}),
    ],
)
def test_values_as_people_write_them(body, values):
    assert read(body).values == values


def test_an_override_replaces_keys_and_adds_ignores():
    config = read(
        'gpu = "T4"\nignore = {rule = "ptx-jit", reason = "a"}\n'
        'overrides = {wheel = "*win*", gpus = "H100", ignore = [{rule = "ptx-jit", reason = 2}]}'
    )
    assert config.for_wheel("x-linux.whl")["gpus"] == ["T4"]
    on_windows = config.for_wheel("x-win32.whl")
    assert on_windows["gpus"] == ["H100"]
    assert [ignore.reason for ignore in on_windows["ignore"]] == ["a", "2"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("drivers = 535", "unknown key 'drivers'; did you mean driver"),
        ("zzz = 1", "the keys are gpu, driver, fail-on"),
        ('wheel = "*"', "unknown key 'wheel'"),
        ("driver = true", "driver must be a string, not True"),
        ("driver = 2026-01-01", "driver must be a string"),
        ('gpu = ["T4", ["H100"]]', "gpu must be a string or a list of strings"),
        ('max_stall = "1m"', "max-stall must be a number of seconds, not '1m'"),
        ("strict = 1", "strict must be true or false"),
        ('ignore = ["ptx-jit"]', "ignore must be a table or a list of tables"),
        ('ignore = {rule = "ptx-jit", reasons = "x"}', "did you mean reason"),
        ('ignore = {reason = "x"}', "an ignore needs a rule"),
        ('overrides = {wheel = "*", fail_on = []}', "fail-on must be a string"),
        ('overrides = {wheel = "*", overrides = []}', "unknown key 'overrides'"),
        ('overrides = {wheel = "*", fleet = "x"}', "cannot be in an override"),
    ],
)
def test_a_mistake_names_its_key(body, message):
    with pytest.raises(UsageError, match=message):
        read(body)


def test_a_broken_file_that_never_names_us_is_passed_over():
    Path("pyproject.toml").write_bytes(b"[tool.other\n\xff")
    assert find_config(".").values == {}


def test_settings_that_powershell_appended_are_not_passed_over():
    appended = '[tool.kernelscan]\ngpu = "T4"\n'.encode("utf-16-le")
    Path("pyproject.toml").write_bytes(b"[project]\n" + appended)
    with pytest.raises(KernelscanError, match=r"line 2 .* save the file as UTF-8"):
        find_config(".")
