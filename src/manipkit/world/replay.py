"""Proves episodes by simulating them again from their seeds and actions."""

from collections.abc import Iterator

import numpy as np

from manipkit.core.errors import IntegrityError
from manipkit.world.episode import Episode
from manipkit.world.task import Task
from manipkit.world.world import World

# Replay is bit-exact on one version and platform. This allows for another's rounding.
TOLERANCE = 1e-3


def replay(task: Task, episodes: list[Episode]) -> list[np.ndarray]:
    """The states that each episode's seed and actions lead to."""
    world, longest = World(task, len(episodes)), max(map(len, episodes))
    world.reset(range(len(episodes)), [np.random.default_rng(episode.seed) for episode in episodes])
    # Shorter episodes repeat their last action, and those states are dropped.
    actions = np.stack([each.actions[np.minimum(np.arange(longest), len(each) - 1)] for each in episodes], 1)
    states = np.empty((longest + 1, len(episodes)), world.state.dtype)
    states[0] = world.state
    for step in range(longest):
        world.step(actions[step])
        states[step + 1] = world.state
    return [states[: len(episode) + 1, index] for index, episode in enumerate(episodes)]


def proved(task: Task, episodes: list[Episode]) -> list[Episode]:
    """The same episodes, once their stored states have been shown to follow from their actions."""
    for episode, states in zip(episodes, replay(task, episodes), strict=True):
        for (field, replayed), (_, stored) in zip(_fields(states), _fields(episode.states), strict=True):
            close = np.isclose(replayed, stored, rtol=0, atol=TOLERANCE, equal_nan=True)
            if not close.all():
                step = int(np.argwhere(~close)[0, 0])
                raise IntegrityError(
                    f"The episode with seed {episode.seed} does not replay: after {step} steps, {field} is "
                    f"{replayed[step]}, but {stored[step]} is stored. The dataset is "
                    f"damaged, or needs the manipkit that made it (commit {episode.commit})."
                )
    return episodes


def _fields(records: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for name in records.dtype.names or ():
        yield from _fields(records[name]) if records[name].dtype.names else [(name, records[name])]
