"""Finds the robot that a task's settings ask for, and fills in the settings that they leave to that robot."""

import contextlib
import math
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from manipkit.files.paths import user_path
from manipkit.robots.catalog import ROBOTS
from manipkit.robots.mjcf_files import unzipped, zipped
from manipkit.robots.robot import Robot
from manipkit.robots.ur5e import UR5E
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.sensors.cameras import Camera
from manipkit.tabletop.workcell_settings import WorkcellSettings

_BUNDLE_SUFFIX = ".zip"
_LONGEST_TIMESTEP_S = 0.01
_ROUNDING = 1e-9

SettingsType = TypeVar("SettingsType", bound=WorkcellSettings)


class ChosenRobot(NamedTuple):
    """A robot, and the file in which it travels if it is a user's."""

    robot: Robot
    bundle: Asset | None = None


def choose_robot(default: Robot, settings: WorkcellSettings, bundle: Asset | None) -> ChosenRobot:
    """Find the robot that the settings name.

    Args:
        default: The task's own robot.
        settings: The user's settings.
        bundle: A file to read in place of the one that the settings name, which a worker may not be able to see.
    """
    name = settings.robot
    if name is None and settings.arm_mjcf is not None and not default.tool.mjcf:
        name = UR5E.name  # A bare arm takes the UR5e's place and its gripper.
    if name is None or name == default.name:
        chosen = ChosenRobot(default)
    elif name in ROBOTS:
        chosen = ChosenRobot(ROBOTS[name])
    else:
        chosen = load_users_robot(name, bundle)

    if settings.arm_mjcf is not None and not chosen.robot.tool.mjcf:
        raise UsageError(f"arm_mjcf replaces the UR5e's arm, so it cannot go with robot={name}. Give only one of them.")
    return chosen


def load_users_robot(file: str, bundle: Asset | None) -> ChosenRobot:
    """Read a user's robot file, or the bundle that a dataset or a checkpoint made of one."""
    with bundle.on_disk() if bundle else contextlib.nullcontext(user_path(file)) as path:
        if not path.suffix and not path.is_file():
            error = unknown_name_error("robot", file, ROBOTS)
            raise UsageError(f"{error} Or give the path of a robot file, which ends in .toml.")
        if path.suffix == _BUNDLE_SUFFIX:
            robot = _read_bundle(path)
        else:
            from manipkit.robots.files.reader import read_robot_file

            robot = read_robot_file(path)
            _check_cameras(robot, path)
    return ChosenRobot(robot, Asset.from_bytes(zipped(robot.to_files()), _BUNDLE_SUFFIX))


def implied_settings(robot: Robot, fps: int, default_fps: int) -> dict[str, Any]:
    """Give the values of the settings that a user may leave to the robot, in a task that runs at `fps`."""
    return {
        "action_mode": robot.action_mode,
        "fps": default_fps,
        "frame_skip": math.ceil(1 / (fps * robot.timestep_s) - _ROUNDING),
        "joint_units": robot.motor_units.default if robot.motor_units else None,
    }


def complete_settings(settings: SettingsType, robot: Robot, default_fps: int, is_default_robot: bool) -> SettingsType:
    """Fill in what the settings leave to the robot, so that two ways of asking for the same task are equal."""
    if robot.motor_units is None:
        for key in ("joint_units", "calibration"):
            if getattr(settings, key) is not None:
                raise UsageError(
                    f"{key} is for robots that LeRobot calibrates, such as so101. {robot.name} is not one."
                )

    fps = settings.fps or default_fps
    implied = implied_settings(robot, fps, default_fps)
    changes = {key: value for key, value in implied.items() if getattr(settings, key) is None}
    changes["robot"] = None if is_default_robot else settings.robot or robot.name

    fewest_substeps = math.ceil(1 / (fps * max(_LONGEST_TIMESTEP_S, robot.timestep_s)) - _ROUNDING)
    if settings.frame_skip is not None and settings.frame_skip < fewest_substeps:
        raise UsageError(
            f"The setting frame_skip cannot be {settings.frame_skip}. At {fps} actions a second, give the substeps in "
            f"each control step, from {fewest_substeps} to 1,000."
        )
    return settings.model_copy(update=changes)


def _check_cameras(robot: Robot, path: Path) -> None:
    for name, settings in robot.cameras.items():
        try:
            Camera.from_keywords(settings)
        except UsageError as error:
            raise UsageError(f"In the robot file {path}: Under [cameras.{name}]: {error}") from None


def _read_bundle(path: Path) -> Robot:
    try:
        return Robot.from_files(unzipped(path))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(f"robot: {path} is not a robot that a dataset or a checkpoint carries: {error}") from None
