"""NRRD and NIfTI files written byte by byte, with whatever header a test needs."""

import gzip
import struct

import numpy as np

_NIFTI_TYPES = {"uint8": 2, "int16": 4, "float32": 16}


def write_raw_nrrd(path, array, fields):
    """`array` is in NumPy's order, which is the reverse of the header's."""
    sizes = " ".join(map(str, array.shape[::-1]))
    header = f"NRRD0005\ntype: {array.dtype}\ndimension: {array.ndim}\nsizes: {sizes}\nendian: little\nencoding: gzip\n"
    path.write_bytes(f"{header}{fields}\n\n".encode() + gzip.compress(array.tobytes()))
    return path


def write_nifti(path, array, pixdim=(2, 2, 2), sform=None, sform_code=1, qform_code=0, units=2, scale=(1, 0)):
    """`sform` is 3 x 4, in RAS. The qform, if it is used, has no turn and the origin (5, -6, 7)."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, *(array.ndim, *array.shape[::-1], 1, 1, 1, 1, 1)[:8])
    struct.pack_into("<2h", header, 70, _NIFTI_TYPES[array.dtype.name], 8 * array.itemsize)
    struct.pack_into("<11f", header, 76, 1, *pixdim, 1, 1, 1, 1, 352, *scale)
    header[123] = units
    rows = np.zeros(12) if sform is None else np.ravel(sform)
    struct.pack_into("<2h18f", header, 252, qform_code, 0 if sform is None else sform_code, 0, 0, 0, 5, -6, 7, *rows)
    header[344:348] = b"n+1\0"
    stored = bytes(header) + array.tobytes()
    path.write_bytes(gzip.compress(stored) if path.suffix == ".gz" else stored)
    return path


def sform_of(*sizes):
    return np.column_stack([np.diag(sizes), (5, -6, 7)]).astype(float)
