"""The floor, the table and the robot's stand, as `arena.xml` has them."""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from manipkit.robots.table import TABLE_CENTER_M, TABLE_HALF_SIZE_M, TABLE_HEIGHT_M


@dataclass(frozen=True)
class Arena:
    """What every tabletop scene starts from."""

    mjcf_file: Path
    table_height: float
    """The height of the table top above the floor, in metres."""
    table_center: tuple[float, float]
    """The nominal x and y of the table's centre in the world, in metres."""
    table_half_size: tuple[float, float]
    """Half of the table top's sides along x and y, in metres."""


TABLE_ARENA = Arena(
    mjcf_file=Path(__file__).with_name("arena.xml"),
    table_height=TABLE_HEIGHT_M,
    table_center=TABLE_CENTER_M,
    table_half_size=TABLE_HALF_SIZE_M,
)

# These are mocap bodies, so that each world can place its own.
MOUNT_BODY = "mount"
TABLE_BODY = "table"

FLOOR_GEOM = "floor"
TABLE_GEOM = "table_top"
ROOM_PREFIX = "room/"
ROOM_GROUP = 1


def room_geom_ids(model: mujoco.MjModel) -> np.ndarray:
    """Give the ids of the walls, the furniture and the clutter. There are none in the `wild` look."""
    return np.flatnonzero([model.geom(geom).name.startswith(ROOM_PREFIX) for geom in range(model.ngeom)])


def scenery_geom_ids(model: mujoco.MjModel) -> np.ndarray:
    """Give the ids of all geoms but the robot's and the objects'."""
    return np.flatnonzero(np.isin(model.geom_bodyid, [0, model.body(MOUNT_BODY).id, model.body(TABLE_BODY).id]))
