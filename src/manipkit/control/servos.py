"""What lies between a hobby servo's command and its position loop: encoder steps, delay and backlash."""

import math
from typing import Any

import numpy as np

from manipkit.control.parameters import Servo

MAX_DELAY_FACTOR = 3
"""An episode's delay is at most this many times the nominal one."""


class SoftServos:
    """The servos of one arm, the gripper's included. Their memory and each episode's figures are fields of the state.

    Attributes:
        delay_field: The field of a set-up that holds the delay, in seconds.
        backlash_field: The field that holds the (motors,) backlash, in radians.
        encoder_zero_field: The field that holds the (motors,) angles of each encoder's zero, in steps.
    """

    def __init__(self, servo: Servo, motors: int, fps: int, prefix: str) -> None:
        """Describe this many servos. The names of their fields begin with `prefix`."""
        self._servo = servo
        self._motors = motors
        self._fps = fps
        self._step_rad = math.tau / servo.encoder_steps
        # One slot holds the newest command, and one the older of the two that the longest delay falls between.
        self._slots = math.floor(MAX_DELAY_FACTOR * servo.delay_s * fps) + 2

        self.delay_field = f"{prefix}servo_delay"
        self.backlash_field = f"{prefix}servo_backlash"
        self.encoder_zero_field = f"{prefix}encoder_zero"
        self._commands_field = f"{prefix}servo_commands"
        self._output_field = f"{prefix}servo_output"

    def setup_fields(self) -> list[tuple[Any, ...]]:
        """List the fields that hold an episode's own figures."""
        return [
            (self.delay_field, "f8"),
            (self.backlash_field, "f8", (self._motors,)),
            (self.encoder_zero_field, "f8", (self._motors,)),
        ]

    def state_fields(self) -> list[tuple[Any, ...]]:
        """List the fields that hold the latest commands, newest first, and where the position loops are aiming."""
        return [(self._commands_field, "f8", (self._slots, self._motors)), (self._output_field, "f8", (self._motors,))]

    def write_nominal(self, setup: np.ndarray) -> None:
        """Give a set-up the figures of a typical servo."""
        setup[self.delay_field] = self._servo.delay_s
        setup[self.backlash_field] = math.radians(self._servo.backlash_deg)

    def hold(self, state: np.ndarray, positions: np.ndarray) -> None:
        """Make the servos of a batch of states aim at (worlds, motors) positions, as if they had long done so."""
        state[self._commands_field] = positions[:, None]
        state[self._output_field] = positions

    def shift(self, state: np.ndarray, travel: np.ndarray) -> None:
        """Move the first motors' past commands by (worlds, joints) radians, since someone has moved their joints."""
        joints = travel.shape[1]
        state[self._commands_field][..., :joints] += travel[:, None]
        state[self._output_field][:, :joints] += travel

    def to_whole_steps(self, state: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Round (worlds, motors) positions in radians to the nearest step of each encoder."""
        zeros = state[self.encoder_zero_field]
        return (np.rint(positions / self._step_rad - zeros) + zeros) * self._step_rad

    def respond(self, state: np.ndarray, commands: np.ndarray) -> np.ndarray:
        """Take one step's (worlds, motors) commands, and give the positions at which the position loops now aim."""
        history = state[self._commands_field]
        history[:, 1:] = history[:, :-1]
        history[:, 0] = self.to_whole_steps(state, commands)

        # A delay is seldom a whole number of steps, so the two commands around it share the step.
        older_shares, whole_steps = np.modf(state[self.delay_field] * self._fps)
        slots = whole_steps.astype(np.intp)
        worlds = np.arange(len(state))
        newer = history[worlds, slots]
        arrived = newer + older_shares[:, None] * (history[worlds, slots + 1] - newer)

        # The output stays where it is until the command has taken up the play.
        play = state[self.backlash_field] / 2
        output = state[self._output_field]
        output[:] = np.minimum(np.maximum(output, arrived - play), arrived + play)
        return output
