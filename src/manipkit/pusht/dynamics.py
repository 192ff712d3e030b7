"""How Push-T's worlds move, under absolute and under relative actions."""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.sim import STATE, PlanarSim
from manipkit.schema.signals import Signal
from manipkit.world.dynamics import Dynamics, StepTolerances

ACTION_SCALE_PX = 100.0
"""How far from the pusher a relative action of 1 puts its target."""


class PushTDynamics(Dynamics):
    """An action is the pusher's target, in pixels."""

    robot_name = "pusht"
    state_type = STATE
    action = Signal((2,), "float32", 0, tee.ARENA_SIZE, "px", "the pusher's target", ("x", "y"))

    def make_sim(self, worlds: int) -> PlanarSim:
        """Make the planar engine."""
        return PlanarSim(worlds)

    def step_tolerances(self) -> StepTolerances:
        """Bound the block's pose and what follows from it. No contact moves the pusher, so that is all but exact."""
        exact = dict.fromkeys(("goal_pose", "goal_pusher", "target", "pusher_pos", "pusher_vel"), 1e-9)
        return exact | {"block_pose": np.array([1e-3, 1e-3, 1e-5]), "gap_px": 2e-3, "coverage": 1e-4}

    def is_sound(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds whose T is in the arena. The pusher is unstoppable, and can force the T through a wall."""
        x, y, angle = state["block_pose"].T
        center = x + 1j * y + tee.CENTER * np.exp(1j * angle)
        return (np.minimum(center.real, center.imag) >= 0) & (np.maximum(center.real, center.imag) <= tee.ARENA_SIZE)


class RelativeDynamics(PushTDynamics):
    """An action is the pusher's target relative to the pusher, in units of 100 pixels."""

    action = Signal((2,), "float32", -1, 1, "100 px", "the pusher's target, from the pusher", ("dx", "dy"))

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Give the pusher's absolute targets."""
        return state["pusher_pos"] + ACTION_SCALE_PX * actions
