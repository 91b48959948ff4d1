import json

import pytest

from tests import builders as b
from tests.link_builders import dll


def linking(*needed, path="demo/_C.so"):
    return {path: b.library("sm_90", needed=needed)}


@pytest.fixture
def new_needs(report, make_wheel):
    def compare(old, new):
        document = report("diff", make_wheel(old), make_wheel(new, version="2.0"))
        return [need["library"] for need in document["packages"][0]["diff"]["new_needs"]]

    return compare


def test_a_new_need_is_a_warning_against_a_saved_report(report, make_wheel):
    b.write("old.json", json.dumps(report(make_wheel(linking("libcudart.so.12")))))
    files = linking("libcudart.so.12", "libcublas.so.12", "libcufft.so.11", "libcudnn.so.9")
    (package,) = report(make_wheel(files, version="2.0"), "--baseline", "old.json")["packages"]
    cuda, cudnn = package["findings"]
    assert (cuda["rule"], cuda["severity"]) == ("new-dependency", "warning")
    assert "needs CUDA 12 (cuBLAS, cuFFT) from outside, which demo 1.0 did not" in cuda["message"]
    assert cudnn["library"] == "libcudnn.so.9"
    assert len(package["diff"]["new_needs"]) == 3


def test_another_major_version_is_new_and_a_dropped_need_is_not(new_needs):
    old = linking("libcudnn.so.8", "libnccl.so.2")
    assert new_needs(old, linking("libcudnn.so.9")) == ["libcudnn.so.9"]


def test_another_file_of_the_same_product_is_not_new(new_needs):
    new = linking("libcublas.so.12", "libcublasLt.so.12")
    assert new_needs(linking("libcublas.so.12"), new) == []


def test_a_further_build_is_no_new_need_until_the_old_one_goes(new_needs):
    old = linking("libcublas.so.12", path="demo/libq_cuda128.so")
    added = linking("libcublas.so.13", path="demo/libq_cuda130.so")
    assert new_needs(old, old | added) == []
    assert new_needs(old, added) == ["libcublas.so.13"]


@pytest.mark.parametrize(("reader", "count"), [(1, 0), (5, 1), (6, 2)])
def test_only_what_an_old_reader_could_see_is_new(report, make_wheel, reader, count):
    kernels = {"demo/kernels.dll": b.dll("sm_90")}
    saved = report(make_wheel(kernels))
    saved["packages"][0]["reader_version"] = reader
    b.write("old.json", json.dumps(saved))
    plugin = dll({"cublas64_12.dll": ["f"]}, delayed={"cudnn64_9.dll": ["g"]})
    new = make_wheel({**kernels, "demo/_C.pyd": plugin}, version="2.0")
    assert len(report("diff", "old.json", new)["packages"][0]["diff"]["new_needs"]) == count


def test_an_installation_that_lost_a_library_needs_it(report):
    for name in ("old", "new"):
        b.write(f"{name}/pyvenv.cfg", "")
        b.install(f"{name}/lib/python3.12/site-packages", "demo", linking("libnccl.so.2"))
    b.install("old/lib/python3.12/site-packages", "nvidia_nccl", linking(path="n/libnccl.so.2"))
    rules = [finding["rule"] for finding in report("diff", "old", "new")["findings"]]
    assert rules == ["new-dependency"]
    assert report("diff", "new", "new")["findings"] == []
