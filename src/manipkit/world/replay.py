"""Proves episodes by simulating them again from their seeds and actions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from manipkit.core.errors import IntegrityError
from manipkit.world.episode import Episode
from manipkit.world.task import Task
from manipkit.world.world import World

# Replay is bit-exact on one version and platform. This allows for another's rounding.
TOLERANCE = 1e-3


def replay(task: Task, episodes: list[Episode]) -> list[Episode]:
    """With the set-ups and states that their seeds and actions lead to."""
    world, longest = World(task, len(episodes)), max(map(len, episodes))
    setups = world.reset_all([episode.seed for episode in episodes])
    # Shorter episodes repeat their last action, and those states are dropped.
    actions = np.stack([each.actions[np.minimum(np.arange(longest), len(each) - 1)] for each in episodes], 1)
    states = np.empty((longest + 1, len(episodes)), world.state.dtype)
    states[0] = world.state
    for step in range(longest):
        world.step(actions[step])
        states[step + 1] = world.state
    return [
        replace(episode, setup=setups[index], states=states[: len(episode) + 1, index].copy())
        for index, episode in enumerate(episodes)
    ]


def proved(task: Task, episodes: list[Episode]) -> list[Episode]:
    """The same episodes, once their stored states have been shown to follow from their actions.

    If the task's states hold more or less than was stored, such as a random look, the replayed ones are returned.
    """
    replays = replay(task, episodes)
    for episode, again in zip(episodes, replays, strict=True):
        for field, replayed, stored in _shared_fields(again.states, episode.states):
            close = np.isclose(replayed, stored, rtol=0, atol=TOLERANCE, equal_nan=True)
            if not close.all():
                step = int(np.argwhere(~close)[0, 0])
                raise IntegrityError(
                    f"The episode with seed {episode.seed} does not replay: after {step} steps, {field} is "
                    f"{replayed[step]}, but {stored[step]} is stored. The dataset is "
                    f"damaged, or needs the manipkit that made it (commit {episode.commit})."
                )
    return episodes if replays[0].states.dtype.names == episodes[0].states.dtype.names else replays


def _shared_fields(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in first.dtype.names or ():
        if name in (second.dtype.names or ()):
            parts = first[name], second[name]
            yield from _shared_fields(*parts) if first[name].dtype.names else [(name, *parts)]
