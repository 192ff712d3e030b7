"""Reads a robot file. All that is measured here is stored in the `Robot`, so a dataset never measures it again."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from manipkit.control.parameters import MotorUnits, Servo, Speeds
from manipkit.geometry import poses
from manipkit.robots.files import cameras, drive, geometry
from manipkit.robots.files.assembly import BASE_BODY, assemble, drop_unused_assets, make_drawable
from manipkit.robots.files.contacts import adapt_contacts
from manipkit.robots.files.description import Description, read_description
from manipkit.robots.files.fingers import MeasuredGripper, measure_gripper
from manipkit.robots.files.layout import Layout, find_layout
from manipkit.robots.files.models import write_model
from manipkit.robots.files.parts import Parts, find_parts, prepare_arm
from manipkit.robots.robot import POINTING_DOWN, Region, Robot, Tool
from manipkit.robots.so101 import SO101
from manipkit.runtime.errors import UsageError

_HALF_TURN = (0.0, 0.0, 0.0, 1.0)  # About the z axis.
_FIRM_SHARE = 0.4  # A weak gripper has a firm grasp once it presses with this share of its force.
_TCP = "manipkit_tcp"
"""The name of the site that we add at the TCP, and of the body that carries it and the wrist camera."""


def read_robot_file(path: Path) -> Robot:
    """Make a robot from a TOML file and the models that it names. `docs/your-robot.md` lists the keys.

    Raises:
        UsageError: The file or a model has a mistake. The message names it.
    """
    try:
        return _build(read_description(path), path)
    except UsageError as error:
        raise UsageError(f"In the robot file {path}: {error}") from None
    except OSError as error:
        raise UsageError(f"Cannot read the robot file {path}, or a file that it names: {error}") from None
    except (ValueError, mujoco.FatalError) as error:
        raise UsageError(f"MuJoCo cannot build the robot of {path}: {' '.join(str(error).split())}") from None


def _build(description: Description, path: Path) -> Robot:
    assembly = assemble(description, path.parent)
    spec = assembly.spec
    parts = find_parts(assembly, description)
    gripper_drive = drive.find_drive(assembly, parts, description.gripper)
    servo = Servo(**dict(description.servo)) if description.servo else None
    prepare_arm(spec, parts, has_soft_servos=servo is not None)

    drive.couple_fingers(spec, parts, gripper_drive)
    gripper = measure_gripper(spec.compile(), parts, gripper_drive, description)
    adapt_contacts(spec, parts, gripper)
    force_n = description.gripper.force_n
    force_n = force_n or drive.pad_force(gripper_drive, gripper.joint_travels, gripper.width_travel_m)
    effort = force_n * gripper.width_travel_m / gripper.joint_travels[gripper_drive.driver]
    firm_grasp_n = min(gripper.fingers.firm_grasp_n, round(_FIRM_SHARE * force_n, 2))
    fingers = dataclasses.replace(gripper.fingers, firm_grasp_n=firm_grasp_n)
    drive.add_servo(spec, gripper_drive, fingers.travel, gripper.joint_travels, effort, servo)
    _add_tcp(spec, parts, gripper)

    min_height_m = gripper.min_height_m if description.min_height_m is None else description.min_height_m
    layout = find_layout(spec, parts.arm_joints, _TCP, min_height_m, assembly.keyframe, description)
    if description.home_orientation is None and fingers.fixed_jaw_y_m is None:
        layout = _face_tcp_forwards(spec, layout)
    model = _stand_at_home(spec, parts, layout)
    make_drawable(spec)
    drop_unused_assets(spec)
    mjcf, assets = write_model(spec)

    name = description.name or re.sub(r"\s+", "_", path.stem)
    robot = Robot(
        name=name,
        robot_type=description.robot_type or name,
        arm_mjcf=mjcf,
        assets=assets,
        flange_site=_TCP,
        tool=Tool(mjcf="", min_height_m=min_height_m, fingers=fingers, tcp_site=_TCP),
        mount=layout.mount,
        is_clamped=layout.is_clamped,
        scale=layout.scale,
        home=layout.home,
        home_orientation=layout.home_orientation,
        workspace=_from_robots_base(layout.workspace, description),
        cameras={},
        servo=servo,
        motor_units=_motor_units(model, parts, description),
        **_stated_figures(description),
    )
    default_cameras = {
        "front": cameras.front_camera([robot.workspace_of(arm) for arm in robot.arms]),
        "wrist": cameras.wrist_camera(model, parts, _TCP, fingers.max_width_m),
    }
    return dataclasses.replace(robot, cameras=cameras.with_users_cameras(default_cameras, description))


def _add_tcp(spec: mujoco.MjSpec, parts: Parts, gripper: MeasuredGripper) -> None:
    position = geometry.rounded(gripper.tcp_pose[:3], 7)
    body = spec.body(parts.wrist).add_body(name=_TCP, pos=position, quat=geometry.rounded(gripper.tcp_pose[3:], 7))
    body.add_site(name=_TCP, pos=(0, 0, 0), quat=(1, 0, 0, 0), group=4)


def _face_tcp_forwards(spec: mujoco.MjSpec, layout: Layout) -> Layout:
    """Give the TCP of two like fingers the half turn, if it needs one, that makes its x axis point forwards at home."""
    if not np.allclose(np.abs(poses.compose(layout.home_orientation, _HALF_TURN)), POINTING_DOWN):
        return layout
    tcp = spec.body(_TCP)
    tcp.quat = poses.compose(tcp.quat, _HALF_TURN)
    return dataclasses.replace(layout, home_orientation=POINTING_DOWN)


def _stand_at_home(spec: mujoco.MjSpec, parts: Parts, layout: Layout) -> mujoco.MjModel:
    """Turn the robot to face the table, and add the keyframe from which each task looks for its start."""
    spec.body(BASE_BODY).quat = geometry.rounded(poses.from_yaw(layout.yaw), 7)
    model = spec.compile()
    qpos = model.qpos0.copy()
    for joint, position in zip(parts.arm_joints, geometry.rounded(layout.home_joints), strict=True):
        qpos[model.joint(joint).qposadr] = position
    spec.add_key(name="home", qpos=qpos)
    return model


def _from_robots_base(workspace: Region, description: Description) -> Region:
    """Move the first arm's workspace from that arm's frame to the robot's."""
    if description.arms is None:
        return workspace
    x, y, _ = next(iter(description.arms.values()))
    return Region(geometry.rounded(np.add(workspace.x, x)), geometry.rounded(np.add(workspace.y, y)))


def _stated_figures(description: Description) -> dict[str, Any]:
    """Give the fields of `Robot` that need no measuring. What LeRobot records defaults to what the SO-101 has."""
    figures: dict[str, Any] = {}
    if description.motor_units:
        figures |= {"action_mode": SO101.action_mode, "fps": SO101.fps}
    figures |= description.model_dump(include={"action_mode", "fps", "timestep_s", "arms"}, exclude_none=True)
    speeds = SO101.speeds if description.servo else Speeds()
    return figures | {"speeds": dataclasses.replace(speeds, **description.speeds.model_dump(exclude_none=True))}


def _motor_units(model: mujoco.MjModel, parts: Parts, description: Description) -> MotorUnits | None:
    table = description.motor_units
    if table is None:
        return None
    joints = [model.joint(name) for name in parts.arm_joints]
    half_spans = [np.ptp(joint.range) / 2 if joint.limited[0] else np.pi for joint in joints]
    half_spans_deg = table.half_spans_deg or geometry.rounded(np.degrees(half_spans), 2)
    if len(half_spans_deg) != len(joints):
        raise UsageError(
            f"half_spans_deg has {len(half_spans_deg)} angles. Give one for each of {', '.join(parts.arm_joints)}."
        )
    return MotorUnits(half_spans_deg, table.default)
