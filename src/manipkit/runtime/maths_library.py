"""Tells machines apart by how they round, which depends on the C library and on the processor's instructions."""

import functools
import math
import zlib

import numpy as np


@functools.cache
def maths_fingerprint() -> str:
    """Hash the last bits of the elementary functions, as C and NumPy compute them here."""
    arguments = np.arange(1, 5001) / 512
    checksum = 0
    for name in ("sin", "cos", "tan", "exp", "log"):
        from_c = np.array(list(map(getattr(math, name), arguments.tolist())))
        from_numpy = getattr(np, name)(arguments)
        checksum = zlib.crc32(from_c.tobytes() + from_numpy.tobytes(), checksum)
    return f"{checksum:08x}"
