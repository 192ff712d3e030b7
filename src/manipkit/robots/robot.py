"""What a robot is made of, as plain data. A dataset stores this, so the names of the fields are part of its format."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pydantic

from manipkit.control.parameters import ActionModeName, MotorUnits, Servo, Speeds

Point = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

POINTING_DOWN: Quaternion = (0.0, 1.0, 0.0, 0.0)
"""The orientation of a TCP that approaches from above, with its fingers closing from the left and the right."""
STAND: Point = (-0.508274, -0.032741, 0.722606)
"""Where the base of a large arm stands beside the table, in metres in the world."""
STAND_WEBCAMS: dict[str, dict[str, Any]] = {
    "base_camera": {"eye": (1.09, 0.0, 0.59), "target": (0.54, 0.0, 0.04), "fov": math.radians(48.5)},
    "hand_camera": {"fov": math.radians(70)},
}
"""The `webcams` of an arm that stands there."""

_DATA_FILE = "robot.json"
_ARM_FILE = "arm.xml"
_TOOL_FILE = "tool.xml"
_ASSET_FOLDER = "robot-assets/"


class Region(NamedTuple):
    """A rectangle on the table, in metres from the robot's base. x points forwards, and y to the left."""

    x: tuple[float, float]
    y: tuple[float, float]


@dataclass(frozen=True)
class WidthCurve:
    """The width between two pads, in metres, as `offset + slope * q + amplitude * sin(phase - q)` of a joint's q.

    The slope describes fingers that slide, and the sine describes fingers that swing or hang on a parallelogram.
    """

    offset: float
    slope: float = 0.0
    amplitude: float = 0.0
    phase: float = 0.0

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """Give the widths at these positions of the joint."""
        return self.offset + self.slope * positions + self.amplitude * np.sin(self.phase - positions)


@dataclass(frozen=True)
class Fingers:
    """The two fingers of a gripper. They approach along the TCP's z axis, and close along its y axis."""

    actuator: str
    controls: tuple[float, float]
    """The actuator's controls that open the fingers fully, and that close them."""
    driver_joint: str
    """The joint whose position gives the width between the pads."""
    travel: tuple[float, float]
    """That joint's positions when the fingers are fully open, and when they are closed."""
    width: WidthCurve
    max_width_m: float
    """The widest opening that is of use in a grasp."""
    pads: tuple[str, str]
    """The bodies that touch what is grasped."""
    start: Mapping[str, float] = field(default_factory=dict)
    """The position in which each of the gripper's joints starts, if that is not the model's own."""
    fixed_jaw_y_m: float | None = None
    """If only one finger moves, the y of the other's pad in the TCP's frame. The moving one is on its +y side."""
    grasp_depth_m: float = 0.0
    """How far behind the TCP the fingers hold an object best."""
    firm_grasp_n: float = 5.0
    """A skill lifts an object once each pad presses on it with this force."""


@dataclass(frozen=True)
class Tool:
    """What an arm works with. Its `tcp_site` is the tool centre point, or TCP."""

    mjcf: str
    """The tool's MJCF text, or nothing if the tool is part of the arm's own MJCF."""
    min_height_m: float
    """The TCP keeps this far above the table, so that the tool stays clear."""
    fingers: Fingers | None = None
    """The tool's fingers, or None for a tool that is taken to be round, so that roll does not matter."""
    tcp_site: str = "tip"


@dataclass(frozen=True)
class Robot:
    """A robot: the arms and their tool, the mount, the workspace, the cameras, and how its datasets look."""

    name: str
    """What the `robot` keyword calls the robot."""
    robot_type: str
    """What the robot's datasets call it."""
    arm_mjcf: str
    """The MJCF text of one arm, whose joints' names are those of the robot's datasets."""
    flange_site: str
    """The site on which the tool is mounted, with z pointing outwards. If the arm has its own tool, this is the TCP."""
    tool: Tool
    mount: Point
    """The position of the robot's base in the world, in metres."""
    home: Point
    """Where each TCP starts, relative to the base of that TCP's arm, in metres."""
    workspace: Region
    """The part of the table on which the robot's first arm can grasp an object from above."""
    cameras: Mapping[str, Mapping[str, Any]]
    """The settings of the robot's cameras, by name, in the form that `camera_cfgs` takes. All are on by default."""
    webcams: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """How the settings of some of `cameras` differ in the `desk` look, in which they frame the first arm's work."""
    home_orientation: Quaternion = POINTING_DOWN
    """The orientation in which each TCP starts, and in which skills grasp from above, in the base frame."""
    rest_deg: tuple[float, ...] | None = None
    """The joints' positions, and last the gripper's, in which people park the arm. With None, it rests at `home`."""
    arms: Mapping[str, Point] = field(default_factory=lambda: {"": (0.0, 0.0, 0.0)})
    """Each arm's position relative to the base, in metres, by name. A robot's only arm needs no name."""
    is_clamped: bool = False
    """Whether the base is clamped to the table. Otherwise it has a stand of its own."""
    scale: float = 1.0
    """The robot's reach as a share of the UR5e's. A task that is laid out for the UR5e shrinks by this factor."""
    rotates_tcp: bool = True
    """Whether Cartesian actions also turn the TCP."""
    action_mode: ActionModeName = "ee_delta"
    """The default action mode."""
    fps: int = 20
    """The default number of actions in a second."""
    timestep_s: float = 0.005
    """The longest physics step that the default `frame_skip` may give."""
    speeds: Speeds = field(default_factory=Speeds)
    servo: Servo | None = None
    """The soft servos of a hobby arm, or None for the stiff ones of an industrial arm, which compensate gravity."""
    motor_units: MotorUnits | None = None
    """How LeRobot names and scales the motors, or None if the robot's datasets are in radians."""
    assets: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The content of each file that the arm's and the tool's MJCF refer to."""

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Read the robot that `to_files` wrote.

        Raises:
            KeyError: A file is missing.
            ValueError: A file is damaged.
        """
        robot = _adapter().validate_json(files[_DATA_FILE])
        assets = {name.removeprefix(_ASSET_FOLDER): files[name] for name in files if name.startswith(_ASSET_FOLDER)}
        tool = replace(robot.tool, mjcf=files[_TOOL_FILE].decode())
        return replace(robot, arm_mjcf=files[_ARM_FILE].decode(), tool=tool, assets=assets)

    def to_files(self) -> dict[str, bytes]:
        """Write the whole robot as files, by name."""
        return {
            _DATA_FILE: _adapter().dump_json(self._without_models(), indent=1),
            _ARM_FILE: self.arm_mjcf.encode(),
            _TOOL_FILE: self.tool.mjcf.encode(),
            **{_ASSET_FOLDER + name: content for name, content in self.assets.items()},
        }

    def figures(self) -> dict[str, Any]:
        """Give everything but the robot's models, as JSON values."""
        return _adapter().dump_python(self._without_models(), mode="json")

    def workspace_of(self, arm_name: str) -> Region:
        """Give the part of the table that is to this arm what `workspace` is to the first."""
        first_x, first_y, _ = next(iter(self.arms.values()))
        x, y, _ = self.arms[arm_name]
        (near, far), (right, left) = self.workspace
        return Region(x=(near + x - first_x, far + x - first_x), y=(right + y - first_y, left + y - first_y))

    def as_webcams(self) -> dict[str, dict[str, Any]]:
        """Give the settings of the robot's cameras in the `desk` look."""
        return {name: {**settings, **self.webcams.get(name, {})} for name, settings in self.cameras.items()}

    def camera_on(self, mount: str) -> str | None:
        """Name the robot's first camera on the "base" or on the "tool", if there is one."""
        return next((name for name, settings in self.cameras.items() if settings.get("mount") == mount), None)

    def _without_models(self) -> Self:
        return replace(self, arm_mjcf="", tool=replace(self.tool, mjcf=""), assets={})


def name_prefix(arm_name: str) -> str:
    """Give what the names of an arm's parts, state fields and signals begin with, such as `left_`."""
    return f"{arm_name}_" if arm_name else ""


def builtin_mjcf(name: str) -> str:
    """Read one of our own models."""
    return Path(__file__).with_name("models").joinpath(f"{name}.xml").read_text("utf-8")


@functools.cache
def _adapter() -> pydantic.TypeAdapter:
    """Build the validator on first use, since that takes milliseconds and most runs store no robot."""
    return pydantic.TypeAdapter(Robot)
