"""The floor, the table and the robot's stand, as `arena.xml` has them."""

from dataclasses import dataclass
from pathlib import Path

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
