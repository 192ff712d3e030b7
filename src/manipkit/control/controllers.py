"""The three action modes. Each works both ways: from an action to the motors, and from a wanted pose to an action.

They keep their targets in the state's `joint_target` and `tool_target`, which is in the base frame.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import mujoco
import numpy as np

from manipkit.control.chain import Chain
from manipkit.geometry import poses

CONTROL_HZ = 20
JOINT_STEP_RAD, TOOL_STEP_M, TOOL_STEP_RAD = 0.05, 0.01, 0.05
TORQUE_SHARE = 0.2  # Of a joint's limit, for a unit action.
_FASTEST_JOINT_RAD_S = math.pi

# Every servo trails a moving target by the same time, so that the tool keeps to its line.
_SERVO_LAG_S = 0.06
_FULL_TORQUE_ERROR_RAD = 0.05
# How far a target may run ahead of a blocked arm.
_LEASH_RAD, _LEASH_M = 0.3, 0.05


@dataclass(frozen=True)
class Plant:
    """The arm as its controller knows it."""

    model: mujoco.MjModel
    chain: Chain
    joints: np.ndarray
    joint_names: tuple[str, ...]
    actuators: np.ndarray
    home: np.ndarray
    rotates: bool
    """Whether Cartesian actions also turn the tool."""
    lowest_m: float
    """The tool is never sent below this height in the base frame."""
    fps: int
    """How many actions it is sent in a second."""

    @property
    def dofs(self) -> np.ndarray:
        return self.model.jnt_dofadr[self.joints]

    def inertias(self, joints: np.ndarray) -> np.ndarray:
        """(worlds, joints, joints)"""
        model, data, dofs = self.model, mujoco.MjData(self.model), self.dofs
        full, result = np.empty((model.nv, model.nv)), np.empty((*joints.shape, len(dofs)))
        for data.qpos[model.jnt_qposadr[self.joints]], own in zip(joints, result, strict=True):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_makeM(model, data)
            mujoco.mj_fullM(model, data, full)
            own[:] = full[dofs[:, None], dofs]
        return result


class Controller(ABC):
    names: tuple[str, ...]
    unit: str
    targets: tuple[str, ...] = ()
    """The fields of the state that it acts on."""

    def __init__(self, plant: Plant) -> None:
        """Sets up the model's actuators."""
        self._plant, self._chain = plant, plant.chain
        self._limits = plant.model.jnt_actfrcrange[plant.joints, 1]
        self.names = plant.joint_names

    @abstractmethod
    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The actuators' controls. It moves the targets in `state`."""

    @abstractmethod
    def towards(self, state: np.ndarray, wanted: np.ndarray, queued: np.ndarray) -> np.ndarray:
        """Actions that move the tool along a straight line to poses in the base frame.

        `queued` is (worlds, places, values): the actions that were sent and have not arrived yet, the latest first,
        and then zeros.
        """


class Torque(Controller):
    unit = f"{TORQUE_SHARE:g} of each joint's torque limit, on top of gravity compensation"
    _BANDWIDTH = 14.0  # In rad/s: about all that a loop at 20 Hz allows.

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return actions * (TORQUE_SHARE * self._limits)

    def towards(self, state: np.ndarray, wanted: np.ndarray, queued: np.ndarray) -> np.ndarray:
        """Computed torque, critically damped, to a point a little way along the line."""
        joints, velocity = self._on_arrival(state, queued)
        ahead, _ = self._chain.solve(joints, _along(self._chain.tool_pose(joints), wanted, 3))
        bandwidth = self._BANDWIDTH * min(self._plant.fps / CONTROL_HZ, 1)
        acceleration = bandwidth**2 * (ahead - joints) - 2 * bandwidth * velocity
        torque = (self._plant.inertias(joints) * acceleration[:, None]).sum(axis=2)
        return _within_unit(
            (torque + self._plant.model.dof_damping[self._plant.dofs] * velocity) / (TORQUE_SHARE * self._limits)
        )

    def _on_arrival(self, state: np.ndarray, queued: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the joints will be, and how fast, once the queued torques have acted on a free arm."""
        joints, velocity = state["joint_pos"], state["joint_vel"]
        period = 1 / self._plant.fps
        damping = self._plant.model.dof_damping[self._plant.dofs]
        for place in reversed(range(state["delay"].max())):
            torque = self.command(state, queued[:, place]) - damping * velocity
            inertias = self._plant.inertias(joints) + np.diag(damping) * period / 2
            acceleration = np.linalg.solve(inertias, torque[..., None])[..., 0]
            time = period * (place < state["delay"])[:, None]
            joints = joints + (velocity + acceleration * time / 2) * time
            velocity = velocity + acceleration * time
        return joints, velocity


class _Servo(Controller):
    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        # Stiff enough for its torque, and for the joint's inertia to be overdamped.
        inertia = plant.inertias(plant.home[None])[0].diagonal()
        stiffness = np.maximum(self._limits / _FULL_TORQUE_ERROR_RAD, 4 * inertia / _SERVO_LAG_S**2)
        damping = np.maximum(stiffness * _SERVO_LAG_S - plant.model.dof_damping[plant.dofs], 0)
        plant.model.actuator_gainprm[plant.actuators, 0] = stiffness
        plant.model.actuator_biasprm[plant.actuators, 1:3] = -np.stack([stiffness, damping], axis=1)


class JointTarget(_Servo):
    unit = f"{JOINT_STEP_RAD:g} rad, added to each joint's target"
    targets = ("joint_target",)

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        targets = state["joint_target"] + JOINT_STEP_RAD * actions
        targets = targets.clip(state["joint_pos"] - _LEASH_RAD, state["joint_pos"] + _LEASH_RAD)
        state["joint_target"] = targets.clip(self._chain.low, self._chain.high)
        return state["joint_target"]

    def towards(self, state: np.ndarray, wanted: np.ndarray, queued: np.ndarray) -> np.ndarray:
        targets = state["joint_target"] + JOINT_STEP_RAD * queued.sum(axis=1)
        ahead, _ = self._chain.solve(targets, _along(self._chain.tool_pose(targets), wanted, 1))
        return _within_unit((ahead - targets) / JOINT_STEP_RAD)


class ToolDelta(_Servo):
    targets = ("tool_target",)

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self.names = ("dx", "dy", "dz", "rx", "ry", "rz")[: 6 if plant.rotates else 3]
        self._parts = np.eye(2).repeat(3, axis=1) if plant.rotates else ()
        self.unit = (
            f"{TOOL_STEP_M:g} m{f' and {TOOL_STEP_RAD:g} rad' * plant.rotates}, added to the tool's target in base axes"
        )

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """A step out of reach is taken without its turn, or its shift, or not at all. A hasty one is shortened."""
        taken, (targets, joints, reached) = actions.copy(), self._solve(state, actions)

        def retry(worlds: np.ndarray, instead: np.ndarray) -> None:
            taken[worlds] = instead[worlds]
            targets[worlds], joints[worlds], reached[worlds] = self._solve(state[worlds], taken[worlds])

        for part in self._parts:
            if not reached.all():
                retry(~reached, actions * part)
        haste = _haste(joints - state["joint_target"], self._plant.fps)
        if (hasty := reached & (haste[:, 0] > 1)).any():
            retry(hasty, taken / haste)
            # Joints do not move in proportion to the tool. What is left over, they make up in the next step.
            travel = joints[hasty] - state["joint_target"][hasty]
            joints[hasty] = state["joint_target"][hasty] + travel / _haste(travel, self._plant.fps)
        np.copyto(state["joint_target"], joints, where=reached[:, None])
        np.copyto(state["tool_target"], targets, where=reached[:, None])
        return state["joint_target"]

    def towards(self, state: np.ndarray, wanted: np.ndarray, queued: np.ndarray) -> np.ndarray:
        shift, turn = _difference(self._moved(state["tool_target"], queued.sum(axis=1)), wanted)
        actions = _within_unit(shift / TOOL_STEP_M)
        return np.hstack([actions, _within_unit(turn / TOOL_STEP_RAD)]) if self._plant.rotates else actions

    def _solve(self, state: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The tool's targets, the joints', and whether those reach them."""
        targets, tool = self._moved(state["tool_target"], actions), state["tool_pose_base"]
        lead = targets[:, :3] - tool[:, :3]
        if (taut := np.einsum("ij,ij->i", lead, lead) > _LEASH_M**2).any():
            targets[taut, :3] = tool[taut, :3] + poses.shortened(lead[taut], _LEASH_M)
        if self._plant.rotates:
            alike = np.abs(np.einsum("ij,ij->i", targets[:, 3:], tool[:, 3:]))
            if (taut := alike < math.cos(_LEASH_RAD / 2)).any():
                targets[taut, 3:] = _along(tool[taut], targets[taut], _LEASH_RAD / TOOL_STEP_RAD)[:, 3:]
        np.maximum(targets[:, 2], self._plant.lowest_m, out=targets[:, 2])
        return targets, *self._chain.solve(state["joint_target"], targets)

    def _moved(self, targets: np.ndarray, actions: np.ndarray) -> np.ndarray:
        moved = targets.copy()
        moved[:, :3] += TOOL_STEP_M * actions[:, :3]
        if self._plant.rotates:
            moved[:, 3:] = poses.compose(poses.from_turn(TOOL_STEP_RAD * actions[:, 3:]), targets[:, 3:])
        return moved


CONTROLLERS: dict[str, type[Controller]] = {"torque": Torque, "joint_target": JointTarget, "ee_delta": ToolDelta}


def _difference(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return end[:, :3] - start[:, :3], poses.to_turn(poses.compose(end[:, 3:], poses.inverse(start[:, 3:])))


def _along(start: np.ndarray, end: np.ndarray, steps: float) -> np.ndarray:
    """The poses that many unit steps from `start` on the way to `end`."""
    shift, turn = _difference(start, end)
    quats = poses.compose(poses.from_turn(poses.shortened(turn, steps * TOOL_STEP_RAD)), start[:, 3:])
    return poses.pose(start[:, :3] + poses.shortened(shift, steps * TOOL_STEP_M), quats)


def _haste(travel: np.ndarray, fps: int) -> np.ndarray:
    """How many times too fast a step of the joints is, or 1."""
    return np.maximum(np.abs(travel).max(axis=1, keepdims=True) / (_FASTEST_JOINT_RAD_S / fps), 1)


def _within_unit(actions: np.ndarray) -> np.ndarray:
    """Scaled and not clipped, which would change their direction."""
    return actions / np.maximum(np.abs(actions).max(axis=1, keepdims=True), 1)
