"""Vectors whose components are lanes. The functions of `geometry.space` work on them too."""

import numpy as np

from manipkit.geometry import space
from manipkit.runtime.jit import inline
from manipkit.runtime.lanes import Lanes, floats, load, select, sqrt, store

_TINY = 1e-30


@inline
def spread(vector: space.Vector) -> space.Vector:
    """Give the same vector in every lane."""
    return floats(vector[0]), floats(vector[1]), floats(vector[2])


@inline
def load_vector(array: np.ndarray) -> space.Vector:
    """Read a (3, 16) array."""
    return load(array[0]), load(array[1]), load(array[2])


@inline
def load_packet(array: np.ndarray, packet: int) -> space.Vector:
    """Read one packet of a (3, packets, 16) array."""
    return load(array[0, packet]), load(array[1, packet]), load(array[2, packet])


@inline
def store_packet(vector: space.Vector, array: np.ndarray, packet: int) -> None:
    """Write one packet of a (3, packets, 16) array."""
    store(vector[0], array[0, packet])
    store(vector[1], array[1, packet])
    store(vector[2], array[2, packet])


@inline
def select_vector(mask: Lanes, if_true: space.Vector, if_false: space.Vector) -> space.Vector:
    """Choose between two vectors in each lane."""
    x = select(mask, if_true[0], if_false[0])
    y = select(mask, if_true[1], if_false[1])
    z = select(mask, if_true[2], if_false[2])
    return x, y, z


@inline
def length(vector: space.Vector) -> Lanes:
    """Give a vector's length, which is never quite 0, so that it is safe to divide by."""
    return sqrt(space.dot(vector, vector) + _TINY)


@inline
def bilinear(top_left: Lanes, top_right: Lanes, bottom_left: Lanes, bottom_right: Lanes, x: Lanes, y: Lanes) -> Lanes:
    """Blend the values at the corners of the unit square, at (x, y) from its top left."""
    top = top_left + x * (top_right - top_left)
    bottom = bottom_left + x * (bottom_right - bottom_left)
    return top + y * (bottom - top)
