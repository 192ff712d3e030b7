"""Forward and inverse kinematics of a serial arm, batched, in the arm's base frame.

The arm is a product of exponentials. Each joint is an axis and a point on it, as they lie when all joints are at their
reference positions, and each joint carries everything after it. The TCP is the tool centre point.
"""

import copy
import math
from typing import NamedTuple, Self

import mujoco
import numpy as np

from manipkit.geometry import poses, space
from manipkit.runtime.jit import inline, kernel

_JOINT = np.dtype(
    [("anchor", "f8", 3), ("axis", "f8", 3), ("slides", "?"), ("reference", "f8"), ("low", "f8"), ("high", "f8")],
    align=True,
)
_TWIST = 6  # A twist has three linear components, and then three angular ones.
_DAMPING_M2 = 1e-5  # Damping keeps steps finite at a singularity.
_MAX_STEP_RAD = 0.3
_CONVERGED = 1e-9
_REACHED_M = 1e-3
_REACHED_RAD = 1e-2
_LONGEST_SLIDE_M = 2.0  # A slide that has no limit is taken to be this long.
# These weigh an error of orientation against one of position, in metres per radian.
_ROTATION_WEIGHT = 0.3
_ROTATION_WEIGHT_WITH_FEW_JOINTS = 0.003
_APPROACH_WEIGHT = 0.01


class Solution(NamedTuple):
    """The result of inverse kinematics."""

    joint_positions: np.ndarray
    """(worlds, joints) positions in radians, within the joints' limits."""
    reached: np.ndarray
    """(worlds,) whether those positions put the TCP at the target."""


class KinematicChain:
    """The joints of an arm, from the base to the TCP.

    Attributes:
        low: (joints,) lower limits in radians, or in metres for slides. A joint with no limit has -inf.
        high: (joints,) upper limits.
        holds_orientation: Whether the arm has joints enough to hold any orientation as well as a position.
        first_anchor: (3,) a point on the axis of the first joint, about which most arms pan.
        reach: The TCP is never farther than this from the base, in metres.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        base_body: int,
        base_offset: np.ndarray,
        joint_ids: np.ndarray,
        tcp_site: str,
        approach_first: bool = False,
    ) -> None:
        """Read the chain from a model.

        Args:
            model: The model that holds the arm.
            base_body: The body whose axes the base frame has.
            base_offset: (3,) the base frame's origin in that body's frame.
            joint_ids: The arm's joints, from the base outwards.
            tcp_site: The name of the site that marks the TCP.
            approach_first: Whether an arm of fewer than six joints meets the direction of the TCP's z axis before its
                roll about that axis. The position comes first in any case.
        """
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        base_pose = poses.pose(data.xpos[base_body], data.xquat[base_body])
        base_pose[:3] = poses.from_frame(base_pose, base_offset)
        site = data.site(tcp_site)
        self._tcp = poses.to_frame(base_pose, poses.pose(site.xpos, poses.from_matrix(site.xmat)))

        limits = np.where(model.jnt_limited[joint_ids, None], model.jnt_range[joint_ids], [-np.inf, np.inf])
        self.low, self.high = limits.T

        self._joints = np.zeros(len(joint_ids), _JOINT)
        self._joints["anchor"] = poses.to_frame(base_pose, data.xanchor[joint_ids])
        self._joints["axis"] = poses.rotate(poses.inverse(base_pose[3:]), data.xaxis[joint_ids])
        self._joints["slides"] = model.jnt_type[joint_ids] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        self._joints["reference"] = model.qpos0[model.jnt_qposadr[joint_ids]]
        self._joints["low"] = self.low
        self._joints["high"] = self.high
        self.first_anchor = self._joints["anchor"][0]

        # With too few joints to hold both position and orientation, position comes first.
        self.holds_orientation = len(joint_ids) >= _TWIST
        self._rotation_weight = _ROTATION_WEIGHT if self.holds_orientation else _ROTATION_WEIGHT_WITH_FEW_JOINTS
        self._approach_first = approach_first and not self.holds_orientation
        if self._approach_first:
            self._rotation_weight = _APPROACH_WEIGHT

        corners = np.vstack([np.zeros(3), self._joints["anchor"], self._tcp[:3]])
        slides = np.abs(limits - self._joints["reference"][:, None]).max(axis=1)[self._joints["slides"]]
        self.reach = float(
            np.linalg.norm(np.diff(corners, axis=0), axis=1).sum() + slides.clip(0, _LONGEST_SLIDE_M).sum()
        )

    def __len__(self) -> int:
        return len(self._joints)

    def narrowed(self, margin: float) -> Self:
        """Return a copy whose inverse kinematics keeps each hinge this many radians inside its limits."""
        margins = np.where(self._joints["slides"], 0.0, margin)
        return self.limited(self.low + margins, self.high - margins)

    def limited(self, low: np.ndarray, high: np.ndarray) -> Self:
        """Return a copy whose joints have these (joints,) limits."""
        chain = copy.copy(self)
        chain.low = low
        chain.high = high
        chain._joints = self._joints.copy()
        chain._joints["low"] = chain.low
        chain._joints["high"] = chain.high
        return chain

    def forward_kinematics(self, joint_positions: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) TCP poses in the base frame for (worlds, joints) positions in radians."""
        tcp_poses = np.empty((len(joint_positions), 7))
        jacobian = np.empty((_TWIST, len(self)))
        _forward_kinematics(self._joints, self._tcp, np.array(joint_positions, float, order="C"), tcp_poses, jacobian)
        return tcp_poses

    def inverse_kinematics(self, seed: np.ndarray, targets: np.ndarray, iterations: int = 6) -> Solution:
        """Find joint positions that put the TCP at `targets`, by damped least squares.

        Args:
            seed: (worlds, joints) joint positions in radians, where the search starts.
            targets: (worlds, 7) poses in the base frame.
            iterations: The most steps to take. Each moves a joint by at most 0.3 rad.
        """
        joint_positions = np.array(seed, float, order="C")
        errors = np.empty((len(seed), 2))
        _inverse_kinematics(
            self._joints,
            self._tcp,
            self._rotation_weight,
            self._approach_first,
            iterations,
            np.array(targets, float, order="C"),
            joint_positions,
            errors,
            np.empty((_TWIST, len(self))),
            np.empty((_TWIST, _TWIST + 1)),
        )
        position_errors, rotation_errors = errors.T
        reached = position_errors < _REACHED_M
        if self.holds_orientation:
            reached &= rotation_errors < _REACHED_RAD
        return Solution(joint_positions, reached)


@inline
def _tcp_pose_and_jacobian(
    joints: np.ndarray, tcp: np.ndarray, positions: np.ndarray, jacobian: np.ndarray
) -> tuple[space.Vector, space.Quaternion]:
    """Return the TCP's position and orientation in one world, and fill the (6, joints) geometric Jacobian."""
    translation = (0.0, 0.0, 0.0)
    rotation = (1.0, 0.0, 0.0, 0.0)
    for index in range(len(joints)):
        joint = joints[index]
        axis = space.rotate(rotation, space.vector(joint.axis))
        travel = positions[index] - joint.reference
        if joint.slides:
            space.store((axis[0], axis[1], axis[2], 0.0, 0.0, 0.0), jacobian[:, index])
            translation = space.add(translation, space.scale(axis, travel))
        else:
            anchor = space.add(translation, space.rotate(rotation, space.vector(joint.anchor)))
            space.store(space.cross(anchor, axis) + axis, jacobian[:, index])
            rotation = space.compose(space.from_axis_angle(axis, travel), rotation)
            translation = space.subtract(anchor, space.rotate(rotation, space.vector(joint.anchor)))
    position = space.add(translation, space.rotate(rotation, space.vector(tcp)))

    # So far the linear velocities are those of the base's origin, and not of the TCP.
    for index in range(len(joints)):
        twist = jacobian[:, index]
        space.store(space.add(space.vector(twist), space.cross(space.vector(twist[3:]), position)), twist)
    return position, space.compose(rotation, space.quaternion(tcp[3:]))


@kernel
def _forward_kinematics(
    joints: np.ndarray, tcp: np.ndarray, positions: np.ndarray, tcp_poses: np.ndarray, jacobian: np.ndarray
) -> None:
    """Write the TCP pose of each world into `tcp_poses`. The Jacobian is scratch space."""
    for world in range(len(positions)):
        position, orientation = _tcp_pose_and_jacobian(joints, tcp, positions[world], jacobian)
        space.store(position + orientation, tcp_poses[world])


@kernel
def _inverse_kinematics(
    joints: np.ndarray,
    tcp: np.ndarray,
    rotation_weight: float,
    approach_first: bool,
    iterations: int,
    targets: np.ndarray,
    positions: np.ndarray,
    errors: np.ndarray,
    jacobian: np.ndarray,
    system: np.ndarray,
) -> None:
    """Move each world's joint positions towards the target, by steps of J' (J J' + damping I)^-1 e.

    `errors` receives each world's remaining position error in metres and rotation error in radians. The Jacobian and
    the (6, 7) augmented matrix `system` are scratch space.
    """
    for world in range(len(positions)):
        joint_positions = positions[world]
        target = targets[world]
        for iteration in range(iterations + 1):
            position, orientation = _tcp_pose_and_jacobian(joints, tcp, joint_positions, jacobian)
            position_error = space.subtract(space.vector(target), position)
            if approach_first:
                rotation_error = _swing_and_roll(orientation, space.quaternion(target[3:]))
            else:
                rotation_error = space.rotvec_between(orientation, space.quaternion(target[3:]))
            errors[world, 0] = space.norm(position_error)
            errors[world, 1] = space.norm(rotation_error)
            if iteration == iterations or errors[world, 0] + errors[world, 1] < _CONVERGED:
                break

            for row in range(3, _TWIST):
                for index in range(len(joints)):
                    jacobian[row, index] *= rotation_weight
            # If a joint at its limit gets locked, the step is worked out once more without that joint.
            for _ in range(2):
                space.store(position_error + space.scale(rotation_error, rotation_weight), system[:, _TWIST])
                _solve_normal_equations(jacobian, system)
                if not _lock_blocked_joints(joints, jacobian, system[:, _TWIST], joint_positions):
                    break
            _take_step(joints, jacobian, system[:, _TWIST], joint_positions)


@inline
def _swing_and_roll(start: space.Quaternion, end: space.Quaternion) -> space.Vector:
    """Give the shortest turn that points the z axis as `end` does, plus a little of the roll that then remains.

    In the plain rotation vector, a roll that the wrist cannot make would pull the z axis aside.
    """
    approach = space.rotate(start, (0.0, 0.0, 1.0))
    wanted = space.rotate(end, (0.0, 0.0, 1.0))
    normal = space.cross(approach, wanted)
    sine = space.norm(normal)
    axis = space.scale(normal, 1 / sine) if sine > _CONVERGED else space.rotate(start, (1.0, 0.0, 0.0))
    angle = math.atan2(sine, space.dot(approach, wanted))
    swung = space.compose(space.from_axis_angle(axis, angle), start)
    roll = space.dot(space.rotvec_between(swung, end), wanted)
    roll = min(max(roll, -_MAX_STEP_RAD), _MAX_STEP_RAD)
    return space.add(space.scale(axis, angle), space.scale(approach, roll))


@inline
def _solve_normal_equations(jacobian: np.ndarray, system: np.ndarray) -> None:
    """Solve (J J' + damping I) x = e by Gauss-Jordan elimination. The last column of `system` holds e, and gets x."""
    for row in range(_TWIST):
        for column in range(_TWIST):
            damping = _DAMPING_M2 if row == column else 0.0
            system[row, column] = damping + _dot(jacobian[row], jacobian[column])
    # The matrix is positive definite, so no rows need swapping.
    for pivot in range(_TWIST):
        for row in range(_TWIST):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, _TWIST + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(_TWIST):
        system[row, _TWIST] /= system[row, row]


@inline
def _lock_blocked_joints(joints: np.ndarray, jacobian: np.ndarray, solution: np.ndarray, positions: np.ndarray) -> bool:
    """Zero the Jacobian's column of each joint that would be pushed past its limit, and say if there was any."""
    any_locked = False
    for index in range(len(joints)):
        step = _dot(jacobian[:, index], solution)
        is_blocked_above = step > 0 and positions[index] >= joints[index].high
        is_blocked_below = step < 0 and positions[index] <= joints[index].low
        if is_blocked_above or is_blocked_below:
            jacobian[:, index] = 0.0
            any_locked = True
    return any_locked


@inline
def _take_step(joints: np.ndarray, jacobian: np.ndarray, solution: np.ndarray, positions: np.ndarray) -> None:
    """Add J' x to the joint positions, scaled down if any joint would move too far, and within their limits."""
    longest = _MAX_STEP_RAD
    for index in range(len(joints)):
        longest = max(longest, abs(_dot(jacobian[:, index], solution)))
    for index in range(len(joints)):
        moved = positions[index] + _dot(jacobian[:, index], solution) * _MAX_STEP_RAD / longest
        positions[index] = min(max(moved, joints[index].low), joints[index].high)


@inline
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
