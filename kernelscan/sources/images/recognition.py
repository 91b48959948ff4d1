"""Whether a path is an image or an unpacked root, from its first bytes or its top folder."""

from __future__ import annotations

import os
import re
from contextlib import closing, suppress
from functools import partial

from kernelscan import limits
from kernelscan.binary import sniff
from kernelscan.errors import ReadError
from kernelscan.sources.files import codecs
from kernelscan.sources.installed.layout import PREFIX_MARKS

REGISTRY = "docker://"

_FIRST_MEMBER = re.compile(
    rb"(\./)?(blobs/?\0|blobs/sha|(sha256:)?[0-9a-f]{64}|oci-layout\0|index\.json\0"
    rb"|manifest\.json\0|repositories\0)"
)
_TAR_BLOCK = 512
_OF_A_ROOT = {"usr", "opt", "etc", "var"}


def is_image(path: str) -> bool:
    """Whether a path is an OCI layout, or a tar that starts as an image's archive does."""
    if os.path.isdir(path):
        return os.path.isfile(os.path.join(path, "oci-layout"))
    if not os.path.isfile(path):
        return False
    with suppress(OSError, ReadError), open(path, "rb") as file:
        head = file.read(sniff.HEAD_BYTES)
        if codec := codecs.of_head(head):
            file.seek(0)
            with closing(codec(iter(partial(file.read, limits.MIB), b""), sniff.HEAD_BYTES)) as tar:
                head = next(tar, b"")
        is_tar = sniff.identify(head) is sniff.Format.TAR
        # A tar of a layout's folder starts with the folder itself.
        start = _TAR_BLOCK if head.startswith((b"./\0", b".\0")) else 0
        return is_tar and bool(_FIRST_MEMBER.match(head, start))
    return False


def is_root(path: str) -> bool:
    """Whether a folder looks like a root file system, and is no Python environment."""
    with suppress(OSError):
        names = set(os.listdir(path))
        is_prefix = not names.isdisjoint(PREFIX_MARKS)
        return not is_prefix and ("usr" in names or (bool(names) and names <= _OF_A_ROOT))
    return False
