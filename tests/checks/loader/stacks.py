"""Packages with link tables like those of PyTorch, ONNX Runtime and NVIDIA's wheels."""

import os

from tests import builders as b
from tests.link_builders import dll, shared_object

SITE = "venv/lib/python3.12/site-packages"
WINDOWS_SITE = "app/Lib/site-packages"
OLD_SYMBOL, NEW_SYMBOL = "_ZN3c104cuda9SetDeviceEa", "_ZN3c104cuda9SetDeviceEab"
MODULE = ".cpython-312-x86_64-linux-gnu.so"
TO_NVIDIA = "$ORIGIN/../../nvidia/cublas/lib:$ORIGIN/../../nvidia/nvjitlink/lib"


def with_kernels(soname=None, needed=(), targets="sm_90", **tables):
    return shared_object(soname, needed, code=b.fatbin(targets), **tables)


def torch(symbol=OLD_SYMBOL, cublas=12, targets="sm_90"):
    return {
        f"torch/_C{MODULE}": shared_object(needed=["libtorch_cuda.so"], rpath="$ORIGIN/lib"),
        "torch/lib/libtorch_cpu.so": shared_object("libtorch_cpu.so", defines=[symbol]),
        "torch/lib/libtorch_cuda.so": with_kernels(
            "libtorch_cuda.so",
            ["libtorch_cpu.so", f"libcublas.so.{cublas}"],
            targets,
            rpath=f"$ORIGIN:{TO_NVIDIA}",
        ),
    }


def extension(symbol=OLD_SYMBOL, name="torchvision", needed=(), targets="sm_90"):
    """Like a real one, it has no run path, and counts on `import torch`."""
    links = ["libtorch_cpu.so", "libtorch_cuda.so", *needed]
    return {f"{name}/_C.so": with_kernels(needed=links, targets=targets, uses=[symbol])}


def cublas(major=12, jitlink=None):
    """With `jitlink`, it needs that function of nvJitLink, which its RUNPATH leads to."""
    name = f"libcublas.so.{major}"
    if jitlink is None:
        return {f"nvidia/cublas/lib/{name}": shared_object(name)}
    tables = {"runpath": "$ORIGIN/../../nvjitlink/lib", "uses": [jitlink_symbol(jitlink, "@")]}
    return {f"nvidia/cublas/lib/{name}": shared_object(name, ["libnvJitLink.so.12"], **tables)}


def jitlink_symbol(minor, at):
    suffix = "@libnvJitLink.so.12" if at == "@" else ""
    return f"__nvJitLinkCreate_12_{minor}{at}libnvJitLink.so.12{suffix}"


def jitlink(minor):
    defines = [jitlink_symbol(each, "@@") for each in range(minor + 1)]
    return shared_object("libnvJitLink.so.12", defines=defines)


def onnxruntime(needed=("libcublas.so.12",)):
    """The build for GPUs or, without `needed`, its twin for the CPU."""
    module = f"onnxruntime/capi/onnxruntime_pybind11_state{MODULE}"
    if not needed:
        return {module: shared_object(defines=["PyInit", "for_the_cpu" * 50])}
    return {
        module: shared_object(defines=["PyInit"]),
        "onnxruntime/capi/libonnxruntime_providers_cuda.so": with_kernels(needed=needed),
    }


def windows_torch(function="old", targets="sm_90"):
    cuda = dll({"torch_cpu.dll": [function]}, exports=["launch"], constants=b.fatbin(targets))
    return {
        "torch/_C.cp312-win_amd64.pyd": dll({"torch_cuda.dll": ["launch"]}),
        "torch/lib/torch_cpu.dll": dll(exports=[function]),
        "torch/lib/torch_cuda.dll": cuda,
    }


def windows_extension(function="old", targets="sm_90", **tables):
    imports = {"torch_cpu.dll": [function], "torch_cuda.dll": ["launch"]}
    return {"torchvision/_C.pyd": dll(imports, constants=b.fatbin(targets), **tables)}


def install(name, files, version="1.0", requires=(), site=SITE):
    b.install(site, name, files, version, requires)


def install_torch(version="2.6.0", **options):
    install("torch", torch(**options), version, ["nvidia-cublas-cu12"])
    install("nvidia_cublas_cu12", cublas(options.get("cublas", 12)))


def bare_host():
    """The flags for a host that has the driver and nothing else."""
    os.makedirs("empty", exist_ok=True)
    return "--library-path", "empty"
