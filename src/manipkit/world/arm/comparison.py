"""Compares two compiled cells by their numbers, since the same cell can be written in many ways."""

import numpy as np

from manipkit.schema.records import are_close
from manipkit.world.arm.rig import Rig

_TOLERANCE = 1e-6
# These follow from other fields, in an order that rounding can change.
_DERIVED = ("bvh_", "oct_", "mesh_graph", "mesh_poly", "names_map")


def rig_change(present: Rig, stored: Rig) -> str | None:
    """Say in what the present cell differs from the stored one, or return None if they agree."""
    if present.model.names != stored.model.names:
        return "its scene has other parts"
    for field in dir(stored.model):
        is_compared = not field.startswith(("_", *_DERIVED)) and isinstance(getattr(stored.model, field), np.ndarray)
        if is_compared and not _agree(field, getattr(present.model, field), getattr(stored.model, field)):
            return f"its scene has another {field}"
    if present.model.opt != stored.model.opt or present.model.vis != stored.model.vis:
        return "its scene has other options"
    return None if are_close(present.home, stored.home, _TOLERANCE) else "its arm starts in another pose"


def _agree(field: str, present: np.ndarray, stored: np.ndarray) -> bool:
    if field == "tex_data" and present.shape == stored.shape:  # Rounding can move a generated pixel by one level.
        return bool((np.abs(present.astype(np.int16) - stored) <= 1).all())
    return are_close(present, stored, _TOLERANCE)
