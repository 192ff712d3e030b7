"""Proves, on any machine, that an episode's stored states follow from its actions.

The episode is first replayed open loop: from its start, with its stored actions. On the kind of machine that recorded
it, that gives the stored states bit for bit. Another maths library rounds differently, and contacts amplify the
difference until the replay ends somewhere else. In that case each step is simulated from its own stored state, and must
reach the next stored state within the task's *step bounds*, which give the largest error in each field of the state.
"""

import enum

import numpy as np

from manipkit.runtime.errors import IntegrityError
from manipkit.storage.scenes import task_of_episode
from manipkit.world.dynamics import StepTolerances
from manipkit.world.episode import Episode
from manipkit.world.replay import Difference, are_off, difference_in, first_difference, replay
from manipkit.world.task import Task
from manipkit.world.world import World

OPEN_LOOP_TOLERANCE = 1e-3
"""The largest absolute error in an open-loop replay, for a task whose worlds cannot be put into a stored state."""

_UNBOUNDED_FIELD_TOLERANCE = 1e-6
# The small ensemble is tried first, since it is cheaper.
_ENSEMBLE_SIZES = (16, 256)
# Each world of an ensemble is perturbed by up to the step bounds times 10 to a power in this range.
_PERTURBATION_EXPONENTS = (-8, -2)


class Proof(enum.StrEnum):
    """The ways in which an episode can be proved, from the strongest to the weakest."""

    BIT_EXACT = "bit-exact"
    """An open-loop replay gave exactly the stored states."""
    STEP_BY_STEP = "step by step"
    """Each step led from its stored state to the next one, up to rounding."""
    OPEN_LOOP = "open loop"
    """An open-loop replay stayed within `OPEN_LOOP_TOLERANCE` of the stored states."""


def prove(task: Task, episode: Episode) -> Proof:
    """Simulate an episode again, to show that its stored states follow from its actions.

    Args:
        task: The task that the episode was recorded in. For a third-party env, use `prove_foreign`.
        episode: A stored episode.

    Returns:
        The strongest proof that holds on this machine.

    Raises:
        IntegrityError: The states do not follow from the actions, or the episode's seed was changed.
    """
    if episode.derived:
        recorded_seed = episode.derived.outcome["seed"]
        if episode.seed != recorded_seed:
            raise replay_error(episode, f"it was recorded with seed {recorded_seed}")

    task = task_of_episode(task, episode)
    replayed = replay(task, episode).states
    if first_difference(replayed, episode.states, tolerance=0) is None:
        return Proof.BIT_EXACT

    bounds = task.dynamics.step_tolerances()
    if bounds:
        proof = Proof.STEP_BY_STEP
        difference = _first_wrong_unbounded_field(replayed, episode.states, bounds)
        if difference is None:
            difference = _first_wrong_step(task, episode, bounds)
    else:
        proof = Proof.OPEN_LOOP
        difference = first_difference(replayed, episode.states, OPEN_LOOP_TOLERANCE)

    if difference is not None:
        raise replay_error(episode, difference)
    return proof


def replay_error(episode: Episode, cause: Difference | str) -> IntegrityError:
    """Make the error for an episode whose states do not follow from its actions. A `cause` in words is a clause."""
    return IntegrityError(f"The episode with seed {episode.seed} does not replay: {cause}.")


def _first_wrong_unbounded_field(replayed: np.ndarray, stored: np.ndarray, bounds: StepTolerances) -> Difference | None:
    """Check the fields that have no step bound, such as a count of steps.

    They follow from the bounded fields, so they can be compared only for as long as those agree bit for bit.
    """
    exact_states = len(stored)
    for field in bounds:
        departure = difference_in(field, replayed, stored, tolerance=0)
        if departure is not None:
            exact_states = min(exact_states, departure.step)

    if exact_states == 0:
        return None
    return first_difference(replayed[:exact_states], stored[:exact_states], _UNBOUNDED_FIELD_TOLERANCE)


def _first_wrong_step(task: Task, episode: Episode, bounds: StepTolerances) -> Difference | None:
    """Simulate each step from its own stored state, and find the first error that rounding cannot explain."""
    simulated = replay(task, episode, from_stored_states=True).states
    stored = episode.states

    # For each field, a (states,) mask of the states in which any of its values exceeds its bound.
    exceeds_bound = {}
    for field, bound in bounds.items():
        values_exceed = are_off(simulated[field], stored[field], bound)
        exceeds_bound[field] = np.asarray(values_exceed.reshape(len(stored), -1).any(axis=1))
    any_field_exceeds = np.any(list(exceeds_bound.values()), axis=0)

    for step in np.flatnonzero(any_field_exceeds).tolist():
        is_last_state = step == len(episode)
        if is_last_state and task.dynamics.has_stopped(stored[-1:])[0]:
            continue  # A step in which the physics breaks down is not repeatable, and its episode is marked as invalid.
        # The first state comes from the set-up, so no impact can explain an error in it.
        if step > 0 and _is_explained_by_rounding(task, episode, step, bounds):
            continue
        field = next(field for field in bounds if exceeds_bound[field][step])
        return Difference(step, field, simulated[field][step], stored[field][step])
    return None


def _is_explained_by_rounding(task: Task, episode: Episode, step: int, bounds: StepTolerances) -> bool:
    """Tell whether the stored state after `step` steps could follow from the one before, given other rounding.

    An impact can turn the last bit into millimetres within one step. To measure that sensitivity, the step is simulated
    in an *ensemble* of worlds whose starts differ very slightly.
    """
    rng = np.random.default_rng(step)
    stored = episode.states[step]
    previous_state = episode.states[step - 1 : step]
    action = episode.actions[step - 1 : step]

    for size in _ENSEMBLE_SIZES:
        starts = previous_state.repeat(size)
        _perturb(starts, bounds, rng)

        ensemble = World(task, size)
        ensemble.start(range(size), np.array([episode.setup] * size))
        ensemble.sim.set_state(starts)
        ensemble.step(action.repeat(size, axis=0))
        if all(_is_near_ensemble(stored[field], ensemble.state[field], bound) for field, bound in bounds.items()):
            return True
    return False


def _perturb(states: np.ndarray, bounds: StepTolerances, rng: np.random.Generator) -> None:
    """Add noise in place to the bounded float fields of (worlds,) states, at a different scale in each world."""
    scales = 10 ** rng.uniform(*_PERTURBATION_EXPONENTS, len(states))
    for field, bound in bounds.items():
        if states[field].dtype.kind == "f":
            noise = rng.uniform(-1, 1, states[field].shape) * bound
            # Transposing puts the worlds last, where `scales` broadcasts whatever the field's shape.
            states[field] += (noise.T * scales).T


def _is_near_ensemble(stored: np.ndarray, ensemble: np.ndarray, bound: float | np.ndarray) -> bool:
    """Tell whether each stored value lies no further outside the ensemble's range than that range is wide.

    Args:
        stored: One field of the stored state.
        ensemble: (worlds, *the field's shape) the same field in each world of the ensemble.
        bound: The field's step bound, which is allowed however narrow the range is.
    """
    lowest = ensemble.min(axis=0).astype(float)
    highest = ensemble.max(axis=0).astype(float)
    nearest_in_range = np.clip(stored, lowest, highest)
    tolerance = np.maximum(bound, highest - lowest)
    return not are_off(nearest_in_range, stored, tolerance).any()
