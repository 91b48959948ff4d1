"""Judging AMD code: one bundle, a package, and what the report then says."""

import pytest

import kernelscan
from kernelscan.report import FORMATS
from tests import builders as b
from tests import rocm_builders as r
from tests.corpus import rows

RESULTS = rows(r.TRUTH / "results.csv")
SAMPLE = b.sample("rocm_build")
CK = "_ZN2ck15kernel_gemm_xdlEv"


def check(files, gpu, **options):
    return kernelscan.scan(b.wheel(files)).check(gpu, **options)


def rules(verdict):
    return {finding.rule for finding in verdict.findings}


@pytest.mark.parametrize("file", sorted({row["file"] for row in RESULTS}))
def test_the_recorded_choices(file):
    package = kernelscan.scan(r.TRUTH / file)
    for row in (row for row in RESULTS if row["file"] == file):
        verdict, choices = package.check(row["device_isa"]), row["current_rocm_by_source"].split()
        if choices == ["uncertain"]:
            assert any(f.inferred and f.severity != "note" for f in verdict.findings), row
            continue
        lacking, compiled = choices.count("none"), choices.count("spirv")
        assert verdict.modules == (len(choices) - lacking - compiled, 0, compiled, lacking), row
        broken = "fails" if lacking == len(choices) else "partial"
        assert verdict.outcome == (broken if lacking else "jit" if compiled else "native"), row
        unmeasured = {
            f.rule for f in verdict.findings if f.inferred and "not measured" in f.message
        }
        marks = {"generic": {"generic-target"}, "spirv": {"spirv-jit"}}
        assert unmeasured == marks.get(choices[0], set()), row


@pytest.mark.parametrize("release", ["5.2", "6.0", "6.3"])
def test_what_a_measured_runtime_refused_never_passes_on_it(release):
    column = next(name for name in RESULTS[0] if name.startswith(f"hip_{release}"))
    packages = {file: kernelscan.scan(r.TRUTH / file) for file in {row["file"] for row in RESULTS}}
    tried = [row for row in RESULTS if row["loads"] != "unknown" and row[column] != "no device"]
    wrong = [
        (row["file"], row["device_isa"], row[column])
        for row in tried
        if bool(packages[row["file"]].check(f"{row['device_isa']}@{release}"))
        != (set(row[column].split()) == {"hipSuccess"})
    ]
    assert (wrong, len(tried) > 100) == ([], True)


def test_a_pass_claims_only_that_there_is_code(cli):
    result = cli(SAMPLE, "--gpu", "RX 7900 XTX")
    assert result.exit_code == 0
    assert "has code for this GPU" in result.stdout.splitlines()[-1]


def test_a_failure_names_the_error_and_the_build_flag(cli):
    result = cli(SAMPLE, "--gpu", "Radeon 8060S")
    text = " ".join(result.stdout.split())
    assert result.exit_code == 1
    assert '"invalid device function"' in text
    assert 'add "gfx1151" to PYTORCH_ROCM_ARCH' in text


@pytest.mark.parametrize(
    ("targets", "gpu", "value"),
    [
        ("gfx1030", "gfx1031", "10.3.0"),
        ("gfx1100", "gfx1103", "11.0.0"),
        ("gfx1100", "gfx1031", None),
        ("gfx1030", "gfx1010", None),
        ("gfx1030", "gfx1036", None),
        ("gfx1100", "gfx1101", None),
        ("gfx1100", "gfx1151", None),
        ("gfx900", "gfx90c", None),
    ],
)
def test_an_override_is_offered_only_where_it_is_known_to_work(targets, gpu, value):
    text = str(check({"x.so": r.library(targets)}, gpu))
    assert f"HSA_OVERRIDE_GFX_VERSION={value}" in text if value else "OVERRIDE" not in text


def test_windows_is_offered_no_override():
    verdict = check({"x.dll": b.pe({".hip_fat": r.section("gfx1030")})}, "gfx1031")
    assert (verdict.outcome, "OVERRIDE" in str(verdict)) == ("fails", False)


def test_an_assumed_feature_is_mentioned_only_where_it_decides():
    verdict = check({"x.so": r.library("gfx90a:xnack+")}, "MI250X")
    assert (verdict.outcome, "assumed-feature" in rules(verdict)) == ("fails", True)
    assert "HSA_XNACK=1" in str(verdict)
    assert not check({"x.so": r.library("gfx90a:xnack+")}, "MI250X:xnack+").findings
    assert not check({"x.so": r.library("gfx90a")}, "MI250X").findings
    ecc = {"x.so": r.library("gfx906:sramecc+")}
    assert (bool(check(ecc, "MI50")), bool(check(ecc, "Radeon VII"))) == (True, False)


@pytest.mark.parametrize(
    ("bundle", "needed", "oldest", "last"),
    [
        (r.bundle("gfx90a", version=4), [], "4.1", None),
        (r.bundle("gfx90a", version=6), [], "6.2", None),
        (r.packed(r.bundle("gfx90a"), 2), ["libamdhip64.so.6"], "6.2", 6),
        (r.packed(r.bundle("gfx90a"), 3), [], "6.4", None),
        (r.bundle("gfx90a"), ["libamdhip64-0a1b2c3d.so.6"], "6.0", 6),
        (r.bundle("gfx90a"), ["libamdhip64.so.7"], "7.0", None),
    ],
    ids=range(6),
)
def test_the_release_that_a_library_needs(report, make_wheel, bundle, needed, oldest, last):
    wheel = make_wheel({"x.so": r.library(bundle, needed=needed)})
    (package,) = report(wheel, "--gpu=MI210")["packages"]
    for said in (package["verdicts"][0], package["rocm_libraries"][0]):
        assert (said["minimum_rocm"], said["last_rocm_major"]) == (oldest, last)


def test_the_hosts_release_counts_unless_the_package_brings_a_runtime():
    files = {"x.so": r.library("gfx90a", needed=["libamdhip64.so.6"])}
    outcomes = [check(files, f"MI210@{release}").outcome for release in ("5.7", "rocm6.4.1", "7.0")]
    assert outcomes == ["fails", "native", "fails"]
    assert rules(check(files, "MI210@7.0")) == {"wrong-rocm"}
    assert check(files | {"lib/libamdhip64.so": b.elf({})}, "MI210@7.0")


BUILDS = {
    "bnb/libbnb_rocm64.so": r.library("gfx90a"),
    "bnb/libbnb_rocm72.so": r.library("gfx90a gfx950"),
    "bnb/libbnb_rocm714.so": r.library("gfx90a gfx950 gfx1031"),
}


def test_builds_for_each_release_are_alternatives():
    verdict = check(BUILDS, "gfx1031")
    assert (verdict.outcome, verdict.minimum_rocm) == ("native", "7.14")
    assert [(f.rule, f.severity) for f in verdict.findings] == [
        ("alternative-libraries", "warning")
    ]
    assert check(BUILDS, "gfx90a").minimum_rocm == "6.4"
    assert check(BUILDS, "gfx1031", strict=True).outcome == "partial"


@pytest.mark.parametrize(
    ("gpu", "runs"),
    [("gfx1031@7.2", False), ("gfx1031@7.15", True), ("gfx950@7.0", True), ("gfx90a@10.0", False)],
)
def test_a_named_release_chooses_the_build(gpu, runs):
    assert bool(check(BUILDS, gpu)) == runs


def test_the_advice_names_the_release_whose_build_would_do():
    assert "use ROCm 7.14" in str(check(BUILDS, "gfx1031@6.4"))


@pytest.mark.parametrize("vendored", ["tf/include/rocm/lib/librocblas.so", "tf.libs/libother.so"])
def test_a_vendored_library_hides_no_gap(vendored):
    files = {
        "tf/_own.so": r.library("gfx900", needed=[vendored.rpartition("/")[2]]),
        vendored: r.library(*["gfx803 gfx900 gfx1100"] * 5),
    }
    assert check(files, "RX 580").outcome == "fails"
    assert check(files | {"tf/_own.so": r.library("gfx942")}, "MI300X").outcome == "partial"


def test_a_dead_extension_beside_a_working_one_is_partial():
    files = {"a/_one.so": r.library("gfx90a gfx1100"), "a/_two.so": r.library("gfx90a")}
    assert check(files, "gfx1100").outcome == "partial"
    files["a/tests/_two.so"] = files.pop("a/_two.so")
    assert check(files, "gfx1100").outcome == "native"


def test_bare_objects_are_one_for_each_gpu():
    files = {f"hsa/{gpu}/k.co": r.code_object(gpu) for gpu in ("gfx942", "gfx950")}
    assert [check(files, gpu).outcome for gpu in ("MI300X", "MI210")] == ["native", "fails"]
    assert check(files, "MI300X", strict=True).outcome == "partial"
    assert check(files | {"_C.so": r.library("gfx90a")}, "MI210").outcome == "native"


@pytest.mark.parametrize(
    ("odd", "outcome"),
    [
        (r.bundle("gfx942 gfx950", kernels=[CK]), "native"),
        (r.bundle("gfx942 gfx950", kernels=["other"]), "partial"),
        (r.bundle("gfx942 gfx1201", kernels=[CK]), "partial"),
        (r.bundle("gfx950"), "native"),
        (r.bundle("gfx942"), "partial"),
        (r.bundle("gfx950", kernels=()), "partial"),
    ],
    ids=range(6),
)
def test_which_bundles_are_for_other_gpus(odd, outcome):
    assert check({"x.so": r.library("gfx942 gfx1100", odd)}, "gfx1100").outcome == outcome


DATA = {
    "Tensile": {
        "t/rocblas/library/TensileLibrary_lazy_gfx1100.dat": b"\x81",
        "t/rocblas/library/Kernels.so-000-gfx1100.hsaco": r.code_object("gfx1100"),
    },
    "AOTriton": {"t/aotriton.images/amd-gfx110x/flash/attn_fwd/a.aks2": b"AKS2"},
    "kpack": {"t/.kpack/blas_gfx1100": b"KPAK\1\0\0\0" + bytes(8)},
    "moved out": {"t/x.so": b.elf({".hip_fatbin": bytes(99), ".rocm_kpack_ref": b"\x80"})},
    "was moved": {"t/x.dll": b.pe({".hip_fat": bytes(99)})},
}


@pytest.mark.parametrize("word", DATA)
def test_data_files_are_named_and_never_passed(report, cli, make_wheel, word):
    (package,) = report(make_wheel(DATA[word]), "--gpu=gfx1100", exit_code=1)["packages"]
    (verdict,) = package["verdicts"]
    assert (verdict["outcome"], package["rocm_libraries"]) == ("no-cuda-code", [])
    assert any(f["rule"] == "not-judged" and word in f["message"] for f in verdict["findings"])
    beside_code = make_wheel(DATA[word] | {"t/_C.so": r.library("gfx1100")})
    assert "1 part not judged" in cli(beside_code, "--gpu=gfx1100").stdout.splitlines()[-1]
    assert cli(beside_code, "--gpu=gfx1100", "--strict").exit_code == 1


@pytest.mark.parametrize("word", ["Tensile", "AOTriton"])
def test_data_that_leaves_the_gpu_out_says_so(word):
    files = DATA[word] | {"t/_C.so": r.library("gfx90a gfx1100")}
    assert "and not gfx90a" in str(check(files, "gfx90a"))
    assert "and not" not in str(check(files, "gfx1100"))


@pytest.mark.parametrize(
    ("wheel", "gpu", "words"),
    [
        ("runs_everywhere", "MI300X", "is a CUDA build"),
        ("rocm_build", "H100", "is a ROCm build"),
        ("cpu_only", "MI300X", "no ROCm code"),
    ],
)
def test_another_vendors_package_says_just_that(cli, report, wheel, gpu, words):
    assert words in cli(b.sample(wheel), "--gpu", gpu).stdout.splitlines()[-1]
    (verdict,) = report(b.sample(wheel), "--gpu", gpu, exit_code=1)["packages"][0]["verdicts"]
    assert (verdict["outcome"], len(verdict["findings"])) == ("no-cuda-code", 1)


def test_a_rocm_wheel_without_kernels_is_not_called_cpu_only(cli, make_wheel):
    linked = make_wheel({"x.so": b.elf({}, needed=["libmigraphx_c.so.3"])})
    assert "built for ROCm" in cli(linked).stdout
    assert cli(linked, "--gpu=MI300X").exit_code == 1
    makes_its_own = make_wheel({"x.so": b.elf({".rodata": b"hipModuleLoadData\0" * 2})})
    result = cli(makes_its_own, "--gpu=MI300X")
    assert (result.exit_code, "not judged" in result.stdout) == (0, True)


def test_an_unknown_stall_does_not_pass_a_limit(cli):
    flags = r.TRUTH / "spirv_and_exact.so", "--max-stall=1000"
    assert [cli(*flags, "--gpu", gpu).exit_code for gpu in ("gfx1100", "gfx1201")] == [0, 1]


def test_without_a_gpu_every_amd_processor_is_shown(cli, report):
    (package,) = report(SAMPLE)["packages"]
    runs = [row["target"] for row in package["rocm_matrix"] if row["outcome"] == "native"]
    assert runs == list(package["rocm_libraries"][0]["targets"])
    assert "gfx1031" in cli(SAMPLE).stdout


@pytest.mark.parametrize("output", FORMATS)
def test_a_target_from_the_input_stays_text(cli, make_wheel, output):
    wheel = make_wheel({"x.so": r.library("gfx90a gfx1<script>\x1b[2J")})
    result = cli(wheel, "--gpu=gfx1100,H100", "-v", "--format", output)
    assert (result.exit_code, "\x1b" in result.stdout, "gfx1100" in result.stdout) == (
        1,
        False,
        True,
    )
    assert output not in ("html", "junit") or "<script>" not in result.stdout


def test_the_page_shows_no_build_as_passing_that_was_not_judged(cli, make_wheel):
    page = cli(make_wheel(BUILDS), "--gpu=gfx1031@6.4", "--format=html").stdout
    matrix = page[page.index('class="matrix"') :].partition("</table>")[0]
    assert ("2 other builds" in matrix, "native" in matrix) == (True, False)


def test_a_library_that_torch_does_without_is_a_note():
    files = {"torch/lib/libtorch_hip.so": r.library("gfx942 gfx1030")}
    files["torch/lib/libhipblaslt.so"] = r.library("gfx942")
    verdict = check(files, "RX 6800")
    assert (verdict.outcome, rules(verdict)) == ("native", {"on-demand-library"})
    assert check(files, "RX 6800", strict=True).outcome == "partial"


def test_a_generic_target_comes_before_spirv():
    assert check({"x.so": r.library("amdgcnspirv gfx11-generic")}, "gfx1101").outcome == "native"


@pytest.mark.parametrize("payload", [b"", b"BC\xc0\xde" + bytes(99)], ids=["empty", "bitcode"])
def test_an_entry_without_machine_code_is_none(payload):
    entries = {
        "hip-amdgcn-amd-amdhsa--gfx90a": r.code_object(),
        "hip-amdgcn-amd-amdhsa--gfx1100": payload,
    }
    files = {"x.so": r.library(r.joined(entries))}
    assert [check(files, gpu).outcome for gpu in ("gfx90a", "gfx1100")] == ["native", "fails"]


def test_a_bundle_among_the_data_is_for_every_gpu():
    data = b.elf({".rodata": r.bundle("gfx90a gfx942"), ".hip_fatbin": r.section("gfx942 gfx1100")})
    assert check({"x.so": data}, "gfx1100").outcome == "partial"


def test_without_sections_every_bundle_is_taken_as_registered():
    stripped = b.patched(b.patched(r.truth("two_units.so"), 40, "<Q", 0), 60, "<H", 0)
    assert check({"x.so": stripped}, "gfx1100").outcome == "partial"


def test_where_nothing_runs_nothing_is_excused():
    verdict = check({"k.co": r.code_object("gfx942"), "_C.so": r.library("gfx90a")}, "gfx1100")
    assert [finding.rule for finding in verdict.findings] == ["no-kernel-image"] * 2


@pytest.mark.parametrize(
    ("major", "error"), [(5, "hipErrorNoBinaryForGpu"), (6, "invalid device function")]
)
def test_the_error_is_that_of_the_linked_runtime(major, error):
    files = {"x.so": r.library("gfx90a", needed=[f"libamdhip64.so.{major}"])}
    assert check(files, "gfx1100").findings[0].error == error


def test_a_compiler_for_both_vendors_is_no_cuda_build():
    loader = {"t/_C.so": b.elf({".rodata": b"hipModuleLoadData\0" * 2})}
    assert check(loader | {"t/ptxas": b.ptxas("12.8")}, "MI300X").summary == "not judged"
    assert "CUDA build" in check(loader | {"t/_k.so": b.library("sm_90")}, "MI300X").summary
