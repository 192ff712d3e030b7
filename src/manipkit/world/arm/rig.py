"""A task's compiled scene, with the arm's kinematics and controller, and the records that describe its worlds."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from manipkit.control.chain import Chain
from manipkit.control.controllers import CONTROLLERS, Plant
from manipkit.geometry import poses
from manipkit.render.spatial.skeleton import Skeleton
from manipkit.robots import gripper
from manipkit.robots.arms import load_arm
from manipkit.robots.cell import BASE, TABLE_HEIGHT, TOOL_PREFIX, TOOL_SITE, Cell, build_cell
from manipkit.robots.cell_source import CellSource
from manipkit.world.arm.settings import ArmSettings

_CLEARANCE_M = {"pusher": 0.012, "gripper": 0.023}  # From the tool's site down to the table.

Fields = list[tuple[Any, ...]]


class Rig:
    def __init__(
        self,
        settings: ArmSettings,
        source: CellSource,
        tool: str,
        rotates: bool,
        fps: int,
        find_home: Callable[[Cell, Chain], np.ndarray],
    ) -> None:
        """Compile the cell. `find_home` gives the joint positions in which episodes start."""
        self.source = source
        self.fps = fps
        self.arm = load_arm(source.arm, settings.arm_mjcf, settings.arm_joints, settings.arm_tool_site)
        cell = build_cell(self.arm, source, 1 / (fps * settings.frame_skip))
        self.spec, self.model, self.is_robot = cell.spec, cell.model, cell.is_robot
        model, self.base, self.has_gripper = cell.model, self.mocap(BASE), tool == "gripper"
        self.mounts = {model.body(body).name: body for body in range(model.nbody)}
        """The bodies that a camera can be fixed to, by name."""
        self.mounts |= {"base": model.body(BASE).id, "tool": model.site(TOOL_SITE).bodyid[0]}

        joints = [model.joint(joint) for joint in range(model.njnt)]
        robot = [*cell.joints, *(joint.id for joint in joints if joint.name.startswith(TOOL_PREFIX))]
        self.robot_joint_names = tuple(joints[joint].name.partition("/")[2] for joint in robot)
        self.robot_qpos, self.robot_dofs = model.jnt_qposadr[robot], model.jnt_dofadr[robot]
        self.joint_names = tuple(self.arm.joints)
        self.arm_qpos, self.arm_dofs = model.jnt_qposadr[cell.joints], model.jnt_dofadr[cell.joints]
        self._qpos = {joint.name: slice(joint.qposadr[0], joint.qposadr[0] + len(joint.qpos0)) for joint in joints}
        self._qvel = {joint.name: slice(joint.dofadr[0], joint.dofadr[0] + len(joint.damping)) for joint in joints}

        self.chain, self._skeleton = Chain(model, BASE, cell.joints, TOOL_SITE), Skeleton(model)
        self._sites_from = model
        self.home = find_home(cell, self.chain)
        self.home_pose_base = self.chain.tool_pose(self.home[None])[0]

        lowest = TABLE_HEIGHT + _CLEARANCE_M[tool] - model.body(BASE).pos[2]
        plant = Plant(model, self.chain, cell.joints, self.joint_names, cell.actuators, self.home, rotates, lowest, fps)
        self.controller, self._actuators = CONTROLLERS[settings.action_mode](plant), cell.actuators
        self.action_names = self.controller.names + ("gripper",) * self.has_gripper
        self._longest_delay = settings.action_delay[1]

    def follow(self, model: mujoco.MjModel) -> None:
        """Take the kinematics from an edited copy of its model."""
        self.chain.read(model)
        self._skeleton = Skeleton(model)
        self._sites_from = model

    def mocap(self, body: str) -> int:
        return int(self.model.body(body).mocapid[0])

    def qpos(self, joint: str) -> slice:
        return self._qpos[joint]

    def qvel(self, joint: str) -> slice:
        return self._qvel[joint]

    def site_pose(self, site: str, qpos: np.ndarray, mocap: np.ndarray) -> np.ndarray:
        own = self._sites_from.site(site)
        return poses.from_frame(self._skeleton.poses(qpos, mocap)[:, own.bodyid[0]], poses.pose(own.pos, own.quat))

    def controls(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """For every actuator. The gripper's action is where its fingers should be, from open at -1 to closed at 1."""
        controls = np.zeros((len(state), self.model.nu))
        controls[:, self._actuators] = self.controller.command(state, actions[:, : len(self.controller.names)])
        if self.has_gripper:
            fingers = self.model.actuator(gripper.ACTUATOR)
            controls[:, fingers.id] = (actions[:, -1] + 1) / 2 * fingers.ctrlrange[1]
        return controls

    def setup_type(self, own: Fields) -> np.dtype:
        """What is drawn for an episode."""
        common = [
            ("qpos", "f8", self.model.nq),
            ("mocap", "f8", (self.model.nmocap, 7)),
            ("delay", "i8"),
            ("noise_seed", "i8"),
        ]
        return np.dtype(common + own)

    def state_type(self, own: Fields) -> np.dtype:
        """All that observations, rewards and pictures are made from."""
        joints, actions, setup = len(self.chain), len(self.action_names), self.setup_type(own)
        fields: Fields = [
            ("qvel", "f8", self.model.nv),
            ("joint_pos", "f8", joints),
            ("joint_vel", "f8", joints),
            ("tool_pose_base", "f8", 7),
            ("tool_pose", "f8", 7),
            ("joint_target", "f8", joints),
            ("tool_target", "f8", 7),
            ("actions", "f8", (max(self._longest_delay, 1) + 1, actions)),  # As sent, the latest first.
            ("sensors", "f8", max(self.model.nsensordata, 1)),
            ("step", "i8"),
            ("unstable", "?"),
        ]
        return np.dtype([*((name, setup[name]) for name in setup.names or ()), *fields], align=True)

    def nominal_setup(self, own: Fields) -> np.ndarray:
        setup, bodies = np.zeros((), self.setup_type(own)), np.flatnonzero(self.model.body_mocapid >= 0)
        setup["qpos"] = self.model.qpos0
        setup["qpos"][self.arm_qpos] = self.home
        setup["mocap"] = poses.pose(self.model.body_pos[bodies], self.model.body_quat[bodies])
        return setup
