"""The observations of the bottle lift's own envs, on which the shipped policies were trained."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.robot import Robot, name_prefix
from manipkit.runtime.errors import UsageError
from manipkit.scene.bottle import Bottle
from manipkit.scene.objects import Object
from manipkit.schema.signals import Frame, Role
from manipkit.sensors.cameras import Camera
from manipkit.sensors.terms import POSE, QUATERNION, TRACKER_NOISE_M, ColorImage, Concatenation, Layout, Readings, Term
from manipkit.tabletop.observations import (
    JOINT_NOISE_RAD,
    JOINT_SPEED_NOISE_RAD_S,
    TWIST,
    arm_terms,
    last_action_term,
    robot_joint_terms,
)
from manipkit.tabletop.workcell import Workcell

_CRITIC_BOTTLE_FIELDS = ("mass_kg", "friction", "radius_m")


def main_camera(robot: Robot) -> str | None:
    """Name the camera whose image is the visual env's `rgb`: the one on the first arm's wrist, or else any."""
    on_tool = robot.camera_on("tool")
    if on_tool is None:
        return next(iter(robot.cameras), None)
    return name_prefix(next(iter(robot.arms))) + on_tool


class BaseFrameViews:
    """What the lift's teacher, the camera policy and their critics see. Every vector is in the base frame.

    Each term has noise of its own, as in the runs that trained the shipped policies.

    Attributes:
        goal: The term for the goal's position, in metres.
        proprio: The terms that each arm senses: the joints, the gripper's width and the TCP's position.
    """

    def __init__(
        self, workcell: Workcell, arm: Arm, bottle: Bottle, goal: Object, *, visual: bool, lists_cameras: bool
    ) -> None:
        """Make the terms.

        Args:
            workcell: The compiled scene.
            arm: The arm that does the work, in whose base frame the bottle and the goal are given.
            bottle: The bottle that the arm lifts.
            goal: The object that marks where the bottle should be held.
            visual: Whether the env is the visual one, in which the critic also sees privileged terms.
            lists_cameras: Whether the user gave the `cameras` setting, so that every camera in that list is shown.
        """
        self._workcell = workcell
        self._arm = arm
        self._bottle = bottle
        self._goal = goal
        self._is_visual = visual
        self._lists_cameras = lists_cameras

        self.goal = Term("goal", self._goal_in_base, role=Role.COMMAND, frame=Frame.BASE, dtype="float32")
        self.proprio = [term for each_arm in workcell.arms.values() for term in _proprio_terms(each_arm)]
        self._teacher = self._teacher_terms()
        critic_terms = list(self._teacher)
        if visual:
            critic_terms += self._critic_terms()
        self._critic = Concatenation(critic_terms)

    def layout(self, cameras: Mapping[str, Camera]) -> Layout:
        """Lay out the default observation: one vector in the state env, and a dict in the visual env."""
        if not self._is_visual:
            return Concatenation(self._teacher)
        robot = self._workcell.blueprint.robot
        main = main_camera(robot)
        if main is None:
            raise UsageError(f"The robot {robot.name} has no camera. Give it one, or set visual=false or an obs_mode.")
        if main not in cameras:
            raise UsageError(
                f"This env shows the image of {main}, which has been dropped. Keep it, or give an obs_mode."
            )
        if any(camera.add_segmentation for camera in cameras.values()):
            raise UsageError("add_segmentation needs a visual obs_mode, such as rgbd. The default shows colour alone.")
        layout: dict[str, Any] = {"proprio": Concatenation(self.proprio), "goal": self.goal}
        layout["rgb"] = ColorImage(main, cameras[main])
        # Another camera is shown only if the user added that camera, or listed it in `cameras`.
        left_out = (main,) if self._lists_cameras else self._workcell.blueprint.default_cameras
        for name, camera in cameras.items():
            if name not in left_out:
                layout[f"rgb_{name}"] = ColorImage(name, camera)
        return layout

    def read_critic(self, state: np.ndarray) -> np.ndarray:
        """Give the critic's (worlds, values) float32 vector, which is free of noise."""
        return self._critic.read(Readings(state))

    def _teacher_terms(self) -> list[Term]:
        arm = self._arm
        qpos, qvel = robot_joint_terms(self._workcell)
        arms = self._workcell.arms.values()
        action_names = tuple(each_arm.prefix + name for each_arm in arms for name in each_arm.controller.action_names)

        def from_home(state: np.ndarray) -> np.ndarray:
            positions = qpos.value(state)
            positions[:, : len(arm.home)] -= arm.home
            return positions

        def tcp_to_bottle(state: np.ndarray) -> np.ndarray:
            return self._in_base_axes(state, self._bottle.position(state) - arm.grasp_position(state))

        def bottle_to_goal(state: np.ndarray) -> np.ndarray:
            return self._in_base_axes(state, self._goal.position(state) - self._bottle.position(state))

        return [
            replace(qpos, value=from_home, from_encoders=False, noise=JOINT_NOISE_RAD),
            replace(qvel, from_encoders=False, noise=JOINT_SPEED_NOISE_RAD_S),
            Term("tool_to_bottle", tcp_to_bottle, frame=Frame.BASE, noise=TRACKER_NOISE_M),
            Term("bottle_to_goal", bottle_to_goal, role=Role.COMMAND, frame=Frame.BASE, noise=TRACKER_NOISE_M),
            last_action_term(action_names, unit=""),
        ]

    def _critic_terms(self) -> list[Term]:
        arm = self._arm
        bottle = self._bottle

        def orientation(state: np.ndarray) -> np.ndarray:
            return poses.compose(poses.inverse(arm.base_pose(state)[:, 3:]), bottle.orientation(state))

        def motion(state: np.ndarray) -> np.ndarray:
            turn = orientation(state)
            velocity = self._in_base_axes(state, bottle.velocity(state))
            return np.hstack([turn, velocity, poses.rotate(turn, bottle.angular_velocity(state))])

        def size_and_material(state: np.ndarray) -> np.ndarray:
            return np.column_stack([state["bottle"][name] for name in _CRITIC_BOTTLE_FIELDS])

        return [
            _privileged("bottle_motion", motion, (*QUATERNION, *TWIST)),
            _privileged("tool_pose", arm.tcp_pose_in_base, POSE),
            _privileged("pad_forces", lambda state: arm.gripper.pad_forces(state, bottle), ("left", "right")),
            self.goal,
            _privileged("bottle", size_and_material, _CRITIC_BOTTLE_FIELDS),
        ]

    def _goal_in_base(self, state: np.ndarray) -> np.ndarray:
        return poses.to_frame(self._arm.base_pose(state), self._goal.position(state))

    def _in_base_axes(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return poses.rotate(poses.inverse(self._arm.base_pose(state)[:, 3:]), vectors)


def _proprio_terms(arm: Arm) -> list[Term]:
    terms = arm_terms(arm)
    tcp = f"{arm.prefix}tool_pos"
    terms[tcp] = replace(terms[tcp], value=lambda state: arm.tcp_pose_in_base(state)[:, :3], frame=Frame.BASE)
    noise = {f"{arm.prefix}joint_pos": JOINT_NOISE_RAD, f"{arm.prefix}joint_vel": JOINT_SPEED_NOISE_RAD_S}
    return [replace(term, from_encoders=False, noise=noise.get(name, TRACKER_NOISE_M)) for name, term in terms.items()]


def _privileged(name: str, value: Callable[[np.ndarray], np.ndarray], components: tuple[str, ...]) -> Term:
    return Term(name, value, components=components, unit="", role=Role.PRIVILEGED, frame=Frame.BASE)
