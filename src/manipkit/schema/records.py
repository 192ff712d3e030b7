"""Compares and copies structured arrays, such as stored and simulated states, field by field."""

import numpy as np


def shared_fields(first: np.ndarray, second: np.ndarray) -> list[str]:
    """Name the fields that both have."""
    return [name for name in first.dtype.names or () if name in (second.dtype.names or ())]


def copy_shared_fields(destination: np.ndarray, source: np.ndarray) -> None:
    """Copy the fields that both have, and leave the others as they are."""
    for name in shared_fields(destination, source):
        destination[name] = source[name]


def first_different_field(first: np.ndarray, second: np.ndarray, tolerance: float) -> str | None:
    """Name the first shared field in which a value differs by more than `tolerance`, absolute and relative."""
    for name in shared_fields(first, second):
        if first[name].dtype.names:
            if first_different_field(first[name], second[name], tolerance):
                return name
        elif not are_close(first[name], second[name], tolerance):
            return name
    return None


def are_close(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    """Whether two arrays have one shape and agree within `tolerance`. Whole numbers must be equal."""
    if np.shape(first) != np.shape(second):
        return False
    if np.asarray(first).dtype.kind != "f":
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=tolerance, atol=tolerance, equal_nan=True)
