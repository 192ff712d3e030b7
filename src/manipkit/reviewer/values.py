"""Observations and infos as flat dicts of arrays."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

Flat = dict[str, np.ndarray]


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Of a value or a space. Nested keys are joined by `/`, and a bare value has the key `observation`."""
    if isinstance(value, Mapping | tuple | spaces.Tuple):
        for name, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(part, f"{key}/{name}" if key else str(name))
    else:
        yield key or "observation", value


def frozen(value: Any, key: str = "") -> Flat:
    """A copy that nothing can change later. Whatever is not numbers or text is compared by its `repr`."""
    flat = {}
    for name, leaf in leaves(value, key):
        try:
            array = np.array(leaf)
        except (ValueError, TypeError, RuntimeError):
            array = np.array(repr(leaf))
        flat[name] = np.array([repr(each) for each in array.ravel()]) if array.dtype == object else array
    return flat


def changed(before: Flat, after: Flat, tolerance: float = 0.0) -> dict[str, str]:
    """The keys that differ, by a single bit unless a tolerance is given, each with how."""
    changes = dict.fromkeys(before.keys() ^ after.keys(), "there only once")
    for key, old in before.items():
        new = after.get(key, old)
        if old.shape != new.shape or old.dtype != new.dtype:
            changes[key] = f"{old.dtype} {old.shape} against {new.dtype} {new.shape}"
        elif old.tobytes() == new.tobytes():
            continue
        elif old.dtype.kind not in "biuf":
            changes[key] = "another value"
        elif not tolerance or not np.allclose(old, new, rtol=0, atol=tolerance, equal_nan=True):
            changes[key] = f"a difference of {np.abs(old.astype(float) - new).max():.3g}"
    return changes
