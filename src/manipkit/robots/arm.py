"""An arm in a compiled scene: reading the arm's state, and driving the motors."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from manipkit.control.action_modes import ActionMode
from manipkit.control.kinematics import KinematicChain
from manipkit.control.plant import ArmState, PendingActions
from manipkit.geometry import poses
from manipkit.robots.gripper import Graspable, Gripper
from manipkit.robots.robot import name_prefix
from manipkit.runtime.errors import UsageError

Fields = list[tuple[Any, ...]]
"""The fields of a NumPy record, each as a name, a type and perhaps a shape."""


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
    base_body: int
    """The mocap body that carries the robot."""
    offset: np.ndarray
    """(3,) the position of this arm's base on that body."""

    @property
    def tcp_site(self) -> str:
        """The name of the site that marks the TCP."""
        return f"{self.tool_prefix}tip"

    def read_chain(self, model: mujoco.MjModel) -> KinematicChain:
        """Read the arm's kinematics from the nominal model, or from an edited copy."""
        return KinematicChain(model, self.base_body, self.offset, self.joint_ids, self.tcp_site)


class Arm:
    """One arm of the robot, with a tool. The methods read a batch of states, and keep no state of their own.

    Attributes:
        name: The arm's name, which is empty if the robot has only this arm.
        prefix: What the names of the arm's state fields and signals begin with.
        joint_names: The joints from the base outwards, without those of the tool.
        chain: The forward and inverse kinematics, in the arm's base frame.
        home: The (joints,) positions in which episodes nominally start.
        home_pose: The (7,) pose of the TCP at `home`, in the base frame.
        action_mode: The meaning of the arm's actions.
        action_names: The name of each value of the arm's actions.
        first_action: The index of this arm's first value in the robot's action.
        min_tcp_height: The lowest height in the world at which the tool clears the table, in metres.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        parts: ArmParts,
        chain: KinematicChain,
        home: np.ndarray,
        action_mode: ActionMode,
        gripper: Gripper | None,
        first_action: int,
        min_tcp_height: float,
    ) -> None:
        """Put an arm together from the parts of a compiled scene. A task finds the result in `self.arm`.

        Args:
            model: The compiled scene.
            parts: Where the arm's joints, actuators and base are in `model`.
            chain: The kinematics from the arm's base to the TCP.
            home: The (joints,) positions in which episodes nominally start, in radians.
            action_mode: The meaning of the arm's actions, apart from the gripper's value.
            gripper: The tool's fingers, or None if the tool has none.
            first_action: The index of this arm's first value in the robot's action.
            min_tcp_height: The lowest height in the world at which the tool clears the table, in metres.
        """
        self.name = parts.name
        self.prefix = name_prefix(parts.name)
        self.joint_names = parts.joint_names
        self.chain = chain
        self.home = home
        self.home_pose = chain.forward_kinematics(home[None])[0]
        self.action_mode = action_mode
        self.min_tcp_height = min_tcp_height
        self._parts = parts
        self._gripper = gripper
        self._is_offset = bool(parts.offset.any())
        self._base_mocap = model.body_mocapid[parts.base_body]

        self.qpos_indices = model.jnt_qposadr[parts.joint_ids]
        self.qvel_indices = model.jnt_dofadr[parts.joint_ids]

        self.action_names = action_mode.names
        if gripper:
            self.action_names += ("gripper",)
        self.first_action = first_action
        self._mode_actions = slice(first_action, first_action + len(action_mode.names))

        # Datasets store these field names, so they are frozen. In them, "tool" means the TCP.
        self._joint_pos_field = f"{self.prefix}joint_pos"
        self._joint_vel_field = f"{self.prefix}joint_vel"
        self._tcp_in_base_field = f"{self.prefix}tool_pose_base"
        self._tcp_field = f"{self.prefix}tool_pose"
        self._joint_target_field = f"{self.prefix}joint_target"
        self._tcp_target_field = f"{self.prefix}tool_target"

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
        sent = state["actions"][..., self._mode_actions]
        is_pending = np.arange(sent.shape[1]) < state["delay"][:, None]
        pending = PendingActions(np.where(is_pending[..., None], sent, 0.0), state["delay"])
        targets_in_base = poses.to_frame(self.base_pose(state), tcp_targets)
        actions = self.action_mode.encode(self.view(state), targets_in_base, pending)
        if self._gripper is None:
            return actions
        return np.column_stack([actions, self._gripper.encode(gripper_widths)])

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
        ]

    def view(self, state: np.ndarray) -> ArmState:
        """Give views of the arm's fields of a batch of states. Writing to them changes the states."""
        return ArmState(
            state[self._joint_pos_field],
            state[self._joint_vel_field],
            state[self._tcp_in_base_field],
            state[self._joint_target_field],
            state[self._tcp_target_field],
        )

    def update(self, state: np.ndarray) -> None:
        """Work out the arm's joints and TCP, in place, from the `qpos`, `qvel` and `mocap` of a batch of states."""
        joint_positions = state["qpos"][:, self.qpos_indices]
        tcp_in_base = self.chain.forward_kinematics(joint_positions)
        state[self._joint_pos_field] = joint_positions
        state[self._joint_vel_field] = state["qvel"][:, self.qvel_indices]
        state[self._tcp_in_base_field] = tcp_in_base
        state[self._tcp_field] = poses.from_frame(self.base_pose(state), tcp_in_base)

    def drive(self, state: np.ndarray, actions: np.ndarray, controls: np.ndarray) -> None:
        """Carry out this arm's part of the robot's actions.

        Args:
            state: The batch of states, in which the arm's targets are moved.
            actions: (worlds, values) actions of the whole robot.
            controls: (worlds, actuators) controls of the whole model, of which this arm's are written.
        """
        mode_actions = actions[:, self._mode_actions]
        controls[:, self._parts.actuator_ids] = self.action_mode.decode(self.view(state), mode_actions)
        if self._gripper:
            controls[:, self._gripper.actuator_id] = self._gripper.decode(actions[:, self._mode_actions.stop])
