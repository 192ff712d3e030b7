"""Tells whether a policy is still the one that acted in a dataset, by what it does and not by its name."""

from collections.abc import Mapping, Sequence

import numpy as np

from manipkit.core.records import first_different_field, shared_fields
from manipkit.world.episode import Episode
from manipkit.world.policy import Policy
from manipkit.world.task import Task
from manipkit.world.world import World

_TOLERANCE = 1e-4  # Absolute, and relative to the action. Another machine's rounding stays far below it.
_STANDARD_ERRORS = 5


def policy_change(task: Task, policy: Policy, seeds: Sequence[int], episodes: Mapping[int, Episode]) -> str | None:
    """Show a policy the stored states again, and say where it acts otherwise, or return None if it does not.

    Args:
        task: The task that it acts in.
        policy: The policy that is about to be recorded.
        seeds: The batch that the episodes were played in.
        episodes: The stored episodes of some of those seeds, by seed.
    """
    first = _answers(task, policy, seeds, episodes)
    stored = {seed: episodes[seed].actions[: len(actions)].astype(float) for seed, actions in first.items()}
    disagreement = _first_disagreement(first, stored)
    if disagreement is None:
        return None
    second = _answers(task, policy, seeds, episodes)
    is_random = _first_disagreement(first, second) is not None
    if is_random and _could_be_chance(first, second, stored):
        return None
    seed, step = disagreement
    return f"at step {step} of seed {seed} it chooses {first[seed][step].round(4)}, not {stored[seed][step].round(4)}"


def _answers(
    task: Task, policy: Policy, seeds: Sequence[int], episodes: Mapping[int, Episode]
) -> dict[int, np.ndarray]:
    """Collect the policy's action in each stored state. The stored actions are the ones that are carried out.

    The other worlds of the batch are played as usual, so the policy sees the very batch that it saw before.
    """
    world = World(task, len(seeds))
    world.reset_all(seeds)
    followed = {slot: episodes[seed] for slot, seed in enumerate(seeds) if seed in episodes}
    answers: dict[int, list[np.ndarray]] = {episode.seed: [] for episode in followed.values()}
    policy.reset(np.ones(len(seeds), bool))
    for step in range(max(map(len, followed.values()))):
        followed = {slot: each for slot, each in followed.items() if _can_follow(world.state[slot], each, step)}
        states = world.state.copy()
        for slot, episode in followed.items():
            for field in shared_fields(states, episode.states):
                states[field][slot] = episode.states[field][step]
        actions = task.obeyed(world.checked(policy.act(policy.see(task, states)))).astype(task.action.dtype)
        for slot, episode in followed.items():
            answers[episode.seed].append(actions[slot].astype(float))
            actions[slot] = episode.actions[step]
        world.step(actions)
    return {seed: np.array(actions) for seed, actions in answers.items() if actions}


def _can_follow(live: np.ndarray, episode: Episode, step: int) -> bool:
    """Someone else's pictures are not stored, and the live ones fit only while its env keeps to the stored states."""
    if step >= len(episode):
        return False
    return not live.dtype.hasobject or first_different_field(live, episode.states[step], _TOLERANCE) is None


def _first_disagreement(first: Mapping[int, np.ndarray], second: Mapping[int, np.ndarray]) -> tuple[int, int] | None:
    for seed in filter(second.__contains__, first):
        steps = min(len(first[seed]), len(second[seed]))
        is_off = ~np.isclose(first[seed][:steps], second[seed][:steps], rtol=_TOLERANCE, atol=_TOLERANCE)
        if is_off.any():
            return seed, int(np.argwhere(is_off)[0, 0])
    return None


def _could_be_chance(
    first: Mapping[int, np.ndarray], second: Mapping[int, np.ndarray], stored: Mapping[int, np.ndarray]
) -> bool:
    """Test whether a random policy's two answers are as near to the stored actions as they are to each other.

    The mean of that excess is the energy distance, which is zero only for equal distributions.
    """
    noises = []
    excesses = []
    for seed in first.keys() & second.keys():
        steps = min(len(first[seed]), len(second[seed]))
        one, other, recorded = (actions[seed][:steps].reshape(steps, -1) for actions in (first, second, stored))
        to_stored = (np.linalg.norm(one - recorded, axis=1) + np.linalg.norm(other - recorded, axis=1)) / 2
        noises.append(one - other)
        excesses.append(to_stored - np.linalg.norm(one - other, axis=1))
    spread = np.sqrt(np.square(np.concatenate(noises)).sum(axis=1).mean())
    standard_error = spread / np.sqrt(_independent_samples(noises))
    return bool(np.concatenate(excesses).mean() <= _STANDARD_ERRORS * standard_error)


def _independent_samples(noises: list[np.ndarray]) -> float:
    """Count the steps, less for noise that persists. Noise that is drawn once for an episode counts once."""
    power = sum(np.square(noise).sum() for noise in noises)
    correlation = max(sum((noise[1:] * noise[:-1]).sum() for noise in noises) / power, 0)
    steps = sum(map(len, noises))
    return max(steps * (1 - correlation) / (1 + correlation), len(noises))
