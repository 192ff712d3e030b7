"""The scan that a task's settings put around its cell."""

import fnmatch
from functools import cached_property

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.splats.backdrop import Backdrop
from manipkit.render.splats.scan import read_scan
from manipkit.robots.cell import TABLE_HEIGHT
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import unknown
from manipkit.world.arm.settings import ArmSettings

SCAN_SETTINGS = ("splat", "splat_pose", "splat_scale", "splat_hides")


class Scenery:
    def __init__(self, settings: ArmSettings, model: mujoco.MjModel, file: Asset) -> None:
        self.file, self.scan, self.scale = file, read_scan(file), settings.splat_scale
        position, turn = np.split(np.array(settings.splat_pose), [3])
        self.pose, self._floor = poses.pose(position, turn / np.linalg.norm(turn)), model.geom("floor").id
        names, self._hidden = [model.geom(geom).name for geom in range(model.ngeom)], list[int]()
        for pattern in settings.splat_hides or ():
            if not (matches := [geom for geom, name in enumerate(names) if fnmatch.fnmatchcase(name, pattern)]):
                raise unknown("geom in splat_hides", pattern, filter(None, names))
            self._hidden += matches

    @cached_property
    def backdrop(self) -> Backdrop:
        return Backdrop(self.scan, self.pose, self.scale, np.array(self._hidden, int), self._floor, (0, TABLE_HEIGHT))
