"""Tells whether a policy is still the one that recorded a dataset, by its actions and not by its name.

The policy is shown the recorded states again. A deterministic policy must repeat the recorded actions. A stochastic
policy is queried twice, and the recorded actions must be a plausible third sample.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from manipkit.foreign.task import ForeignTask
from manipkit.schema.records import first_different_field, shared_fields
from manipkit.schema.trees import named_leaves
from manipkit.world.episode import Episode
from manipkit.world.policy import Policy
from manipkit.world.rollout import start_policy
from manipkit.world.task import Task
from manipkit.world.world import World

_TOLERANCE = 1e-4  # Absolute, and relative to the action. Another machine's rounding stays far below it.
# The standard error is estimated from the noise's whole magnitude, so four of these are about seven true ones.
_MAX_STANDARD_ERRORS = 4

_ActionsBySeed = dict[int, np.ndarray]
"""For each episode's seed, its (steps, *action shape) actions."""


class _Samples(NamedTuple):
    """Three (steps, values) arrays for the same states: two queries of the policy, and the recording."""

    first: np.ndarray
    second: np.ndarray
    recorded: np.ndarray


def policy_change(task: Task, policy: Policy, seeds: Sequence[int], episodes: Mapping[int, Episode]) -> str | None:
    """Show a policy the states of recorded episodes, and find where it departs from the recorded actions.

    Args:
        task: The task that the policy acts in.
        policy: The policy that is about to be recorded.
        seeds: The seeds of the whole batch that the episodes were played in.
        episodes: The recorded episodes of some of those seeds, by seed.

    Returns:
        The first difference, as a clause for an error message, or None if the policy is unchanged.
    """
    first = _query_policy(task, policy, seeds, episodes)
    recorded = {}
    for seed, actions in first.items():
        recorded_actions = episodes[seed].actions[: len(actions)]
        recorded[seed] = task.dynamics.clip(recorded_actions.astype(float))
    disagreement = _first_disagreement(first, recorded)
    if disagreement is None:
        return None

    second = _query_policy(task, policy, seeds, episodes)
    is_stochastic = _first_disagreement(first, second) is not None
    if is_stochastic and _could_be_chance(first, second, recorded):
        return None

    seed, step = disagreement
    chosen_action = first[seed][step].round(4)
    recorded_action = recorded[seed][step].round(4)
    return f"at step {step} of seed {seed} it chooses the action {chosen_action}, not {recorded_action}"


def _query_policy(task: Task, policy: Policy, seeds: Sequence[int], episodes: Mapping[int, Episode]) -> _ActionsBySeed:
    """Collect the policy's action in each recorded state, while the recorded actions drive those worlds.

    The other worlds of the batch are played as usual, so the policy sees the very batch that it saw before.
    """
    world = World(task, len(seeds))
    world.reset_all(seeds)
    start_policy(policy, world, seeds)
    replayed = {slot: episodes[seed] for slot, seed in enumerate(seeds) if seed in episodes}
    chosen: dict[int, list[np.ndarray]] = {episode.seed: [] for episode in replayed.values()}
    longest = max(len(episode) for episode in replayed.values())

    for step in range(longest):
        replayed = {
            slot: episode for slot, episode in replayed.items() if _can_replay(task, world.state[slot], episode, step)
        }
        states = world.state.copy()
        for slot, episode in replayed.items():
            for field in shared_fields(states, episode.states):
                states[field][slot] = episode.states[field][step]

        actions = world.as_stored(policy.act(policy.see(task.observer, states)))
        for slot, episode in replayed.items():
            chosen[episode.seed].append(actions[slot].astype(float))
            actions[slot] = episode.actions[step]
        world.step(actions)

    return {seed: np.array(actions) for seed, actions in chosen.items() if actions}


def _can_replay(task: Task, live_state: np.ndarray, episode: Episode, step: int) -> bool:
    """Tell whether the policy can be shown what it saw at this step of a recorded episode.

    A third-party env's images are not stored with its states, so the policy sees the live ones. Those are right only
    while the env keeps to the recorded states.
    """
    if step >= len(episode):
        return False
    if isinstance(task, ForeignTask) and _observes_unstored_images(task, live_state):
        return first_different_field(live_state, episode.states[step], _TOLERANCE) is None
    return True


def _observes_unstored_images(task: Task, state: np.ndarray) -> bool:
    """Such images are held in the state as Python objects."""
    fields = state.dtype.names or ()
    return any(name in fields and state.dtype[name].hasobject for name, _ in named_leaves(task.observer.signals))


def _first_disagreement(first: _ActionsBySeed, second: _ActionsBySeed) -> tuple[int, int] | None:
    """Return the seed and the step at which two sets of actions first differ, or None if they agree."""
    for seed in first:
        if seed not in second:
            continue
        steps = min(len(first[seed]), len(second[seed]))
        differs = ~np.isclose(first[seed][:steps], second[seed][:steps], rtol=_TOLERANCE, atol=_TOLERANCE)
        if differs.any():
            differing_steps, *_ = differs.nonzero()
            return seed, int(differing_steps[0])
    return None


def _could_be_chance(first: _ActionsBySeed, second: _ActionsBySeed, recorded: _ActionsBySeed) -> bool:
    """Test whether the recorded actions could be a third sample of the stochastic policy that gave these two.

    They must lie as far from the two samples as those lie from each other. So must their changes from step to step.
    """
    actions = []
    changes = []
    for seed in first.keys() & second.keys():
        steps = min(len(first[seed]), len(second[seed]))
        samples = _Samples(*(by_seed[seed][:steps].reshape(steps, -1) for by_seed in (first, second, recorded)))
        actions.append(samples)
        if steps > 1:
            changes.append(_Samples(*(np.diff(sample, axis=0) for sample in samples)))
    return _are_equally_far(actions) and _are_equally_far(changes)


def _are_equally_far(episodes: list[_Samples]) -> bool:
    """Test whether the recording's mean distance to the two samples matches their distance to each other."""
    noises = [episode.first - episode.second for episode in episodes]
    has_noise = any(np.abs(noise).max() > _TOLERANCE for noise in noises)
    if not has_noise:
        return True

    first = np.concatenate([episode.first for episode in episodes])
    second = np.concatenate([episode.second for episode in episodes])
    recorded = np.concatenate([episode.recorded for episode in episodes])
    between_samples = np.linalg.norm(first - second, axis=1)
    to_recorded = (np.linalg.norm(first - recorded, axis=1) + np.linalg.norm(second - recorded, axis=1)) / 2
    standard_error = np.sqrt(np.square(between_samples).mean() / _effective_sample_size(noises))
    return bool(abs(to_recorded.mean() - between_samples.mean()) <= _MAX_STANDARD_ERRORS * standard_error)


def _effective_sample_size(noises: list[np.ndarray]) -> float:
    """Count the steps, discounted by the noise's autocorrelation. Noise drawn once for an episode counts once."""
    power = sum(np.square(noise).sum() for noise in noises)
    lagged_power = sum((noise[1:] * noise[:-1]).sum() for noise in noises)
    autocorrelation = max(lagged_power / power, 0)
    steps = sum(len(noise) for noise in noises)
    return max(steps * (1 - autocorrelation) / (1 + autocorrelation), len(noises))
