"""The `gym.make` keywords of every arm task."""

from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from manipkit.schema.settings import POSE, Count, Number, Pose, Settings, Whole, as_list, as_text
from manipkit.schema.trees import map_leaves

LONGEST_DELAY = 20


def _as_range(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given, given)


def _ordered(bounds: tuple[int, int]) -> tuple[int, int]:
    if bounds[0] > bounds[1]:
        raise ValueError("the least comes first")
    return bounds


def as_plain(given: Any) -> Any:
    """Arrays become lists, so that a dataset can store it as JSON."""
    return map_leaves(
        lambda leaf: np.asarray(leaf).tolist() if isinstance(leaf, np.ndarray | np.generic | tuple) else leaf,
        {} if given is None else given,
    )


ObsMode = Literal[
    "default", "state_dict", "state", "image", "rgbd", "pointcloud", "rgbd+robot_seg", "pointcloud+robot_seg"
]
Delay = Annotated[Whole, Field(le=LONGEST_DELAY)]
FileName = Annotated[str | None, BeforeValidator(as_text)]
Names = Annotated[tuple[str, ...] | None, BeforeValidator(as_list)]


class ArmSettings(Settings):
    action_mode: Literal["torque", "joint_target", "ee_delta"] = Field(
        "ee_delta", description="one of torque, joint_target and ee_delta"
    )
    backend: Literal["cpu", "warp"] = Field("cpu", description="cpu or warp")
    frame_skip: Count = Field(10, ge=5, le=1000, description="the substeps in each 50 ms, from 5 to 1,000")
    action_delay: Annotated[tuple[Delay, Delay], BeforeValidator(_as_range), AfterValidator(_ordered)] = Field(
        (0, 0), description=f"steps from 0 to {LONGEST_DELAY}, or [least, most] to draw them for each episode"
    )
    observation_noise: float = Field(0.0, ge=0, le=100, description="a factor from 0 to 100 on the standard noise")
    obs_mode: ObsMode = Field("default", description=f"one of {', '.join(get_args(ObsMode))}")
    camera_cfgs: Annotated[dict[str, Any], BeforeValidator(as_plain)] = Field(
        {}, description="a dict of camera settings"
    )
    cameras: Names = Field(None, description="a list of camera names")
    splat: FileName = Field(None, description="the path of a Gaussian-splat .ply")
    splat_pose: Pose = Field((0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0), description=POSE)
    splat_scale: Number = Field(1.0, ge=1e-6, le=1e6, description="the metres in a unit of the scan, above 0")
    splat_hides: Names = Field(None, description="a list of names or patterns of geoms")
    arm_mjcf: FileName = Field(None, description="the path of an MJCF file")
    arm_joints: Names = Field(None, description="a list of joint names")
    arm_tool_site: str | None = Field(None, description="the name of a site")
