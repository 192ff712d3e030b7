"""Plays episodes with a policy."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manipkit.runtime.provenance import git_commit
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays
from manipkit.world.policy import Policy
from manipkit.world.running import running_observer
from manipkit.world.task import Task, Until, judge
from manipkit.world.world import World


class _End(NamedTuple):
    length: int
    plans: list[dict[str, Any]]


def rollout(
    task: Task,
    policy: Policy,
    seeds: Sequence[int],
    horizon: int,
    until: Until,
    on_step: Callable[[int], Any] | None = None,
    task_name: str = "",
) -> list[Episode]:
    """Play one episode for each seed, as one batch.

    Args:
        task: The task to play.
        policy: The policy that acts.
        seeds: The seed of each episode.
        horizon: The most steps that an episode may take.
        until: Whether an episode ends once it is solved and the policy has finished, or goes on to the horizon.
        on_step: A function that is called after each step but the last, with the number of steps taken.
        task_name: The name that the episodes give their task, if they are to be stored.

    Returns:
        The episodes, in the order of their seeds.
    """
    worlds = len(seeds)
    world = World(task, worlds)
    setups = world.reset_all(seeds)
    start_policy(policy, world, seeds)

    action_signal = task.dynamics.action
    states = np.empty((horizon + 1, worlds), world.state.dtype)
    actions = np.empty((horizon, worlds, *action_signal.shape), action_signal.dtype)
    notes: list[Arrays] = []
    ends: dict[int, _End] = {}

    observer = running_observer(task, world.is_running)
    states[0] = world.state
    observation = policy.see(observer, world.state)
    for length in range(1, horizon + 1):
        actions[length - 1] = world.step_as_stored(policy.act(observation))
        notes.append(policy.notes())
        states[length] = world.state
        observation = policy.see(observer, world.state)

        ended = range(worlds) if length == horizon else _ended_early(task, policy, world.state, until)
        just_ended = [index for index in ended if index not in ends]
        for index in just_ended:
            ends[index] = _End(length, policy.plans(index, observation))
        if len(ends) == worlds:
            break
        if just_ended:
            world.finish(just_ended)
            policy.finish(just_ended)
        if on_step:
            on_step(length)

    labels = {name: np.array([step_notes[name] for step_notes in notes]) for name in notes[0]}
    return [
        Episode(
            task=task_name,
            instruction=world.instruction(index),
            seed=seeds[index],
            setup=setups[index],
            states=states[: end.length + 1, index].copy(),
            actions=actions[: end.length, index].copy(),
            notes={name: values[: end.length, index].copy() for name, values in labels.items()},
            plans=end.plans,
            commit=git_commit(),
        )
        for index, end in sorted(ends.items())
    ]


def start_policy(policy: Policy, world: World, seeds: Sequence[int]) -> None:
    """Tell a policy that every world has just started the episode of its seed."""
    policy.reset(np.ones(world.size, bool))
    policy.begin(seeds, world.instructions().tolist())


def _ended_early(task: Task, policy: Policy, state: np.ndarray, until: Until) -> list[int]:
    has_ended = task.dynamics.has_stopped(state)
    if until == "solved":
        is_solved = judge(task, state).solved
        if is_solved.any():
            has_ended = has_ended | (is_solved & policy.is_finished(state))
    return has_ended.nonzero()[0].tolist()
