"""What a robot is made of, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Point = tuple[float, float, float]


class Region(NamedTuple):
    """A rectangle on the table, in metres from the robot's base. x points forwards, and y to the left."""

    x: tuple[float, float]
    y: tuple[float, float]


@dataclass(frozen=True)
class Fingers:
    """The two parallel fingers of a gripper. They approach along the TCP's z axis, and close along its y axis."""

    actuator: str
    """The position actuator that is open at a control of 0, and closed at the top of the control range."""
    driver_joint: str
    """The joint whose angle gives the width between the pads. The angle is 0 when the gripper is open."""
    pads: tuple[str, str]
    """The geoms that touch what is grasped."""
    max_width_m: float
    link_m: tuple[float, float]
    """How far the link that carries a pad reaches along and across the tool, in metres, when the gripper is open."""


@dataclass(frozen=True)
class Tool:
    """What an arm carries on the flange. The tool's site `tip` is the tool centre point, or TCP."""

    name: str
    mjcf: str
    min_height_m: float
    """The TCP keeps this far above the table, so that the tool stays clear."""
    fingers: Fingers | None = None
    """The tool's fingers, or None for a tool that is taken to be round, so that roll does not matter."""


@dataclass(frozen=True)
class Robot:
    """A robot: the arms and their tool, the mount, the workspace, and the cameras."""

    name: str
    """The `robot_type` of the robot's datasets."""
    arm_mjcf: str
    """The MJCF text of one bare arm, whose joints' names are those of the robot's datasets."""
    flange_site: str
    """The site on which the tool is mounted, with z pointing out of the flange."""
    tool: Tool
    rotates_tcp: bool
    """Whether `ee_delta` actions also turn the TCP."""
    mount: Point
    """The position of the robot's base in the world, in metres."""
    home: Point
    """Where each TCP starts, pointing down, relative to the base of that TCP's arm, in metres."""
    workspace: Region
    """The part of the table on which the robot can grasp an object from above."""
    cameras: Mapping[str, Mapping[str, Any]]
    """The settings of the robot's cameras, by name, in the form that `camera_cfgs` takes. All are on by default."""
    arms: Mapping[str, Point] = field(default_factory=lambda: {"": (0.0, 0.0, 0.0)})
    """Each arm's position relative to the base, in metres, by name. A robot's only arm needs no name."""


def name_prefix(arm_name: str) -> str:
    """Give what the names of an arm's parts, state fields and signals begin with, such as `left_`."""
    return f"{arm_name}_" if arm_name else ""
