"""Fast PNG for flat pictures: Up-filtered rows through ISA-L."""

import struct

import numpy as np
from isal import isal_zlib

from manipkit.runtime.jit import kernel

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_UP_FILTER = 2
_HEADER = struct.Struct(">IIBBBBB")
_CHUNK_FRAME = 12  # A length and a name before the data, and a checksum after.


def encode_png(rgb: np.ndarray) -> bytes:
    height, width, _ = rgb.shape
    rows, filtered = rgb.reshape(height, -1), np.empty((height, 1 + 3 * width), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = _HEADER.pack(width, height, 8, 2, 0, 0, 0)
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", deflate(filtered)) + _chunk(b"IEND", b"")


def decode_own_png(data: bytes) -> np.ndarray:
    """The inverse of `encode_png`, and of nothing else."""
    width, height, *_ = _HEADER.unpack_from(data, len(_SIGNATURE) + 8)
    start = len(_SIGNATURE) + _CHUNK_FRAME + _HEADER.size + 8
    filtered = np.frombuffer(isal_zlib.decompress(data[start : -_CHUNK_FRAME - 4]), np.uint8).reshape(height, -1)
    rows = filtered[:, 1:].copy()
    _add_rows_above(rows)
    return rows.reshape(height, width, 3)


@kernel
def _add_rows_above(rows: np.ndarray) -> None:
    for y in range(1, len(rows)):
        above, row = rows[y - 1], rows[y]
        for x in range(len(row)):
            row[x] += above[x]


def deflate(array: np.ndarray) -> bytes:
    return isal_zlib.compress(array.data, 1)


def _chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", isal_zlib.crc32(name + data))
