"""Plays an episode's stored actions again, and finds where the states leave the stored ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manipkit.schema.records import shared_fields
from manipkit.world.episode import Episode
from manipkit.world.task import Task
from manipkit.world.world import World


class Difference(NamedTuple):
    """The first place where simulated states leave the stored ones."""

    step: int
    field: str
    simulated: np.ndarray
    stored: np.ndarray

    def __str__(self) -> str:
        return f"after {self.step} steps, {self.field} is {self.simulated}, but {self.stored} is stored"


def replay(task: Task, episode: Episode, *, from_stored_states: bool = False) -> Episode:
    """Return the episode with the states that the stored set-up and actions lead to on this machine.

    With `from_stored_states`, each step starts from its own stored state, so that rounding does not build up.
    """
    world = World(task, 1)
    world.start([0], np.array([episode.setup]))
    states = np.empty(len(episode) + 1, world.state.dtype)
    states[0] = world.state[0]
    for step, action in enumerate(episode.actions):
        if from_stored_states:
            world.sim.set_state(episode.states[step : step + 1])
        world.step(action[None])
        states[step + 1] = world.state[0]
    return replace(episode, states=states)


def first_difference(simulated: np.ndarray, stored: np.ndarray, tolerance: float) -> Difference | None:
    """Find the earliest value that is more than `tolerance` off, in the fields that both series of states have."""
    differences = []
    for field in shared_fields(simulated, stored):
        if simulated[field].dtype.names:
            differences.append(first_difference(simulated[field], stored[field], tolerance))
        elif not simulated[field].dtype.hasobject:
            differences.append(difference_in(field, simulated, stored, tolerance))
    return min(filter(None, differences), key=lambda difference: difference.step, default=None)


def difference_in(field: str, simulated: np.ndarray, stored: np.ndarray, tolerance: float) -> Difference | None:
    """Find the first state in which one field is more than `tolerance` off."""
    if simulated[field].shape != stored[field].shape:
        return Difference(0, field, simulated[field][0], stored[field][0])
    is_off = are_off(simulated[field], stored[field], tolerance)
    if not is_off.any():
        return None
    step = int(np.argwhere(is_off)[0, 0])
    return Difference(step, field, simulated[field][step], stored[field][step])


def are_off(simulated: np.ndarray, stored: np.ndarray, bound: float | np.ndarray) -> np.ndarray:
    """Mark the values that differ by more than `bound`. Two NaNs agree."""
    return ~np.isclose(simulated, stored, rtol=0, atol=bound, equal_nan=True)
