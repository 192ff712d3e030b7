"""Compares and copies structured arrays, such as stored and simulated states, field by field."""

import numpy as np


def shared_fields(first: np.ndarray, second: np.ndarray) -> list[str]:
    """Return the names of the fields that two structured arrays both have, in the order of `first`."""
    first_names = first.dtype.names or ()
    second_names = second.dtype.names or ()
    return [name for name in first_names if name in second_names]


def copy_shared_fields(destination: np.ndarray, source: np.ndarray) -> None:
    """Copy the fields that two structured arrays both have. The other fields of `destination` stay as they are."""
    for name in shared_fields(destination, source):
        destination[name] = source[name]


def first_different_field(first: np.ndarray, second: np.ndarray, tolerance: float) -> str | None:
    """Find the first shared field in which two structured arrays differ.

    Args:
        first: A structured array of any shape.
        second: The structured array to compare it with.
        tolerance: The absolute and relative tolerance for floats, as in `are_close`.

    Returns:
        The field's name, or None if all shared fields agree. For a nested field, this is the outermost name.
    """
    for name in shared_fields(first, second):
        is_nested = bool(first[name].dtype.names)
        if is_nested:
            agrees = first_different_field(first[name], second[name], tolerance) is None
        else:
            agrees = are_close(first[name], second[name], tolerance)
        if not agrees:
            return name
    return None


def are_close(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    """Say whether two plain arrays have the same shape and nearly the same values.

    Args:
        first: An array of any shape. Unless it holds floats, the values must be exactly equal.
        second: The array to compare it with.
        tolerance: The absolute and relative tolerance for floats. NaN counts as equal to NaN.
    """
    if np.shape(first) != np.shape(second):
        return False
    if np.asarray(first).dtype.kind != "f":
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=tolerance, atol=tolerance, equal_nan=True)
