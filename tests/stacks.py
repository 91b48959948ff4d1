"""Packages that are shaped like PyTorch, its extensions and NVIDIA's libraries."""

from tests import builders as b

OLD = "sm_60 sm_75 sm_80 sm_90"
CURRENT = "sm_75 sm_80 sm_90 sm_100 sm_120"


def framework(targets, toolkit=124, modules=2, ballast=b""):
    kernels = b"".join(b.fatbin(targets, toolkit=toolkit) for _ in range(modules))
    return {
        "torch/_C.cpython-312-x86_64-linux-gnu.so": b.elf({}, needed=["libtorch_cuda.so"]),
        "torch/lib/libtorch_cuda.so": b.elf({".nv_fatbin": kernels, ".data": ballast}),
    }


def vision(targets):
    return {f"vision{len(targets)}/_C.so": b.library(targets, needed=["libtorch_cuda.so"])}


def nvidia_library(file_name, targets):
    return {f"nvidia/{file_name}": b.library(targets)}


def ptx_caller(takes):
    calls = "nvrtcCompileProgram\0" + "".join(f"nvrtcGet{kind}\0" for kind in takes.split())
    return {"openmm/libplugin.so": b.elf({".rodata": calls.encode()}, needed=["libnvrtc.so.12"])}


class Stack:
    """Releases of a framework, each with its BLAS and the extension that pins it."""

    RELEASES = (
        ("2.5.0", "0.20.0", OLD, 121),
        ("2.6.0", "0.21.0", OLD, 124),
        ("2.7.0", "0.22.0", OLD, 126),
        ("2.8.0", "0.23.0", CURRENT, 128),
        ("2.9.0", "0.24.0", CURRENT, 130),
    )

    def __init__(self, ballast=b""):
        self._ballast = ballast

    def packages(self, version="2.6.0"):
        _, extension, targets, toolkit = next(row for row in self.RELEASES if row[0] == version)
        files = framework(targets, toolkit, 20, self._ballast)
        return [
            ("torch", files, version, [f"blas=={toolkit}", "numpy"]),
            ("blas", nvidia_library("libblas.so.12", targets), str(toolkit), ()),
            ("vision", vision("sm_75 sm_120 compute_60"), extension, [f"torch=={version}"]),
            ("quantise", {"quantise/libq.so": b.library(f"sm_60 {CURRENT}")}, "1", ["torch>=2"]),
            ("numpy", {}, "1", ()),
        ]

    def publish(self, index):
        for release, *_ in self.RELEASES:
            for name, files, version, requires in self.packages(release):
                if f"{name}-{version}-py3-none-any.whl" not in index.files:
                    index.publish(name, version, files, requires=requires)
        index.publish("numpy", "2", {})

    def install(self, site, version="2.6.0", installer="pip"):
        for name, files, release, requires in self.packages(version):
            b.install(site, name, files, release, requires)
            b.write(f"{site}/{name}-{release}.dist-info/INSTALLER", f"{installer}\n")
