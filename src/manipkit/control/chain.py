"""Forward and inverse kinematics of a serial arm, batched, in the frame of its base.

The arm is a product of exponentials: each joint is an axis and a point on it, as they lie when all
joints are at their reference, and it carries everything after it.
"""

import mujoco
import numpy as np

from manipkit.geometry import poses, space
from manipkit.runtime.jit import inline, kernel

_JOINT = np.dtype(
    [("anchor", "f8", 3), ("axis", "f8", 3), ("slides", "?"), ("reference", "f8"), ("low", "f8"), ("high", "f8")],
    align=True,
)
_DAMPING = 1e-5  # In square metres. It keeps steps finite at a singularity.
_LONGEST_STEP = 0.3
_CONVERGED = 1e-9


class Chain:
    def __init__(self, model: mujoco.MjModel, base: str, joints: np.ndarray, site: str) -> None:
        self._parts = base, joints, site
        self.read(model)

    def read(self, model: mujoco.MjModel) -> None:
        """Take the geometry and the joint limits from a model, such as an edited copy of the first."""
        base, joints, site = self._parts
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        frame = poses.pose(data.body(base).xpos, data.body(base).xquat)
        self._tool = poses.to_frame(frame, poses.pose(data.site(site).xpos, poses.from_matrix(data.site(site).xmat)))
        self._joints = np.zeros(len(joints), _JOINT)
        self._joints["anchor"] = poses.to_frame(frame, data.xanchor[joints])
        self._joints["axis"] = poses.rotate(poses.inverse(frame[3:]), data.xaxis[joints])
        self._joints["slides"] = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        self._joints["reference"] = model.qpos0[model.jnt_qposadr[joints]]
        self.low, self.high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]).T
        self._joints["low"], self._joints["high"] = self.low, self.high
        self.holds_orientation = len(joints) >= 6
        # In metres to the radian. With too few joints for both, position comes first.
        self._turn_weight = 0.3 if self.holds_orientation else 0.003

    def __len__(self) -> int:
        return len(self._joints)

    def tool_pose(self, joints: np.ndarray) -> np.ndarray:
        """(worlds, joints) to (worlds, 7)."""
        result = np.empty((len(joints), 7))
        _forward(self._joints, self._tool, np.array(joints, float, order="C"), result, np.empty((6, len(self))))
        return result

    def solve(self, start: np.ndarray, targets: np.ndarray, iterations: int = 6) -> tuple[np.ndarray, np.ndarray]:
        """Joints near `start` and within their limits that put the tool at `targets`, and whether they do."""
        joints, errors = np.array(start, float, order="C"), np.empty((len(start), 2))
        scratch = np.empty((6, len(self))), np.empty((6, 7))
        targets = np.array(targets, float, order="C")
        _inverse(self._joints, self._tool, self._turn_weight, iterations, targets, joints, errors, *scratch)
        return joints, (errors[:, 0] < 1e-3) & ((errors[:, 1] < 1e-2) | (not self.holds_orientation))


@inline
def _walk(
    joints: np.ndarray, tool: np.ndarray, values: np.ndarray, jacobian: np.ndarray
) -> tuple[space.Vector, space.Quaternion]:
    """The tool's pose. The Jacobian's rows are its velocity, and then its angular velocity."""
    shift, turn = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0)
    for j in range(len(joints)):
        joint = joints[j]
        axis, travel = space.rotate(turn, space.vector(joint.axis)), values[j] - joint.reference
        if joint.slides:
            space.store((axis[0], axis[1], axis[2], 0.0, 0.0, 0.0), jacobian[:, j])
            shift = space.add(shift, space.scale(axis, travel))
        else:
            anchor = space.add(shift, space.rotate(turn, space.vector(joint.anchor)))
            space.store(space.cross(anchor, axis) + axis, jacobian[:, j])
            turn = space.compose(space.about(axis, travel), turn)
            shift = space.subtract(anchor, space.rotate(turn, space.vector(joint.anchor)))
    position = space.add(shift, space.rotate(turn, space.vector(tool)))
    # So far the velocities are those of the base's origin.
    for j in range(len(joints)):
        column = jacobian[:, j]
        space.store(space.add(space.vector(column), space.cross(space.vector(column[3:]), position)), column)
    return position, space.compose(turn, space.quaternion(tool[3:]))


@kernel
def _forward(joints: np.ndarray, tool: np.ndarray, values: np.ndarray, out: np.ndarray, jacobian: np.ndarray) -> None:
    for world in range(len(values)):
        position, quat = _walk(joints, tool, values[world], jacobian)
        space.store(position + quat, out[world])


@kernel
def _inverse(
    joints: np.ndarray,
    tool: np.ndarray,
    turn_weight: float,
    iterations: int,
    targets: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    jacobian: np.ndarray,
    system: np.ndarray,
) -> None:
    """Damped least squares: a step is J' (J J' + damping I)^-1 e."""
    for world in range(len(values)):
        own, target = values[world], targets[world]
        for iteration in range(iterations + 1):
            position, quat = _walk(joints, tool, own, jacobian)
            shift = space.subtract(space.vector(target), position)
            turn = space.turn_between(quat, space.quaternion(target[3:]))
            errors[world, 0], errors[world, 1] = space.norm(shift), space.norm(turn)
            if iteration == iterations or errors[world, 0] + errors[world, 1] < _CONVERGED:
                break
            for row in range(3, 6):
                for j in range(len(joints)):
                    jacobian[row, j] *= turn_weight
            for _ in range(2):
                space.store(shift + space.scale(turn, turn_weight), system[:, 6])
                _solve_normal_equations(jacobian, system)
                if not _lock_blocked_joints(joints, jacobian, system[:, 6], own):
                    break
            _take_step(joints, jacobian, system[:, 6], own)


@inline
def _solve_normal_equations(jacobian: np.ndarray, system: np.ndarray) -> None:
    """In place, in the last column. The matrix is positive definite, so nothing needs pivoting."""
    for row in range(6):
        for column in range(6):
            system[row, column] = _DAMPING * (row == column) + _dot(jacobian[row], jacobian[column])
    for pivot in range(6):
        for row in range(6):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, 7):
                system[row, column] -= factor * system[pivot, column]
    for row in range(6):
        system[row, 6] /= system[row, row]


@inline
def _lock_blocked_joints(joints: np.ndarray, jacobian: np.ndarray, solution: np.ndarray, values: np.ndarray) -> bool:
    """Leaves to the others the share of any joint that would be pushed past its limit."""
    locked = False
    for j in range(len(joints)):
        step = _dot(jacobian[:, j], solution)
        if (step > 0 and values[j] >= joints[j].high) or (step < 0 and values[j] <= joints[j].low):
            jacobian[:, j], locked = 0.0, True
    return locked


@inline
def _take_step(joints: np.ndarray, jacobian: np.ndarray, solution: np.ndarray, values: np.ndarray) -> None:
    longest = _LONGEST_STEP
    for j in range(len(joints)):
        longest = max(longest, abs(_dot(jacobian[:, j], solution)))
    for j in range(len(joints)):
        moved = values[j] + _dot(jacobian[:, j], solution) * _LONGEST_STEP / longest
        values[j] = min(max(moved, joints[j].low), joints[j].high)


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
