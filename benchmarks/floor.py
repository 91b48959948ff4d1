"""The least that a scan of a wheel can cost: inflating its binaries with ISA-L on one thread."""

import struct
import sys
import zipfile

from isal import isal_zlib

MIB = 1 << 20


def inflate(file, member):
    file.seek(member.header_offset + 26)
    file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
    inflater = isal_zlib.decompressobj(-15)
    for start in range(0, member.compress_size, MIB // 2):
        data = file.read(min(MIB // 2, member.compress_size - start))
        if member.compress_type == zipfile.ZIP_DEFLATED:
            inflater.decompress(data)


with open(sys.argv[1], "rb") as wheel:
    for info in zipfile.ZipFile(wheel).infolist():
        if info.file_size >= MIB or info.filename.endswith(".cubin"):
            inflate(wheel, info)
