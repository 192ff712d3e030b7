"""Compares two workcells by their numbers, since the same scene can be written in many ways."""

from typing import Any

import numpy as np

from manipkit.schema.records import are_close
from manipkit.schema.trees import named_leaves
from manipkit.tabletop.workcell import Workcell

_TOLERANCE = 1e-6
# These fields follow from others, in an order that rounding can change.
_DERIVED_FIELDS = ("bvh_", "oct_", "mesh_graph", "mesh_poly", "names_map")


def workcell_difference(present: Workcell, stored: Workcell) -> str | None:
    """Say how the present workcell differs from the stored one, or return None if they agree."""
    if present.model.names != stored.model.names:
        return "its scene has other parts"
    for field in dir(stored.model):
        if field.startswith(("_", *_DERIVED_FIELDS)):
            continue
        stored_values = getattr(stored.model, field)
        if isinstance(stored_values, np.ndarray) and not _agree(field, getattr(present.model, field), stored_values):
            return f"its scene has another {field}"
    if present.model.opt != stored.model.opt or present.model.vis != stored.model.vis:
        return "its scene has other options"
    stored_figures = dict(named_leaves(stored.blueprint.robot.figures()))
    for name, value in named_leaves(present.blueprint.robot.figures()):
        if not _is_same_figure(value, stored_figures.get(name)):
            return f"its robot has another {name.replace('/', '.')}"
    if not are_close(present.home, stored.home, _TOLERANCE):
        return "its arm starts in another pose"
    return None


def _is_same_figure(present: Any, stored: Any) -> bool:
    present_values = np.asarray(present)
    stored_values = np.asarray(stored)
    if present_values.dtype.kind == stored_values.dtype.kind == "f":
        return are_close(present_values, stored_values, _TOLERANCE)
    return bool(present == stored)


def _agree(field: str, present: np.ndarray, stored: np.ndarray) -> bool:
    if field == "tex_data" and present.shape == stored.shape:  # Rounding can move a generated pixel by one level.
        return bool((np.abs(present.astype(np.int16) - stored) <= 1).all())
    return are_close(present, stored, _TOLERANCE)
