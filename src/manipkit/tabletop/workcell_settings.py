"""The `gym.make` keywords that concern a tabletop task's robot, sensors and simulator. They need no MuJoCo."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from manipkit.control.calibration import read_spans
from manipkit.control.parameters import ActionModeName, JointUnitName
from manipkit.registry.entries import MAX_ARM_FPS, MIN_ARM_FPS
from manipkit.robots.catalog import ROBOTS
from manipkit.scene.axes import read_strengths
from manipkit.scene.manner import Style
from manipkit.schema.settings import (
    POSE_DESCRIPTION,
    NonNegativeInt,
    Number,
    Pose,
    PositiveInt,
    path_to_text,
    split_at_commas,
)
from manipkit.schema.trees import map_leaves
from manipkit.world.settings import TaskSettings

MAX_ACTION_DELAY = 20


def as_json_values(tree: Any) -> Any:
    """Turn the arrays and tuples in a tree of dicts into lists, so that a dataset can store the tree as JSON."""
    if tree is None:
        return {}
    array_types = (np.ndarray, np.generic, tuple)
    return map_leaves(lambda leaf: np.asarray(leaf).tolist() if isinstance(leaf, array_types) else leaf, tree)


def _as_range(delay: Any) -> Any:
    return delay if isinstance(delay, list | tuple) else (delay, delay)


def _check_order(delays: tuple[int, int]) -> tuple[int, int]:
    least, most = delays
    if least > most:
        raise ValueError("the least comes first")
    return delays


ObsMode = Literal[
    "default",
    "features",
    "state_dict",
    "state",
    "image",
    "rgbd",
    "pointcloud",
    "rgbd+robot_seg",
    "pointcloud+robot_seg",
]
Delay = Annotated[NonNegativeInt, Field(le=MAX_ACTION_DELAY)]
DelayRange = Annotated[tuple[Delay, Delay], BeforeValidator(_as_range), AfterValidator(_check_order)]
CameraCfgs = Annotated[dict[str, Any], BeforeValidator(as_json_values)]
FileName = Annotated[str | None, BeforeValidator(path_to_text)]
Names = Annotated[tuple[str, ...] | None, BeforeValidator(split_at_commas)]
Calibration = Annotated[dict[str, Annotated[Number, Field(gt=0, le=360)]] | None, BeforeValidator(read_spans)]


class WorkcellSettings(TaskSettings):
    """The keywords that concern the robot, the sensors and the simulator, whatever the task is."""

    visual_keys: ClassVar[tuple[str, ...]] = (
        "obs_mode",
        "camera_cfgs",
        "cameras",
        "backdrop",
        "robot_meshes",
        "splat",
        "splat_pose",
        "splat_scale",
        "splat_hides",
        "subtasks",
    )
    file_keys: ClassVar[tuple[str, ...]] = ("robot", "arm_mjcf", "backdrop", "robot_meshes", "splat")

    # Where these are None, the robot decides. The settings of a task that has been made hold what it decided.
    action_mode: ActionModeName | None = Field(None, description=f"one of {', '.join(get_args(ActionModeName))}")
    fps: PositiveInt | None = Field(
        None,
        ge=MIN_ARM_FPS,
        le=MAX_ARM_FPS,
        description=f"the actions in a second, from {MIN_ARM_FPS} to {MAX_ARM_FPS}",
    )
    frame_skip: PositiveInt | None = Field(None, le=1000, description="the substeps in each control step, up to 1,000")
    joint_units: JointUnitName | None = Field(None, description="degrees, or normalized for -100 to 100")

    robot: FileName = Field(None, description=f"one of {', '.join(ROBOTS)}, or the path of a robot file")
    calibration: Calibration = Field(None, description="the path of a LeRobot calibration file, or LEFT,RIGHT for two")
    backend: Literal["cpu", "warp"] = Field("cpu", description="cpu or warp")
    action_delay: DelayRange = Field(
        (0, 0), description=f"steps from 0 to {MAX_ACTION_DELAY}, or [least, most] to draw them for each episode"
    )
    observation_noise: float = Field(0.0, ge=0, le=100, description="a factor from 0 to 100 on the standard noise")
    disturbance: Number = Field(0.0, ge=0, le=10, description="a factor from 0 to 10 on the standard pushes")
    vary: Annotated[dict[str, int], BeforeValidator(read_strengths)] = {}  # noqa: RUF012
    """The strength of each `Axis` along which episodes vary, beyond their usual randomisation."""
    style: Style = Field("direct", description="human or direct")
    """How the expert moves. Of the physics, it changes only the pushes of `disturbance`."""
    obs_mode: ObsMode = Field("default", description=f"one of {', '.join(get_args(ObsMode))}")
    camera_cfgs: CameraCfgs = Field({}, description="a dict of camera settings")
    cameras: Names = Field(None, description="a list of camera names")
    backdrop: FileName = Field(None, description="the path of a photo, or CAMERA=PATH pairs with commas between")
    robot_meshes: FileName = Field(None, description="the path of the maker's MJCF file of the robot")
    splat: FileName = Field(None, description="the path of a Gaussian-splat .ply")
    splat_pose: Pose = Field((0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0), description=POSE_DESCRIPTION)
    splat_scale: Number = Field(1.0, ge=1e-6, le=1e6, description="the metres in a unit of the scan, above 0")
    splat_hides: Names = Field(None, description="a list of names or patterns of geoms")
    subtasks: bool = Field(False, description="true or false, for whether datasets label each row with its subtask")
    arm_mjcf: FileName = Field(None, description="the path of an MJCF file")
    arm_joints: Names = Field(None, description="a list of joint names")
    arm_tool_site: str | None = Field(None, description="the name of a site")

    @classmethod
    def names_file(cls, key: str, value: Any) -> bool:
        """Say whether a setting's value names a file. The name of one of our own robots does not."""
        return super().names_file(key, value) and not (key == "robot" and value in ROBOTS)

    @classmethod
    def overlay(cls, keywords: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """Apply a user's changes. Keys of `camera_cfgs` that the changes do not name are kept."""
        overlaid = {**keywords, **changes}
        old_cfgs = keywords.get("camera_cfgs")
        new_cfgs = changes.get("camera_cfgs")
        if isinstance(old_cfgs, Mapping) and isinstance(new_cfgs, Mapping):
            overlaid["camera_cfgs"] = {**old_cfgs, **new_cfgs}
        return overlaid
