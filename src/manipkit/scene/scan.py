"""The Gaussian-splat scan that a task's settings put around the table."""

import fnmatch
from collections.abc import Sequence
from functools import cached_property

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.splats.compositor import ScanCompositor
from manipkit.render.splats.scan import read_scan
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import unknown_name_error
from manipkit.scene.arena import FLOOR_GEOM, TABLE_ARENA, room_geom_ids


class PlacedScan:
    """A scan with a place in the world.

    Attributes:
        file: The .ply file that the scan was read from.
        scan: The splats, in the scan's own frame and units.
        pose: The (7,) pose of the scan's frame in the world.
        scale: The metres in one of the scan's units.
    """

    def __init__(
        self, file: Asset, pose: Sequence[float], scale: float, hidden: Sequence[str], model: mujoco.MjModel
    ) -> None:
        """Read the scan. `hidden` are the names or shell patterns of the geoms that it replaces, beside the room."""
        self.file = file
        self.scan = read_scan(file)
        self.scale = scale
        orientation = np.array(pose[3:])
        self.pose = poses.pose(pose[:3], orientation / np.linalg.norm(orientation))
        self._floor_geom = model.geom(FLOOR_GEOM).id
        self._hidden_geoms = np.concatenate([_matching_geoms(model, hidden), room_geom_ids(model)])

    @cached_property
    def compositor(self) -> ScanCompositor:
        """The renderer of the scan, which is made on first use."""
        surface_heights = (0, TABLE_ARENA.table_height)
        return ScanCompositor(self.scan, self.pose, self.scale, self._hidden_geoms, self._floor_geom, surface_heights)


def _matching_geoms(model: mujoco.MjModel, patterns: Sequence[str]) -> np.ndarray:
    names = [model.geom(geom).name for geom in range(model.ngeom)]
    geoms = []
    for pattern in patterns:
        matches = [geom for geom, name in enumerate(names) if fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise unknown_name_error("geom in splat_hides", pattern, filter(None, names))
        geoms += matches
    return np.array(geoms, int)
