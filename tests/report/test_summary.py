import pytest

from tests import builders as b

LINKED = ["libcudnn.so.9", "libcufft.so.11", "libcudart.so.12", "libcublas.so.12"]
FILES = {"demo/_C.so": b.library("sm_90", needed=LINKED)}
WORDS = "CUDA 12 (cuBLAS, cuFFT) and cuDNN 9"


@pytest.mark.parametrize("name", ["text", "markdown", "html"])
def test_a_wheels_needs_come_before_its_outcomes(cli, make_wheel, name):
    output = cli(make_wheel(FILES), "--gpu", "H100", "--format", name).stdout
    assert output.count(f"It needs {WORDS}.") == 1
    assert output.index(WORDS) < output.index("Outcome")
    if name == "html":
        assert output.index(WORDS) < output.index("</header>")


@pytest.mark.parametrize(
    ("linked", "requires", "line"),
    [
        ([], ["torch==2.6.0"], "It was built for torch 2.6.0."),
        (["libcudart.so.12"], ["torch==2.6.0"], "It was built for torch 2.6.0, and needs CUDA 12."),
        (["libcudart.so.12"], ["torch"], "It needs CUDA 12 and PyTorch."),
    ],
)
def test_a_wheel_names_its_torch(cli, make_wheel, linked, requires, line):
    files = {"demo/_C.so": b.library("sm_90", needed=["libtorch.so", *linked])}
    assert cli(make_wheel(files, requires=requires)).stdout.splitlines()[1].strip() == line


@pytest.mark.parametrize("gpus", [[], ["--gpu", "H100"], ["--gpu", "H100,H200"]])
def test_an_installation_says_once_what_it_needs(cli, gpus):
    b.install("site-packages", "demo", FILES)
    assert cli("env", "site-packages", *gpus).stdout.count(f"{WORDS} from the host") == 1
