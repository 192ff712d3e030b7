"""Checks what a task asks of an item."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.scene.kinds import KINDS, Kind, Outline, Span
from manipkit.scene.shapes import check_lengths

Names = str | Sequence[str]
"""One name, or several to draw from."""

_SCALE_LIMITS = (0.2, 5.0)


def checked_names(noun: str, names: Names, known: tuple[str, ...]) -> tuple[str, ...]:
    """Give one name or several as a tuple without repeats, and refuse any that is not known."""
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, Sequence | np.ndarray) or len(names) == 0:
        raise UsageError(f"An item's {noun} is a name, or a list of names to draw from, and not {names!r:.80}.")
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown_name_error(noun, name, known)
    return tuple(dict.fromkeys(map(str, names)))


def checked_kinds(kinds: str | Kind | Sequence[str | Kind]) -> tuple[Kind, ...]:
    """Give the kinds that these names stand for, with any that are given as a `Kind` already."""
    listed = list(kinds) if isinstance(kinds, list | tuple) else [kinds]
    known = KINDS | {kind.name: kind for kind in listed if isinstance(kind, Kind)}
    names: list[Any] = [kind.name if isinstance(kind, Kind) else kind for kind in listed]
    return tuple(known[name] for name in checked_names("kind", names, tuple(known)))


def checked_scale(scale: float | Span) -> Span:
    """Give a factor, or a range of factors, as a range."""
    least, most = _SCALE_LIMITS
    if np.shape(scale) in ((), (2,)) and np.asarray(scale).dtype.kind in "iuf":
        low, high = np.broadcast_to(scale, 2).tolist()
        if least <= low <= high <= most:
            return low, high
    raise UsageError(f"An item's scale is a factor from {least} to {most}, or (low, high), and not {scale!r:.80}.")


def checked_size(kind: Kind, size: Sequence[float]) -> np.ndarray:
    """Give a (3,) length, width and height in metres, if the kind can have them."""
    if np.shape(size) != (3,):
        raise UsageError(f"An item's size is a length, a width and a height, and not {size!r:.80}.")
    check_lengths(kind.name, size=size)
    length, width, height = size
    if kind.outline is not Outline.BOX and not kind.has_handle and length != width:
        raise UsageError(f"A {kind.name} is round, so its length must equal its width, unlike in {size!r}.")
    if kind.height is None and height != width:
        raise UsageError(f"A {kind.name}'s height must equal its width, unlike in {size!r}.")
    if any(min(geom.size) < 0 for geom in kind.geoms(*size)):
        raise UsageError(f"A {kind.name} cannot have the proportions of {size!r}.")
    return np.array(size, float)
