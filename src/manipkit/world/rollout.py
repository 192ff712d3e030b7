"""Plays episodes with a policy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from manipkit.runtime.provenance import commit
from manipkit.world.episode import Episode
from manipkit.world.policy import Policy
from manipkit.world.task import Arrays, Task, Until
from manipkit.world.world import World


def rollout(
    task: Task,
    policy: Policy,
    seeds: Sequence[int],
    horizon: int,
    until: Until,
    on_step: Callable[[int], Any] | None = None,
) -> list[Episode]:
    """Play one episode a seed, as one batch. A task's own termination stops none of them.

    After each step but the last, `on_step` is told how many have been taken.
    """
    world = World(task, len(seeds))
    setups = world.reset_all(seeds)
    policy.reset(np.ones(len(seeds), bool))
    see = partial(policy.see, task)

    states = np.empty((horizon + 1, len(seeds)), world.state.dtype)
    actions = np.empty((horizon, len(seeds), *task.action.shape), task.action.dtype)
    notes: list[Arrays] = []
    endings: dict[int, tuple[int, list[dict[str, Any]]]] = {}
    states[0], observation = world.state, see(world.state)
    for step in range(horizon):
        # Rounded to the action space's type first, so that what is stored is what was obeyed.
        actions[step] = task.obeyed(world.checked(policy.act(observation)))
        notes.append(policy.notes())
        world.step(actions[step])
        states[step + 1], observation = world.state, see(world.state)
        ended = task.aborted(world.state) | (step + 1 == horizon) | (until == "solved" and task.solved(world.state))
        for index in set(np.flatnonzero(ended).tolist()) - endings.keys():
            endings[index] = step + 1, policy.plans(index, observation)
        if len(endings) == len(seeds):
            break
        if on_step:
            on_step(step + 1)

    labels = {name: np.array([row[name] for row in notes]) for name in notes[0]}
    return [
        Episode(
            seed=seeds[index],
            setup=setups[index],
            states=states[: length + 1, index].copy(),
            actions=actions[:length, index].copy(),
            notes={name: values[:length, index].copy() for name, values in labels.items()},
            plans=plans,
            commit=commit(),
        )
        for index, (length, plans) in sorted(endings.items())
    ]
