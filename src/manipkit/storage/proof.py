"""Proves that an episode's stored states follow from its actions, on any machine.

Another maths library rounds differently, and contacts amplify that until an open-loop replay ends somewhere else.
So unless a replay agrees to the bit, each step is simulated from its own stored state, and must land on the next.
"""

import enum
from typing import Any

import numpy as np

from manipkit.runtime.errors import IntegrityError
from manipkit.storage.scenes import task_of_episode
from manipkit.world.dynamics import Bounds
from manipkit.world.episode import Episode
from manipkit.world.replay import Difference, are_off, difference_in, first_difference, replay
from manipkit.world.task import Task
from manipkit.world.world import World

OPEN_LOOP_TOLERANCE = 1e-3
"""For a task whose worlds cannot be put into a stored state."""

_DERIVED_TOLERANCE = 1e-6
_ENSEMBLE_SIZES = (16, 256)
_JITTER_EXPONENTS = (-8, -2)  # Each world of an ensemble is disturbed by 10 to such a power, times the bounds.


class Proof(enum.StrEnum):
    """How an episode was proved, from the strongest way to the weakest."""

    BIT_EXACT = "bit-exact"
    STEP_BY_STEP = "step by step"
    OPEN_LOOP = "open loop"


def prove(task: Task, episode: Episode) -> Proof:
    """Simulate the episode again, and say how its states were shown to follow from its actions.

    Raises:
        IntegrityError: They do not follow.
    """
    if episode.derived:
        recorded_seed = episode.derived.outcome["seed"]
        if episode.seed != recorded_seed:
            raise does_not_replay(episode, f"it was recorded with seed {recorded_seed}")
    task = task_of_episode(task, episode)
    replayed = replay(task, episode).states
    if first_difference(replayed, episode.states, 0) is None:
        return Proof.BIT_EXACT
    bounds = task.dynamics.step_bounds()
    if bounds:
        difference = _wrong_bookkeeping(replayed, episode.states, bounds) or _first_wrong_step(task, episode, bounds)
    else:
        difference = first_difference(replayed, episode.states, OPEN_LOOP_TOLERANCE)
    if difference:
        raise does_not_replay(episode, difference)
    return Proof.STEP_BY_STEP if bounds else Proof.OPEN_LOOP


def does_not_replay(episode: Episode, difference: Difference | str) -> IntegrityError:
    """Make the error for an episode whose states do not follow from its actions."""
    return IntegrityError(f"The episode with seed {episode.seed} does not replay: {difference}.")


def _wrong_bookkeeping(replayed: np.ndarray, stored: np.ndarray, bounds: Bounds) -> Difference | None:
    """Check the fields that have no bound, such as a count of steps, for as long as the physics agrees to the bit."""
    departures = filter(None, (difference_in(field, replayed, stored, 0) for field in bounds))
    agreed = min((departure.step for departure in departures), default=len(stored))
    return first_difference(replayed[:agreed], stored[:agreed], _DERIVED_TOLERANCE) if agreed else None


def _first_wrong_step(task: Task, episode: Episode, bounds: Bounds) -> Difference | None:
    simulated = replay(task, episode, from_stored_states=True).states
    stored = episode.states
    is_off: dict[str, Any] = {
        field: are_off(simulated[field], stored[field], bound).reshape(len(stored), -1).any(axis=1)
        for field, bound in bounds.items()
    }
    for step in np.flatnonzero(np.any(list(is_off.values()), axis=0)).tolist():
        if step == len(episode) and task.dynamics.has_stopped(stored[-1:])[0]:
            continue  # Where physics breaks down is not repeatable, and the episode is marked as invalid.
        if step == 0 or not _is_within_rounding(task, episode, step, bounds):
            field = next(field for field in bounds if is_off[field][step])
            return Difference(step, field, simulated[field][step], stored[field][step])
    return None


def _is_within_rounding(task: Task, episode: Episode, step: int, bounds: Bounds) -> bool:
    """Whether the state after `step` steps could come from the one before, by rounding alone.

    An impact can turn the last bit into millimetres within one step. That shows as the spread of an ensemble of
    worlds that start almost alike, so the stored state may lie as far outside the ensemble as the ensemble is wide.
    """
    rng = np.random.default_rng(step)
    stored = episode.states[step]
    for size in _ENSEMBLE_SIZES:
        world = World(task, size)
        world.start(range(size), np.array([episode.setup] * size))
        world.sim.set_state(_jittered(episode.states[step - 1 : step].repeat(size), bounds, rng))
        world.step(episode.actions[step - 1 : step].repeat(size, axis=0))
        if all(_is_near(stored[field], world.state[field], bound) for field, bound in bounds.items()):
            return True
    return False


def _jittered(states: np.ndarray, bounds: Bounds, rng: np.random.Generator) -> np.ndarray:
    scales = 10 ** rng.uniform(*_JITTER_EXPONENTS, len(states))
    for field, bound in bounds.items():
        if states[field].dtype.kind == "f":
            noise = rng.uniform(-1, 1, states[field].shape) * bound
            states[field] += (noise.T * scales).T
    return states


def _is_near(stored: np.ndarray, ensemble: np.ndarray, bound: float | np.ndarray) -> bool:
    lowest = ensemble.min(axis=0).astype(float)
    highest = ensemble.max(axis=0).astype(float)
    nearest = np.clip(stored, lowest, highest)
    return not are_off(nearest, stored, np.maximum(bound, highest - lowest)).any()
