"""What an action mode knows of the arm that it drives."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.control.kinematics import KinematicChain
from manipkit.control.parameters import Servo, Speeds
from manipkit.control.units import JointUnits

# A target may run this far ahead of a blocked arm, or else as far as a unit action moves it in this time and one step.
_MAX_LEAD_RAD = 0.3
_MAX_LEAD_M = 0.05
_MAX_LEAD_S = 0.15


class ArmState(NamedTuple):
    """Views of one arm's part of a batch of states. Joints are in radians, and poses are in the base frame."""

    joint_positions: np.ndarray
    joint_velocities: np.ndarray
    tcp_pose: np.ndarray
    joint_target: np.ndarray
    """The (worlds, joints) positions that the servos are driving to."""
    tcp_target: np.ndarray
    """The (worlds, 7) poses that the TCP is being driven to."""
    joint_offsets: np.ndarray
    """How far above the truth a wrong calibration puts the joints' readings and commands. It broadcasts to those."""

    def select(self, worlds: np.ndarray) -> "ArmState":
        """Copy the rows of these worlds."""
        return ArmState(*(values[worlds] for values in self))


class PendingActions(NamedTuple):
    """The actions that were sent to an arm and, because of `action_delay`, have not taken effect yet."""

    actions: np.ndarray
    """(worlds, slots, values), with the latest action first, and zeros after the pending ones."""
    counts: np.ndarray
    """(worlds,) how many are pending."""


class JointMotion(NamedTuple):
    """The (worlds, joints) positions of an arm's joints in radians, and their velocities in radians per second."""

    positions: np.ndarray
    velocities: np.ndarray


@dataclass(frozen=True)
class Plant:
    """The model, kinematics and limits of the arm that an action mode drives."""

    model: mujoco.MjModel
    chain: KinematicChain
    joint_names: tuple[str, ...]
    joint_ids: np.ndarray
    actuator_ids: np.ndarray
    home: np.ndarray
    """The (joints,) positions in which the servos are tuned."""
    rotates_tcp: bool
    """Whether Cartesian actions also turn the TCP."""
    min_tcp_height_m: float
    """The TCP is never sent below this height in the base frame."""
    fps: int
    """The number of actions in a second."""
    speeds: Speeds
    servo: Servo | None
    """The arm's soft servos, or None if it has stiff ones."""
    joint_units: JointUnits
    down: np.ndarray
    """The (4,) orientation in which the TCP grasps from above, in the base frame."""

    @property
    def tcp_step_m(self) -> float:
        """How far a unit action of a delta mode, or an expert, moves the TCP in one step."""
        return self.speeds.tcp_m_s / self.fps

    @property
    def tcp_step_rad(self) -> float:
        """How far a unit action turns the TCP in one step."""
        return self.speeds.tcp_rad_s / self.fps

    @property
    def joint_step_rad(self) -> float:
        """How far a unit action turns a joint in one step."""
        return self.speeds.joint_rad_s / self.fps

    @property
    def max_lead_m(self) -> float:
        """How far the TCP's target may run ahead of a blocked arm."""
        return max(_MAX_LEAD_M, self.speeds.tcp_m_s * _MAX_LEAD_S + self.tcp_step_m)

    @property
    def max_lead_rad(self) -> float:
        """How far a joint's target, or the orientation of the TCP's, may run ahead of a blocked arm."""
        return max(_MAX_LEAD_RAD, self.speeds.joint_rad_s * _MAX_LEAD_S + self.joint_step_rad)

    @property
    def torque_limits(self) -> np.ndarray:
        """The (joints,) largest torques, in newton metres."""
        return self.model.jnt_actfrcrange[self.joint_ids, 1]

    @property
    def damping(self) -> np.ndarray:
        """The (joints,) viscous friction, in newton metre seconds per radian."""
        return self.model.dof_damping[self.model.jnt_dofadr[self.joint_ids]]

    def mass_matrices(self, joint_positions: np.ndarray) -> np.ndarray:
        """Give the arm's (worlds, joints, joints) joint-space inertia at (worlds, joints) positions."""
        model = self.model
        data = mujoco.MjData(model)
        addresses = model.jnt_qposadr[self.joint_ids]
        dofs = model.jnt_dofadr[self.joint_ids]
        whole_matrix = np.empty((model.nv, model.nv))
        matrices = np.empty((*joint_positions.shape, len(dofs)))
        for world, positions in enumerate(joint_positions):
            data.qpos[addresses] = positions
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_makeM(model, data)
            mujoco.mj_fullM(model, data, whole_matrix)
            matrices[world] = whole_matrix[dofs[:, None], dofs]
        return matrices
