"""An arm in a compiled scene: where its joints and its TCP are, and what it holds."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import mujoco
import numpy as np

from manipkit.control.base import ActionMode
from manipkit.control.kinematics import KinematicChain
from manipkit.control.plant import ArmState, Plant
from manipkit.control.units import GripperUnits
from manipkit.geometry import poses
from manipkit.robots.controller import Controller
from manipkit.robots.gripper import Graspable, Gripper
from manipkit.robots.motors import Motors
from manipkit.robots.outline import ToolOutline
from manipkit.robots.robot import name_prefix
from manipkit.robots.surroundings import Surroundings
from manipkit.runtime.errors import UsageError

Fields = list[tuple[Any, ...]]
"""The fields of a NumPy record, each as a name, a type and perhaps a shape."""

_ROUNDING_RAD = 1e-9
_CLOSED_FROM = 0.8  # Fingers that rest at a greater closure than this count as closed.


@dataclass(frozen=True)
class ArmParts:
    """Where one arm's parts are in a compiled model."""

    name: str
    joint_names: tuple[str, ...]
    """The arm's joints from the base outwards, by the names that the arm's own MJCF gives them."""
    joint_ids: np.ndarray
    actuator_ids: np.ndarray
    tool_prefix: str
    """What the names of the tool's parts begin with."""
    tcp_site: str
    """The name of the site that marks the TCP."""
    base_body: int
    """The mocap body that carries the robot."""
    offset: np.ndarray
    """(3,) the position of this arm's base on that body."""
    approach_first: bool
    """Whether the arm's inverse kinematics puts the direction of approach before the roll."""

    def read_chain(self, model: mujoco.MjModel) -> KinematicChain:
        """Read the arm's kinematics from the nominal model, or from an edited copy."""
        return KinematicChain(model, self.base_body, self.offset, self.joint_ids, self.tcp_site, self.approach_first)


class Arm:
    """One arm of the robot, with a tool. The methods read a batch of states, and keep no state of their own.

    Attributes:
        name: The arm's name, which is empty if the robot has only this arm.
        prefix: What the names of the arm's state fields and signals begin with.
        joint_names: The joints from the base outwards, without those of the tool.
        chain: The forward and inverse kinematics, in the arm's base frame.
        home: The (joints,) positions in which episodes nominally start.
        home_pose: The (7,) pose of the TCP at `home`, in the base frame.
        rest: The (joints,) positions in which the arm waits. They are `home`, unless the task starts at a rest pose.
        rest_pose: The (7,) pose of the TCP at `rest`, in the base frame.
        is_parked: Whether `rest` is a rest pose, and not `home`.
        rests_closed: Whether the fingers are closed at rest.
        pace: A factor on the speed of an expert that moves like a person.
        surroundings: The scene around the arm, once the arm is part of one.
        fps: The number of actions in a second.
        speeds: How fast a unit action moves the arm.
        motors: The motors of the joints and of the gripper, with their encoders.
        controller: What turns actions into the motors' controls.
        min_tcp_height: The lowest height in the world at which the tool clears the table, in metres.
        min_grasp_height: The height of `grasp_position` when the TCP points down at `min_tcp_height`.
        scale: The arm's reach as a share of the UR5e's.
    """

    surroundings: Surroundings

    def __init__(
        self,
        parts: ArmParts,
        plant: Plant,
        action_mode: ActionMode,
        gripper: Gripper | None,
        gripper_units: GripperUnits,
        first_action: int,
        min_tcp_height: float,
        scale: float,
    ) -> None:
        """Put an arm together from the parts of a compiled scene. A task finds the result in `self.arm`.

        Args:
            parts: Where the arm's joints, actuators and base are in the model.
            plant: The arm's model, kinematics and limits.
            action_mode: The meaning of the arm's actions, apart from the gripper's value.
            gripper: The tool's fingers, or None if the tool has none.
            gripper_units: How the robot's readings and its absolute actions write the gripper's position.
            first_action: The index of this arm's first value in the robot's action.
            min_tcp_height: The lowest height in the world at which the tool clears the table, in metres.
            scale: The arm's reach as a share of the UR5e's.
        """
        model = plant.model
        self.name = parts.name
        self.prefix = name_prefix(parts.name)
        self.joint_names = parts.joint_names
        self.chain = _calibrated_chain(plant)
        self._model_limits = (plant.chain.low, plant.chain.high)
        self.home = plant.home
        self.home_pose = plant.chain.forward_kinematics(plant.home[None])[0]
        self.rest = self.home
        self.rest_pose = self.home_pose
        self.is_parked = False
        self.rests_closed = False
        self.pace = 1.0
        self.fps = plant.fps
        self.speeds = plant.speeds
        self.min_tcp_height = min_tcp_height
        self.min_grasp_height = min_tcp_height + (gripper.grasp_depth if gripper else 0.0)
        self.scale = scale
        self._model = model
        self._parts = parts
        self._rest_finger_positions: dict[int, float] = {}
        self._gripper = gripper
        self._is_offset = bool(parts.offset.any())
        self._base_mocap = model.body_mocapid[parts.base_body]

        self.qpos_indices = model.jnt_qposadr[parts.joint_ids]
        self.qvel_indices = model.jnt_dofadr[parts.joint_ids]

        self.motors = Motors(plant, gripper, gripper_units, self.prefix)
        self.controller = Controller(action_mode, self.motors, gripper, first_action, self.view)

        # Datasets store these field names, so they are frozen. In them, "tool" means the TCP.
        self._joint_pos_field = f"{self.prefix}joint_pos"
        self._joint_vel_field = f"{self.prefix}joint_vel"
        self._tcp_in_base_field = f"{self.prefix}tool_pose_base"
        self._tcp_field = f"{self.prefix}tool_pose"
        self._joint_target_field = f"{self.prefix}joint_target"
        self._tcp_target_field = f"{self.prefix}tool_target"
        self.joint_offsets_field = f"{self.prefix}joint_offsets"

    def within(self, surroundings: Surroundings, rest_deg: tuple[float, ...] | None, pace: float) -> Self:
        """Return a copy that knows the scene around it, and that rests at `rest_deg` if that is given."""
        arm = copy.copy(self)
        arm.surroundings = surroundings
        arm.pace = pace
        if rest_deg is not None:
            *joint_positions, finger_position = np.radians(rest_deg)
            self._check_rest(np.array(joint_positions), finger_position)
            arm.rest = np.clip(joint_positions, self.chain.low, self.chain.high)
            arm.rest_pose = self.chain.forward_kinematics(arm.rest[None])[0]
            arm.is_parked = True
            arm.rests_closed = bool(self.gripper.closure_at(finger_position) > _CLOSED_FROM)
            arm._rest_finger_positions = {int(self._model.jnt_qposadr[self.gripper.joint_id]): finger_position}
        return arm

    def _check_rest(self, joint_positions: np.ndarray, finger_position: np.ndarray) -> None:
        limits = zip(self.joint_names, joint_positions, *self._model_limits, strict=True)
        for name, position, low, high in limits:
            if not low <= position <= high:
                raise UsageError(f"In rest_deg, {name} must be from {np.degrees(low):.1f} to {np.degrees(high):.1f}.")
        if not 0 <= round(float(self.gripper.closure_at(finger_position)), 6) <= 1:
            raise UsageError("The last value of rest_deg lies beyond the travel of the gripper's joint.")

    @cached_property
    def outline(self) -> ToolOutline:
        """The room that the tool takes up, with any fingers open."""
        qpos = self._model.qpos0.copy()
        self._write_home(qpos)
        return ToolOutline(self._model, self._parts.tcp_site, self._parts.joint_ids[-1], qpos)

    @cached_property
    def wrist_direction(self) -> float:
        """How far the hand turns about the vertical for each radian of the last joint, at home. It is 1 or -1."""
        turned = self.home.copy()
        turned[-1] += 1
        turn = poses.compose(self.chain.forward_kinematics(turned[None])[0, 3:], poses.inverse(self.home_pose[3:]))
        return float(poses.as_rotvec(turn)[2])

    @property
    def has_gripper(self) -> bool:
        """Whether the arm's tool has fingers."""
        return self._gripper is not None

    @property
    def gripper(self) -> Gripper:
        """The arm's gripper. Asking an arm that has none raises a `UsageError`."""
        if self._gripper is None:
            raise UsageError("This arm's tool has no fingers. Give the task a robot with a gripper, such as UR5E.")
        return self._gripper

    def joint_positions(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, joints) joint positions, in radians."""
        return state[self._joint_pos_field]

    def joint_velocities(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, joints) joint velocities, in radians per second."""
        return state[self._joint_vel_field]

    def base_pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the arm's base in the world."""
        mount_pose = state["mocap"][..., self._base_mocap, :]
        if not self._is_offset:
            return mount_pose
        return poses.pose(poses.from_frame(mount_pose, self._parts.offset), mount_pose[..., 3:])

    def tcp_pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the TCP in the world."""
        return state[self._tcp_field]

    def tcp_position(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position of the TCP in the world, in metres."""
        return state[self._tcp_field][..., :3]

    def tcp_pose_in_base(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the TCP in the base frame."""
        return state[self._tcp_in_base_field]

    def grasp_position(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) point between the pads, in the world. It is the TCP, unless one finger is fixed."""
        if self._gripper is None or self._gripper.is_centered:
            return self.tcp_position(state)
        return poses.from_frame(self.tcp_pose(state), self._gripper.grasp_point(state))

    def tcp_pose_to_grasp(self, state: np.ndarray, grasp_poses: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) poses of the TCP that put the point between the pads at these poses."""
        if self._gripper is None or self._gripper.is_centered:
            return grasp_poses
        return poses.pose(poses.from_frame(grasp_poses, -self._gripper.grasp_point(state)), grasp_poses[:, 3:])

    def nearest_orientations(self, state: np.ndarray, tcp_poses: np.ndarray) -> np.ndarray:
        """Give the (worlds, 4) quaternions that the TCP will have if it is sent to (worlds, 7) poses in the world.

        They are those of the poses, unless the arm has fewer than six joints.
        """
        if self.chain.holds_orientation:
            return tcp_poses[:, 3:]
        base_pose = self.base_pose(state)
        nearest = self.chain.inverse_kinematics(self.joint_positions(state), poses.to_frame(base_pose, tcp_poses))
        return poses.from_frame(base_pose, self.chain.forward_kinematics(nearest.joint_positions))[:, 3:]

    def misalignment(self, state: np.ndarray, orientations: np.ndarray) -> np.ndarray:
        """Give the (worlds,) angles in radians by which the TCP has yet to turn towards quaternions in the world.

        An arm of fewer than six joints cannot hold every orientation. For it, only the turn that it can make counts.
        """
        tcp_pose = self.tcp_pose(state)
        orientations = self.nearest_orientations(state, poses.pose(tcp_pose[:, :3], orientations))
        return np.linalg.norm(poses.as_rotvec(poses.compose(orientations, poses.inverse(tcp_pose[:, 3:]))), axis=1)

    def is_grasping(self, state: np.ndarray, target: Graspable, min_force: float = 0.0) -> np.ndarray:
        """Mark the worlds in which both pads press on an object with more than `min_force` newtons."""
        return self.gripper.is_grasping(state, target, min_force)

    def action_towards(self, state: np.ndarray, tcp_targets: np.ndarray, gripper_widths: np.ndarray) -> np.ndarray:
        """Give this arm's part of the actions that move the TCP in a straight line, in any action mode.

        Args:
            state: The batch of states to act in.
            tcp_targets: (worlds, 7) poses in the world.
            gripper_widths: (worlds,) widths in metres. They are ignored if the arm has no gripper.
        """
        targets_in_base = poses.to_frame(self.base_pose(state), tcp_targets)
        return self.controller.action_to_tcp(state, targets_in_base, gripper_widths)

    def setup_fields(self) -> Fields:
        """List the fields that the arm adds to a set-up."""
        return self.motors.servos.setup_fields() if self.motors.servos else []

    def write_nominal(self, setup: np.ndarray) -> None:
        """Put the arm at rest in a set-up, with typical servos."""
        self._write_home(setup["qpos"])
        setup["qpos"][self.qpos_indices] = self.rest
        for index, position in self._rest_finger_positions.items():
            setup["qpos"][index] = position
        if self.motors.servos:
            self.motors.servos.write_nominal(setup)

    def _write_home(self, qpos: np.ndarray) -> None:
        qpos[self.qpos_indices] = self.home
        if self._gripper:
            for index, position in self._gripper.start_positions.items():
                qpos[index] = position

    def state_fields(self) -> Fields:
        """List the fields that the arm adds to a state."""
        joints = len(self.chain)
        return [
            (self._joint_pos_field, "f8", joints),
            (self._joint_vel_field, "f8", joints),
            (self._tcp_in_base_field, "f8", 7),
            (self._tcp_field, "f8", 7),
            (self._joint_target_field, "f8", joints),
            (self._tcp_target_field, "f8", 7),
            *(self.motors.servos.state_fields() if self.motors.servos else []),
        ]

    def view(self, state: np.ndarray) -> ArmState:
        """Give views of the arm's fields of a batch of states. Writing to them changes the states."""
        return ArmState(
            state[self._joint_pos_field],
            state[self._joint_vel_field],
            state[self._tcp_in_base_field],
            state[self._joint_target_field],
            state[self._tcp_target_field],
            self.joint_offsets(state),
        )

    def joint_offsets(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, joints) errors of the calibration in radians, or (worlds, 1) zeros if there are none."""
        if self.joint_offsets_field in (state.dtype.fields or ()):
            return state[self.joint_offsets_field]
        return np.zeros((*state.shape, 1))

    def update(self, state: np.ndarray) -> None:
        """Work out the arm's joints and TCP, in place, from the `qpos`, `qvel` and `mocap` of a batch of states."""
        joint_positions = state["qpos"][:, self.qpos_indices]
        tcp_in_base = self.chain.forward_kinematics(joint_positions)
        state[self._joint_pos_field] = joint_positions
        state[self._joint_vel_field] = state["qvel"][:, self.qvel_indices]
        state[self._tcp_in_base_field] = tcp_in_base
        state[self._tcp_field] = poses.from_frame(self.base_pose(state), tcp_in_base)


def _calibrated_chain(plant: Plant) -> KinematicChain:
    """Narrow the joints' limits to those of a calibration, so that an expert plans nothing that the motors refuse."""
    chain = plant.chain
    units = plant.joint_units
    low = units.low / units.per_radian
    high = units.high / units.per_radian
    is_bounded = np.isfinite(chain.low)
    return chain.limited(
        np.where(is_bounded & (low > chain.low + _ROUNDING_RAD), low, chain.low),
        np.where(is_bounded & (high < chain.high - _ROUNDING_RAD), high, chain.high),
    )
