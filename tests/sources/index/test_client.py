"""Whole installations, from requirements, requirements files and lock files."""

import hashlib
from pathlib import Path

import pytest

from tests import builders as b
from tests.sources.index.samples import NEW, OLD, outcomes


@pytest.fixture
def stack(index):
    needs = ["blas<2", "winonly; sys_platform == 'win32'", "srconly", "pure"]
    index.publish("app", "1.0", NEW, requires=needs)
    index.publish("blas", "1.0", {"x.so": b.library("sm_80 compute_80")})
    index.publish("blas", "2.0", NEW)
    index.publish("winonly", "1.0", OLD)
    index.publish("pure", "1.0", {})
    index.add("srconly-1.0.tar.gz", b"never fetched")
    return index


def test_with_deps(stack, report, make_wheel):
    document = report("app", "--with-deps", "--gpu=5090", "--platform=linux_x86_64")
    assert outcomes(document) == {
        "blas 1.0": "jit",
        "app 1.0": "native",
        "pure 1.0": "no-cuda-code",
    }
    assert document["overall"][0]["outcome"] == "jit"
    assert "srconly was not judged" in document["findings"][0]["message"]
    assert not any("srconly" in path for path in stack.downloads)
    local = make_wheel(NEW, tag="py3-none-any", requires=["app"])
    document = report(local, "--with-deps", "--gpu=5090", "--platform=win_amd64", exit_code=1)
    assert document["overall"][0]["at_fault"] == ["winonly 1.0"]
    assert "demo 1.0" in outcomes(document)


def test_a_conflict_is_an_error(stack, cli):
    result = cli("app", "blas==2.0", "--with-deps")
    assert (result.exit_code, "cannot resolve" in result.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_builds_nothing(stack, report, monkeypatch, encoding):
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("INDEX", stack.url)
    Path("project").mkdir()
    Path("project/setup.py").write_text(f"open({str(Path('built').absolute())!r}, 'w')")
    Path("more.txt").write_text("pure\nwinonly ; python_version < '3'\n")
    Path("pins.txt").write_text("blas<2\n")
    lines = [
        "--index-url ${INDEX}",
        "# comment",
        "-r more.txt",
        "-c pins.txt",
        "blas \\",
        "  --config-settings=a=b  # why",
    ]
    lines += ["-e ./project", "./project", f"tool @ git+{stack.root}/tool.git"]
    Path("requirements.txt").write_bytes("\r\n".join(lines).encode(encoding))
    document = report("-r", "requirements.txt", "--gpu=5090")
    assert outcomes(document) == {"blas 1.0": "jit", "pure 1.0": "no-cuda-code"}
    assert {finding["message"].split()[0] for finding in document["findings"]} == {
        "./project",
        "tool",
    }
    assert not Path("built").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb = 1", "line 2"),
        ("-r r.txt", "itself"),
        ("--index-ulr x", "--index-url"),
        ("", "nothing to scan"),
    ],
)
def test_a_bad_requirements_file(cli, text, cause):
    Path("r.txt").write_text(text)
    result = cli("-r", "r.txt")
    assert (result.exit_code, cause in result.stderr) == (2, True)


PYLOCK = """lock-version = "1.0"
created-by = "test"
[[packages]]
name = "blas"
version = "1.0"
wheels = [{{ url = "{blas}", hashes = {{ sha256 = "{blas_hash}" }} }}]
[[packages]]
name = "winonly"
version = "1.0"
marker = "sys_platform == 'win32'"
wheels = [{{ url = "{winonly}", hashes = {{ sha256 = "{winonly_hash}" }} }}]
[[packages]]
name = "srconly"
version = "1.0"
sdist = {{ url = "{root}/files/srconly-1.0.tar.gz", hashes = {{ sha256 = "00" }} }}
"""
UV_LOCK = """version = 1
[[package]]
name = "project"
source = {{ virtual = "." }}
dependencies = [
    {{ name = "blas", extra = ["more"] }},
    {{ name = "winonly", marker = "os_name == 'nt'" }},
]
[[package]]
name = "blas"
version = "1.0"
source = {{ registry = "{root}/simple" }}
wheels = [{{ url = "{blas}", hash = "sha256:{blas_hash}" }}]
optional-dependencies = {{ more = [{{ name = "srconly" }}] }}
[[package]]
name = "winonly"
version = "1.0"
source = {{ registry = "{root}/simple" }}
wheels = [{{ url = "{winonly}", hash = "sha256:{winonly_hash}" }}]
[[package]]
name = "srconly"
version = "1.0"
source = {{ registry = "{root}/simple" }}
sdist = {{ url = "{root}/files/srconly-1.0.tar.gz" }}
"""


@pytest.mark.parametrize(
    ("name", "template"), [("pylock.toml", PYLOCK), ("uv.lock", UV_LOCK)], ids=["pylock", "uv"]
)
def test_lock_files(stack, report, name, template):
    values = {"root": stack.root}
    for project in ("blas", "winonly"):
        file_name = f"{project}-1.0-py3-none-any.whl"
        values[project] = f"{stack.root}/files/{file_name}"
        values[f"{project}_hash"] = hashlib.sha256(stack.files[file_name]).hexdigest()
    Path(name).write_text(template.format(**values))
    document = report("-r", name, "--gpu=5090", "--platform=linux_x86_64")
    assert outcomes(document) == {"blas 1.0": "jit"}
    assert document["findings"][0]["message"].startswith("srconly 1.0 was not judged")
    assert "winonly 1.0" in outcomes(
        report("-r", name, "--gpu=5090", "--platform=win_amd64", exit_code=1)
    )


@pytest.mark.parametrize("static_metadata", [True, False])
def test_a_dependency_on_a_source_folder_is_never_built(stack, cli, make_wheel, static_metadata):
    Path("tool").mkdir()
    Path("tool/setup.py").write_text(f"open({str(Path('built').absolute())!r}, 'w')")
    if static_metadata:
        Path("tool/pyproject.toml").write_text('[project]\nname = "tool"\nversion = "1"')
    needs = [f"tool @ {Path('tool').absolute().as_uri()}"]
    result = cli(make_wheel(NEW, tag="py3-none-any", requires=needs), "--with-deps", "--gpu=5090")
    assert not Path("built").exists()
    assert (result.exit_code, "tool was not judged" in result.stdout) == (0, True), result.output


def test_a_lock_names_what_was_left_out(stack, report, cli):
    url = f"{stack.root}/files/winonly-1.0-py3-none-any.whl"
    digest = hashlib.sha256(stack.files["winonly-1.0-py3-none-any.whl"]).hexdigest()
    Path("pylock.toml").write_text(
        'lock-version = "1.0"\ncreated-by = "test"\nextras = ["gpu"]\n'
        'dependency-groups = ["bench"]\n[[packages]]\nname = "winonly"\nversion = "1.0"\n'
        "marker = \"'gpu' in extras or 'bench' in dependency_groups\"\n"
        f'wheels = [{{ url = "{url}", hashes = {{ sha256 = "{digest}" }} }}]\n'
    )
    Path("uv.lock").write_text(
        'version = 1\n[[package]]\nname = "app"\nsource = { virtual = "." }\n'
        'optional-dependencies = { gpu = [{ name = "winonly" }] }\n'
        'dev-dependencies = { bench = [{ name = "winonly" }] }\n'
        f'[[package]]\nname = "winonly"\nversion = "1.0"\nsource = {{ registry = "{stack.url}" }}\n'
        f'wheels = [{{ url = "{url}" }}]\n'
    )
    for lock in ("pylock.toml", "uv.lock"):
        assert "--extra gpu, --group bench" in cli("-r", lock).stderr
        for flag, other in (("--extra=GPU", "--group bench"), ("--group=bench", "--extra gpu")):
            document = report("-r", lock, flag, "--gpu=5090", exit_code=1)
            assert document["findings"][0]["message"].endswith(f"left out: {other}.")
        assert "did you mean gpu" in cli("-r", lock, "--extra=gpus").stderr
