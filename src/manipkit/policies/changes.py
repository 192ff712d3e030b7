"""Tells whether a policy is still the one that acted in a dataset, by what it does and not by its name."""

from collections.abc import Mapping, Sequence

import numpy as np

from manipkit.schema.records import first_different_field, shared_fields
from manipkit.schema.trees import named_leaves
from manipkit.world.episode import Episode
from manipkit.world.policy import Policy
from manipkit.world.task import Task
from manipkit.world.world import World

_TOLERANCE = 1e-4  # Absolute, and relative to the action. Another machine's rounding stays far below it.
_STANDARD_ERRORS = 4  # That is about seven true ones, since the error is worked out from the noise's whole size.


def policy_change(task: Task, policy: Policy, seeds: Sequence[int], episodes: Mapping[int, Episode]) -> str | None:
    """Show a policy the stored states again, and say where it acts otherwise, or return None if it does not.

    Args:
        task: The task that it acts in.
        policy: The policy that is about to be recorded.
        seeds: The batch that the episodes were played in.
        episodes: The stored episodes of some of those seeds, by seed.
    """
    first = _answers(task, policy, seeds, episodes)
    stored = {
        seed: task.obeyed(episodes[seed].actions[: len(actions)].astype(float)) for seed, actions in first.items()
    }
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
        followed = {slot: each for slot, each in followed.items() if _can_follow(task, world.state[slot], each, step)}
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


def _can_follow(task: Task, live: np.ndarray, episode: Episode, step: int) -> bool:
    """Someone else's pictures are not stored, and the live ones fit only while its env keeps to the stored states."""
    if step >= len(episode):
        return False
    sees_live_pictures = task.ends_itself and any(live.dtype[name].hasobject for name in _observed(task, live))
    return not sees_live_pictures or first_different_field(live, episode.states[step], _TOLERANCE) is None


def _observed(task: Task, state: np.ndarray) -> list[str]:
    return [name for name, _ in named_leaves(task.observation) if name in (state.dtype.names or ())]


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
    """Test whether the stored actions could be a third answer of a random policy that gave these two.

    They must lie as far from its answers as those lie from each other, and so must their changes from step to step.
    """
    answers = []
    for seed in first.keys() & second.keys():
        steps = min(len(first[seed]), len(second[seed]))
        answers.append(np.stack([actions[seed][:steps].reshape(steps, -1) for actions in (first, second, stored)]))
    changes = [np.diff(each, axis=1) for each in answers if each.shape[1] > 1]
    return _are_equally_far(answers) and _are_equally_far(changes)


def _are_equally_far(episodes: list[np.ndarray]) -> bool:
    """Each episode is (3, steps, values): two answers, and what was stored."""
    noises = [one - other for one, other, _ in episodes]
    if not any(np.abs(noise).max() > _TOLERANCE for noise in noises):
        return True
    one, other, recorded = np.concatenate(episodes, axis=1)
    between_answers = np.linalg.norm(one - other, axis=1)
    to_stored = (np.linalg.norm(one - recorded, axis=1) + np.linalg.norm(other - recorded, axis=1)) / 2
    standard_error = np.sqrt(np.square(between_answers).mean() / _independent_samples(noises))
    return bool(abs(to_stored.mean() - between_answers.mean()) <= _STANDARD_ERRORS * standard_error)


def _independent_samples(noises: list[np.ndarray]) -> float:
    """Count the steps, less for noise that persists. Noise that is drawn once for an episode counts once."""
    power = sum(np.square(noise).sum() for noise in noises)
    correlation = max(sum((noise[1:] * noise[:-1]).sum() for noise in noises) / power, 0)
    steps = sum(map(len, noises))
    return max(steps * (1 - correlation) / (1 + correlation), len(noises))
