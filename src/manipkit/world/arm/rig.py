"""A task's compiled scene, with the arm's kinematics and controller, and the records that describe its worlds."""

import math
from typing import Any

import mujoco
import numpy as np

from manipkit.control.chain import Chain
from manipkit.control.controllers import CONTROL_HZ, CONTROLLERS, Plant
from manipkit.core import poses
from manipkit.core.errors import UsageError
from manipkit.render.spatial.skeleton import Skeleton
from manipkit.robots import gripper
from manipkit.robots.arms import load_arm
from manipkit.robots.cell import BASE, TABLE_HEIGHT, TOOL_PREFIX, TOOL_SITE, build_cell
from manipkit.world.arm.settings import ArmSettings

_CLEARANCE_M = {"pusher": 0.012, "gripper": 0.023}  # From the tool's site down to the table.

Fields = list[tuple[Any, ...]]


class Rig:
    def __init__(self, settings: ArmSettings, tool: str, objects: str, home_pose: np.ndarray, rotates: bool):
        self.arm = load_arm(settings.arm_mjcf, settings.arm_joints, settings.arm_tool_site)
        cell = build_cell(self.arm, tool, objects, 1 / (CONTROL_HZ * settings.frame_skip))
        self.spec, self.model, self.actuators = cell.spec, cell.model, cell.actuators
        self.arm_qpos, self.arm_dofs = self.model.jnt_qposadr[cell.joints], self.model.jnt_dofadr[cell.joints]
        self.base, self.has_gripper = self.mocap(BASE), tool == "gripper"
        self.mounts = {"base": self.model.body(BASE).id, "tool": self.model.site(TOOL_SITE).bodyid[0]}
        self.is_robot = (self.model.body_rootid == self.mounts["base"]) & (self.model.body_mocapid < 0)
        self.chain = Chain(self.model, BASE, cell.joints, TOOL_SITE)
        self.home = self._find_home(home_pose)
        self.home_pose_base = self.chain.tool_pose(self.home[None])[0]
        lowest = TABLE_HEIGHT + _CLEARANCE_M[tool] - self.model.body(BASE).pos[2]
        self.joint_names = tuple(self.arm.joints)
        plant = Plant(self.model, self.chain, cell.joints, self.joint_names, cell.actuators, self.home, rotates, lowest)
        self.controller = CONTROLLERS[settings.action_mode](plant)
        self.action_names = self.controller.names + ("gripper",) * self.has_gripper
        tool_joints = [
            joint for joint in range(self.model.njnt) if self.model.joint(joint).name.startswith(TOOL_PREFIX)
        ]
        self.robot_joint_names = self.joint_names + tuple(
            self.model.joint(j).name.removeprefix(TOOL_PREFIX) for j in tool_joints
        )
        self.robot_qpos, self.robot_dofs = (
            each[[*cell.joints, *tool_joints]] for each in (self.model.jnt_qposadr, self.model.jnt_dofadr)
        )
        self._skeleton = Skeleton(self.model)
        self._slices = {
            name: (slice(start, start + len(joint.qpos0)), slice(dof, dof + len(joint.damping)))
            for joint in map(self.model.joint, range(self.model.njnt))
            for name, start, dof in [(joint.name, int(joint.qposadr[0]), int(joint.dofadr[0]))]
        }
        self._longest_delay = settings.action_delay[1]

    def mocap(self, body: str) -> int:
        return int(self.model.body(body).mocapid[0])

    def qpos(self, joint: str) -> slice:
        return self._slices[joint][0]

    def qvel(self, joint: str) -> slice:
        return self._slices[joint][1]

    def site_pose(self, site: str, qpos: np.ndarray, mocap: np.ndarray) -> np.ndarray:
        own = self.model.site(site)
        return poses.from_frame(self._skeleton.poses(qpos, mocap)[:, own.bodyid[0]], poses.pose(own.pos, own.quat))

    def controls(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """For every actuator. The gripper's action is where its fingers should be, from open at -1 to closed at 1."""
        controls = np.zeros((len(state), self.model.nu))
        controls[:, self.actuators] = self.controller.command(state, actions[:, : len(self.controller.names)])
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

    def _find_home(self, pose: np.ndarray) -> np.ndarray:
        """Joints that give the tool that pose with nothing in the way: elbow and wrist high, and near the arm's own."""
        chain, data, seed = self.chain, mujoco.MjData(self.model), self.arm.seed
        seeds = np.vstack([seed, np.random.default_rng(0).uniform(seed - math.pi, seed + math.pi, (60, len(chain)))])
        # A rod is the same at any roll, which gives the wrist more room.
        rolls = np.arange(1 if self.has_gripper else 4) * math.pi / 2
        targets = poses.pose(pose[:3], poses.compose(pose[3:], poses.from_yaw(rolls)))
        starts = np.repeat(seeds.clip(chain.low, chain.high), len(rolls), axis=0)
        solutions, reached = chain.solve(starts, np.tile(targets, (len(seeds), 1)), iterations=60)
        found = []
        # Rounded, so that the same pose is chosen on any processor.
        for joints in np.unique(solutions[reached].round(7), axis=0):
            data.qpos[self.arm_qpos] = joints
            mujoco.mj_fwdPosition(self.model, data)
            heights = data.xanchor[self.model.dof_jntid[self.arm_dofs], 2]
            in_scene = self.is_robot[self.model.geom_bodyid[data.contact.geom]].sum(axis=1) == 1
            if not in_scene.any() and heights.min() > TABLE_HEIGHT - 0.01:
                found.append((heights.sum(), joints))
        if found:
            high = [joints for height, joints in found if height > max(height for height, _ in found) - 0.15]
            return min(high, key=lambda joints: np.abs(joints - seed).sum())
        raise UsageError(
            f"The arm {self.arm.name} cannot point its tool as it must at {pose[:3]} m from its base, where the task "
            f"starts. Check that z of {self.arm.site} points out of the flange, or use a larger arm."
        )
