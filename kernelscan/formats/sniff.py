"""Recognise a file by its first bytes."""

from __future__ import annotations

import re
from enum import Enum

from kernelscan.formats import ptx

HEAD_BYTES = 4096

ELF_MAGIC = b"\x7fELF"
ARCHIVE_MAGIC = b"!<arch>\n"
FATBIN_MAGIC = b"\x50\xed\x55\xba"

_EM_CUDA = b"\xbe\x00"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe\x00\x00\x00")
_COFF_OBJECT = re.compile(rb"\x64[\x86\xaa].{14}\x00\x00..[./_]", re.DOTALL)
_PTX_OPENING = (b"//", b"/*", b".version")
_BINARY_NAME = re.compile(r"\.(so(\.\d+)*|dll|pyd|exe|cubin|fatbin)$", re.IGNORECASE)
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_LFS_POINTER = b"version https://git-lfs"
# WebAssembly, and the resource forks that macOS stores under a file's own name.
_HARMLESS = (b"\0asm", b"\0\5\x16\7")
_BOM = b"\xef\xbb\xbf"


class Format(Enum):
    ELF = "ELF"
    PE = "PE"
    MACH_O = "Mach-O"
    COFF_OBJECT = "COFF object"
    STATIC_ARCHIVE = "static archive"
    FATBIN = "fatbin"
    CUBIN = "cubin"
    PTX = "PTX"
    ZIP = "zip"


def identify(head: bytes, name: str = "") -> Format | None:
    if head.startswith(ELF_MAGIC):
        return Format.CUBIN if head[18:20] == _EM_CUDA else Format.ELF
    if head.startswith(b"MZ") and _has_pe_signature(head):
        return Format.PE
    if head.startswith(FATBIN_MAGIC):
        return Format.FATBIN
    if head.startswith(ARCHIVE_MAGIC):
        return Format.STATIC_ARCHIVE
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Format.ZIP
    if head.startswith(_MACH_O):
        return Format.MACH_O
    if _COFF_OBJECT.match(head):
        return Format.COFF_OBJECT
    return Format.PTX if _is_ptx(head, name) else None


def _has_pe_signature(head: bytes) -> bool:
    offset = int.from_bytes(head[60:64], "little")
    return head[offset : offset + 4] == b"PE\0\0"


def _is_ptx(head: bytes, name: str) -> bool:
    text = head.removeprefix(_BOM).lstrip()
    named_ptx = name.lower().endswith(".ptx")
    if not text.startswith(_PTX_OPENING) or not (named_ptx or b".version" in text):
        return False
    code = ptx.without_comments(text).lstrip()
    # A licence can fill the whole head; only then does the name decide.
    return code.startswith(b".version") or (named_ptx and not code)


def has_binary_name(name: str) -> bool:
    return bool(_BINARY_NAME.search(name))


def is_broken_binary(head: bytes, name: str) -> bool:
    """Whether an unrecognised file should have been a binary.

    Text carries such a name by right: linker scripts, and symbolic links flattened by a zip.
    """
    if not has_binary_name(name) or head.startswith(_HARMLESS):
        return False
    return not head or head.startswith(_LFS_POINTER) or bool(_NOT_TEXT.search(head))


def describe_unrecognised(head: bytes) -> str:
    """The most likely story behind a file that is none of our formats."""
    text = head.removeprefix(_BOM).lstrip().lower()
    if not head:
        return "the file is empty"
    if head.startswith(_LFS_POINTER):
        return "a Git LFS pointer, not the file itself; run 'git lfs pull'"
    if text.startswith(b"<"):
        return "an HTML or XML page, probably the error page of a failed download"
    if head.startswith(b"MZ"):
        return "cut short or damaged: the PE header's offset points nowhere"
    if head.startswith(b"\x1f\x8b"):
        return "a gzip file; a source distribution holds no compiled code, so scan its wheel"
    return "not a wheel, library, fatbin, cubin or PTX file"
