"""--suggest for packages that do not load."""

import os

import pytest

import kernelscan
from tests import builders as b
from tests.checks.loader import stacks as s
from tests.checks.loader.stacks import SITE, bare_host, install, install_torch
from tests.systems import needs_linux


def suggest(gpu="H100", **options):
    return kernelscan.scan_environment("venv", **options).suggest(gpu)


def publish(index, name, version, files, requires=()):
    index.publish(name.replace("-", "_"), version, files, requires=requires)
    index.links[name] = index.links[name.replace("-", "_")]


@pytest.fixture(autouse=True)
def torch_on_the_index(index):
    publish(index, "nvidia-cublas-cu12", "1.0", s.cublas())
    publish(index, "torch", "2.6.0", s.torch(), ["nvidia-cublas-cu12"])
    newer = s.torch(s.NEW_SYMBOL, targets="sm_90 sm_120")
    publish(index, "torch", "2.9.1", newer, ["nvidia-cublas-cu12"])


def test_an_extension_moves_to_the_installed_torch_and_not_torch_to_it(index):
    install_torch()
    for version, symbol in (("1", s.OLD_SYMBOL), ("2", s.NEW_SYMBOL), ("3", s.NEW_SYMBOL)):
        publish(index, "novel", version, s.extension(symbol, "novel"), ["torch"])
    install("novel", s.extension(s.NEW_SYMBOL, "novel"), "3", ["torch"])
    assert suggest().requirements == ("novel==1",)


def test_a_new_torch_is_not_proposed_if_an_extension_would_not_load_with_it(index):
    install_torch()
    old, new = (s.extension(x, "novel", targets="sm_120") for x in (s.OLD_SYMBOL, s.NEW_SYMBOL))
    publish(index, "novel", "1", old, ["torch"])
    install("novel", old, "1", ["torch"])
    suggestion = suggest("RTX 5090")
    assert suggestion.command is None
    assert "torch 2.9.1 would work, but novel 1 will not load with it" in suggestion.message
    publish(index, "novel", "2", new, ["torch"])
    assert suggest("RTX 5090").requirements == ("torch==2.9.1", "novel==2")


def test_the_extra_that_brings_the_libraries(index):
    extras = ['nvidia-cublas-cu12; extra == "cuda"']
    publish(index, "onnxruntime-gpu", "1.23.2", s.onnxruntime(), extras)
    install("onnxruntime_gpu", s.onnxruntime(), "1.23.2", extras)
    assert "if the host has CUDA 12 (cuBLAS)" in suggest().message
    suggestion = suggest(library_path=[bare_host()[1]])
    assert suggestion.requirements == ("onnxruntime_gpu[cuda]==1.23.2",)
    assert "only if the program calls onnxruntime.preload_dlls()" in suggestion.message


def test_the_twin_is_removed_and_the_other_reinstalled(index):
    publish(index, "onnxruntime-gpu", "1.23.2", s.onnxruntime())
    install("onnxruntime_gpu", s.onnxruntime(), "1.23.2")
    install("onnxruntime", s.onnxruntime(needed=()), "1.23.2")
    removal, reinstall = suggest().command.split(" && ")
    assert removal.endswith("pip uninstall -y onnxruntime")
    assert reinstall.endswith("--force-reinstall --no-deps onnxruntime-gpu==1.23.2")


@needs_linux("the export")
def test_a_folder_is_taken_off_the_path():
    install("torch", s.torch(), "2.5.1", ["nvidia-cublas-cu12", "nvidia-nvjitlink-cu12"])
    install("nvidia_cublas_cu12", s.cublas(jitlink=4))
    install("nvidia_nvjitlink_cu12", {"nvidia/nvjitlink/lib/libnvJitLink.so.12": s.jitlink(4)})
    b.write("old/libnvJitLink.so.12", s.jitlink(1))
    suggestion = suggest(library_path=["old", SITE])
    assert suggestion.command == f"export LD_LIBRARY_PATH={os.path.abspath(SITE)}"
