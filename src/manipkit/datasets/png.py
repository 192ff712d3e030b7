"""A fast PNG codec for images with large areas of flat colour.

Every row is stored as its difference from the row above (PNG's Up filter), and compressed with ISA-L.
"""

import struct

import numpy as np
from isal import isal_zlib

from manipkit.runtime.jit import kernel

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_UP_FILTER = 2
_COMPRESSION_LEVEL = 1

# The header holds the width, the height, the bit depth and the colour type. Its last three bytes stay zero, which
# means standard compression, standard filters and no interlacing.
_HEADER = struct.Struct(">IIBB3x")
_BIT_DEPTH = 8
_COLOR_TYPE_RGB = 2

# A chunk has a length and a name before its data, and a checksum after it.
_CHUNK_PREFIX_BYTES = 8
_CHUNK_SUFFIX_BYTES = 4

# `encode_png` writes the signature and three chunks: the header, the pixels, and an empty one that ends the file.
_HEADER_START = len(_SIGNATURE) + _CHUNK_PREFIX_BYTES
_PIXELS_START = _HEADER_START + _HEADER.size + _CHUNK_SUFFIX_BYTES + _CHUNK_PREFIX_BYTES
_BYTES_AFTER_PIXELS = _CHUNK_SUFFIX_BYTES + _CHUNK_PREFIX_BYTES + _CHUNK_SUFFIX_BYTES


def encode_png(rgb: np.ndarray) -> bytes:
    """Encode a (height, width, 3) uint8 RGB image as the content of a PNG file."""
    height, width, _ = rgb.shape
    rows = rgb.reshape(height, -1)

    # Each stored row starts with a byte that names its filter.
    filtered = np.empty((height, 1 + 3 * width), np.uint8)
    filtered[:, 0] = _UP_FILTER
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])

    header = _HEADER.pack(width, height, _BIT_DEPTH, _COLOR_TYPE_RGB)
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", deflate(filtered)) + _chunk(b"IEND", b"")


def decode_png(data: bytes) -> np.ndarray:
    """Decode the output of `encode_png` to its (height, width, 3) uint8 image. No other PNG is understood."""
    width, height, *_ = _HEADER.unpack_from(data, _HEADER_START)
    compressed = data[_PIXELS_START:-_BYTES_AFTER_PIXELS]
    filtered = np.frombuffer(isal_zlib.decompress(compressed), np.uint8).reshape(height, -1)
    rows = filtered[:, 1:].copy()
    _undo_up_filter(rows)
    return rows.reshape(height, width, 3)


def deflate(array: np.ndarray) -> bytes:
    """Compress the bytes of a contiguous array to a zlib stream, as PNG and HDF5's gzip filter store them."""
    return isal_zlib.compress(array.data, _COMPRESSION_LEVEL)


@kernel
def _undo_up_filter(rows: np.ndarray) -> None:
    """Add the row above to each of the (height, bytes) rows, in place and from the top down."""
    for y in range(1, len(rows)):
        above = rows[y - 1]
        row = rows[y]
        for x in range(len(row)):
            row[x] += above[x]


def _chunk(name: bytes, data: bytes) -> bytes:
    length = struct.pack(">I", len(data))
    checksum = struct.pack(">I", isal_zlib.crc32(name + data))
    return length + name + data + checksum
