"""Small container images, written from the OCI specification."""

import gzip
import hashlib
import io
import json
import tarfile

from tests import builders as b

SITE = "usr/local/lib/python3.12/site-packages"
OCI = "application/vnd.oci.image"


class Symlink(str):
    pass


class Hardlink(str):
    pass


def layer(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type = tarfile.SYMTYPE if isinstance(data, Symlink) else tarfile.LNKTYPE
                info.linkname, data = data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def installed(name, files, version="1.0", site=SITE):
    info = f"{site}/{name}-{version}.dist-info"
    return {f"{site}/{path}": data for path, data in files.items()} | {
        f"{info}/METADATA": b.metadata(name, version).encode(),
        f"{info}/RECORD": "".join(f"{path},,\n" for path in files).encode(),
    }


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def layout(
    *layers, variables=(), architecture="amd64", compress=gzip.compress, tag="latest", user=""
):
    """The files of an OCI layout. A layer is a dict of files, or a tar."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        files[f"blobs/{digest(data).replace(':', '/')}"] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    tars = [each if isinstance(each, bytes) else layer(each) for each in layers]
    platform = {"os": "linux", "architecture": architecture}
    config = platform | {
        "config": {"Env": list(variables), "User": user},
        "rootfs": {"type": "layers", "diff_ids": list(map(digest, tars))},
        "history": [{"created_by": f"RUN TOKEN=hunter2 step {n}"} for n in range(1, len(tars) + 1)],
    }
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", config),
        "layers": [blob("layer.v1.tar+gzip", compress(tar)) for tar in tars],
    }
    named = {"platform": platform, "annotations": {"org.opencontainers.image.ref.name": tag}}
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest) | named]}
    return files | {"index.json": json.dumps(index).encode()}


def together(*layouts):
    entries = [entry for files in layouts for entry in json.loads(files["index.json"])["manifests"]]
    merged = {name: data for files in layouts for name, data in files.items()}
    return merged | {"index.json": json.dumps({"manifests": entries}).encode()}


def save(files, path="image"):
    for name, data in files.items():
        b.write(f"{path}/{name}", data)
    return path
