"""Inflate one deflate stream with ISA-L and with rapidgzip: python parallel_inflate.py WHEEL."""

import io
import os
import resource
import struct
import sys
import time
import zipfile

import rapidgzip
from isal import isal_zlib

CHUNK = 1 << 19


def largest_member(path):
    with open(path, "rb") as file:
        member = max(zipfile.ZipFile(file).infolist(), key=lambda info: info.file_size)
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        return member, file.read(member.compress_size)


def with_isal(packed):
    inflater, crc = isal_zlib.decompressobj(-15), 0
    for start in range(0, len(packed), CHUNK):
        crc = isal_zlib.crc32(inflater.decompress(packed[start : start + CHUNK]), crc)
    return crc


def with_rapidgzip(packed, threads):
    crc = 0
    with rapidgzip.open(io.BytesIO(packed), parallelization=threads) as stream:
        while chunk := stream.read(4 * CHUNK):
            crc = isal_zlib.crc32(chunk, crc)
    return crc


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main():
    member, packed = largest_member(sys.argv[1])
    print(f"{member.filename}: {len(packed) / 1e6:.0f} to {member.file_size / 1e6:.0f} MB")
    before = peak_megabytes()
    # In order of rising memory, because the peak cannot be reset.
    for threads in (0, *(n for n in (2, 4, 8, 16) if n <= os.cpu_count())):
        start = time.perf_counter()
        crc = with_rapidgzip(packed, threads) if threads else with_isal(packed)
        seconds = time.perf_counter() - start
        assert crc == member.CRC
        name = f"rapidgzip, {threads} threads" if threads else "ISA-L"
        print(f"  {name}: {seconds:.2f} s, {peak_megabytes() - before:.0f} MB more")


main()
