"""Tells machines apart by how they round, which depends on the C library and on the processor's instructions."""

import functools
import math
import zlib

import numpy as np


@functools.cache
def math_fingerprint() -> str:
    """Return eight hexadecimal digits that hash the elementary functions' exact results, from both C and NumPy.

    A simulation on a machine with another fingerprint may differ from this machine's in its last bits.
    """
    arguments = np.arange(1, 5001) / 512
    checksum = 0
    for name in ("sin", "cos", "tan", "exp", "log"):
        c_function = getattr(math, name)
        numpy_function = getattr(np, name)
        c_results = np.array([c_function(argument) for argument in arguments.tolist()])
        numpy_results = numpy_function(arguments)
        checksum = zlib.crc32(c_results.tobytes() + numpy_results.tobytes(), checksum)
    return f"{checksum:08x}"
