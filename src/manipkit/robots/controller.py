"""Turns one arm's part of the robot's actions into controls for the motors, and targets back into such actions."""

from collections.abc import Callable

import numpy as np

from manipkit.control.base import ActionMode, PositionMode
from manipkit.control.plant import ArmState, JointMotion, PendingActions
from manipkit.control.units import GripperUnits
from manipkit.robots.gripper import Gripper
from manipkit.robots.motors import Motors


class Controller:
    """Drives one arm. That arm's part of an action is the action mode's values, and then the gripper's value.

    Attributes:
        mode: The meaning of the arm's actions, apart from the gripper's value.
        action_names: The name of each value of the arm's actions.
        first_action: The index of this arm's first value in the robot's action.
    """

    def __init__(
        self,
        mode: ActionMode,
        motors: Motors,
        gripper: Gripper | None,
        first_action: int,
        view: Callable[[np.ndarray], ArmState],
    ) -> None:
        """Take the arm's parts, and the function that gives views of the arm's fields of a batch of states."""
        self.mode = mode
        self.first_action = first_action
        self._motors = motors
        self._gripper = gripper
        self._view = view
        self._gripper_units = motors.gripper_units if mode.is_absolute else GripperUnits()
        self._mode_actions = slice(first_action, first_action + len(mode.names))
        self.action_names = (*mode.names, self._gripper_units.name) if gripper else mode.names

    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the lowest and the highest of each value of this arm's actions."""
        low, high = self.mode.bounds()
        if self._gripper is None:
            return low, high
        gripper_low, gripper_high = self._gripper_units.bounds
        return np.append(low, gripper_low), np.append(high, gripper_high)

    def action_to_tcp(self, state: np.ndarray, tcp_targets: np.ndarray, gripper_widths: np.ndarray) -> np.ndarray:
        """Give this arm's actions towards (worlds, 7) poses in its base frame, and (worlds,) widths in metres."""
        actions = self.mode.encode(self._view(state), tcp_targets, self._pending(state))
        if self._gripper is None:
            return actions
        return self._with_gripper(actions, self._gripper.closure_for(gripper_widths))

    def action_to_joints(self, state: np.ndarray, joint_targets: np.ndarray, closures: np.ndarray) -> np.ndarray:
        """Give this arm's actions that move the servos' targets, in any action mode but `torque`.

        Args:
            state: The batch of states to act in.
            joint_targets: (worlds, joints) positions in radians. A delta mode goes as far as one action can.
            closures: (worlds,) from 0 for a fully open gripper to 1 for a closed one. An arm without one ignores them.
        """
        assert isinstance(self.mode, PositionMode)
        actions = self.mode.encode_joints(self._view(state), joint_targets, self._pending(state))
        return self._with_gripper(actions, closures) if self._gripper else actions

    def expected_motion(self, state: np.ndarray) -> JointMotion:
        """Say where the actions so far will bring the joints, and how fast those actions were moving them."""
        assert isinstance(self.mode, PositionMode)
        latest_actions = state["actions"][..., self._mode_actions]
        return self.mode.expected_motion(self._view(state), self._pending(state), latest_actions)

    def action_for_motion(self, state: np.ndarray, motion: JointMotion, closures: np.ndarray) -> np.ndarray:
        """Give this arm's actions that go on from `expected_motion` at new velocities, in any mode but `torque`."""
        assert isinstance(self.mode, PositionMode)
        actions = self.mode.encode_motion(self._view(state), motion, self._pending(state))
        return self._with_gripper(actions, closures) if self._gripper else actions

    def commanded_closures(self, actions: np.ndarray) -> np.ndarray:
        """Give the (worlds,) closures of this arm's gripper that (worlds, values) actions of the robot ask for."""
        return self._gripper_units.to_closures(actions[:, self._mode_actions.stop])

    def hold_still(self, state: np.ndarray) -> None:
        """Make the arm of a batch of states hold the pose that it has, until the first action arrives."""
        view = self._view(state)
        view.joint_target[:] = view.joint_positions
        view.tcp_target[:] = view.tcp_pose
        if self._motors.servos:
            self._motors.servos.hold(state, self._motors.positions(state))
        if self.mode.is_absolute:  # In the other modes, the zeros that a state starts with do nothing.
            actions = self.mode.idle(view)
            if self._gripper:
                actions = self._with_gripper(actions, self._gripper.closure_at(self._gripper.joint_position(state)))
            state["actions"][..., self.first_action : self.first_action + len(self.action_names)] = actions[:, None]

    def drive(self, state: np.ndarray, actions: np.ndarray, controls: np.ndarray) -> None:
        """Carry out this arm's part of the robot's actions.

        Args:
            state: The batch of states, in which the arm's targets are moved.
            actions: (worlds, values) actions of the whole robot.
            controls: (worlds, actuators) controls of the whole model, of which this arm's are written.
        """
        motors = self._motors
        joint_commands = self.mode.decode(self._view(state), actions[:, self._mode_actions])
        commands = np.empty((len(state), len(motors.actuator_ids)))
        commands[:, : joint_commands.shape[1]] = joint_commands
        if self._gripper:
            commands[:, -1] = self._gripper.control_for(self.commanded_closures(actions))
        if motors.servos and isinstance(self.mode, PositionMode):
            commands = motors.servos.respond(state, commands)
        controls[:, motors.actuator_ids] = commands

    def _pending(self, state: np.ndarray) -> PendingActions:
        sent = state["actions"][..., self._mode_actions]
        is_pending = np.arange(sent.shape[1]) < state["delay"][:, None]
        return PendingActions(np.where(is_pending[..., None], sent, 0.0), state["delay"])

    def _with_gripper(self, actions: np.ndarray, closures: np.ndarray) -> np.ndarray:
        return np.column_stack([actions, self._gripper_units.from_closures(closures)])
