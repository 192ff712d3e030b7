"""A task's compiled scene, with the arm's kinematics and controller, and the records that describe its worlds."""

import math
from typing import Any

import mujoco
import numpy as np

from manipkit.control.chain import Chain
from manipkit.control.controllers import CONTROL_HZ, CONTROLLERS, Plant
from manipkit.core import poses
from manipkit.core.errors import UsageError
from manipkit.robots.arms import load_arm
from manipkit.robots.cell import BASE, TABLE_HEIGHT, TOOL_SITE, build_cell
from manipkit.world.arm.settings import ArmSettings

POINTING_DOWN = np.array([0.0, 1.0, 0.0, 0.0])
_TOOL_CLEARANCE_M = 0.012

Fields = list[tuple[Any, ...]]


class Rig:
    def __init__(self, settings: ArmSettings, tool: str, objects: str, home_base: tuple[float, ...], rotates: bool):
        self.arm = load_arm(settings.arm_mjcf, settings.arm_joints, settings.arm_tool_site)
        cell = build_cell(self.arm, tool, objects, 1 / (CONTROL_HZ * settings.frame_skip))
        self.model, self.actuators = cell.model, cell.actuators
        self.arm_qpos, self.arm_dofs = self.model.jnt_qposadr[cell.joints], self.model.jnt_dofadr[cell.joints]
        self.base = self.mocap(BASE)
        self.chain = Chain(self.model, BASE, cell.joints, TOOL_SITE)
        self.home = self._find_home(home_base)
        self.home_pose_base = self.chain.tool_pose(self.home[None])[0]
        lowest = TABLE_HEIGHT + _TOOL_CLEARANCE_M - self.model.body(BASE).pos[2]
        self.joint_names = tuple(self.arm.joints)
        plant = Plant(self.model, self.chain, cell.joints, self.joint_names, cell.actuators, self.home, rotates, lowest)
        self.controller = CONTROLLERS[settings.action_mode](plant)
        self.action_names = self.controller.names
        self._longest_delay = settings.action_delay[1]

    def mocap(self, body: str) -> int:
        return int(self.model.body(body).mocapid[0])

    def qpos(self, joint: str) -> slice:
        start = int(self.model.joint(joint).qposadr[0])
        return slice(start, start + len(self.model.joint(joint).qpos0))

    def qvel(self, joint: str) -> slice:
        start = int(self.model.joint(joint).dofadr[0])
        return slice(start, start + len(self.model.joint(joint).damping))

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
        joints, actions = len(self.chain), len(self.action_names)
        fields: Fields = [
            ("qvel", "f8", self.model.nv),
            ("joint_pos", "f8", joints),
            ("joint_vel", "f8", joints),
            ("tool_pose_base", "f8", 7),
            ("tool_pose", "f8", 7),
            ("joint_target", "f8", joints),
            ("tool_target", "f8", 7),
            ("actions", "f8", (max(self._longest_delay, 1) + 1, actions)),  # As sent, the latest first.
            ("step", "i8"),
            ("unstable", "?"),
        ]
        return np.dtype(self.setup_type(own).descr + fields, align=True)

    def nominal_setup(self, own: Fields) -> np.ndarray:
        setup, bodies = np.zeros((), self.setup_type(own)), np.flatnonzero(self.model.body_mocapid >= 0)
        setup["qpos"] = self.model.qpos0
        setup["qpos"][self.arm_qpos] = self.home
        setup["mocap"] = poses.pose(self.model.body_pos[bodies], self.model.body_quat[bodies])
        return setup

    def _find_home(self, position: tuple[float, ...]) -> np.ndarray:
        """Joints, near the arm's own if possible, that put the tool there pointing down with nothing in the way."""
        chain, data, rng = self.chain, mujoco.MjData(self.model), np.random.default_rng(0)
        draws = rng.uniform(np.maximum(chain.low, -math.pi), np.minimum(chain.high, math.pi), (50, len(chain)))
        robot = self.model.body_rootid[self.model.geom_bodyid] == self.model.body(BASE).id
        targets = poses.pose(position, poses.compose(poses.from_yaw(np.arange(4) * math.pi / 2), POINTING_DOWN))
        for seed in (self.arm.seed, *draws):
            solutions, reached = chain.solve(np.tile(seed, (len(targets), 1)), targets, iterations=200)
            for joints in sorted(solutions[reached], key=lambda joints: np.abs(joints - seed).sum()):
                data.qpos[self.arm_qpos] = joints
                mujoco.mj_fwdPosition(self.model, data)
                in_scene = robot[data.contact.geom].sum(axis=1) == 1
                if (
                    not in_scene.any()
                    and data.xanchor[self.model.dof_jntid[self.arm_dofs], 2].min() > TABLE_HEIGHT - 0.01
                ):
                    return joints
        raise UsageError(
            f"The arm {self.arm.name} cannot point its tool down at {position} m from its base, where the task "
            f"starts. Check that z of {self.arm.site} points out of the flange, or use a larger arm."
        )
