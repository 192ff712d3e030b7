"""What the kernels know of the image that they are drawing."""

from typing import NamedTuple

import numpy as np

from manipkit.runtime.jit import Record


class Options(NamedTuple):
    """Which channels are drawn, and how."""

    color: bool
    depth: bool
    ids: bool
    soft_shadows: bool
    antialias: bool
    mesh_tolerance_px: float
    """A mesh is drawn at the coarsest level of detail whose cubes are no wider than this in the image."""


class Frame(NamedTuple):
    """What every tile of one image is drawn from."""

    options: Options
    camera: Record
    """The `CAMERA_VIEW` record."""
    geoms: np.ndarray
    """(slots,) `GEOM_VIEW` records."""
    lights: np.ndarray
    """(lights,) `LIGHT_VIEW` records."""
    occluders: np.ndarray
    """The `OCCLUDERS` records. There are none without soft shadows."""
    shadow_maps: np.ndarray
    """(maps, side, side) depths in metres, as the first lights see them. There are none without hard shadows."""
    backdrop: np.ndarray
    """(rows of tiles, columns of tiles, cells, 16) packed colours. There are none without a backdrop."""
