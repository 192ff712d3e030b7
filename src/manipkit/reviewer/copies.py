"""The `copies` check: whether the observations and infos that an env returns are the caller's to keep.

An env that returns a view of its state, or reuses a buffer, silently corrupts every replay buffer that stores them.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from manipkit.reviewer.snapshots import Snapshot, differences, take_snapshot
from manipkit.reviewer.subject import SkipCheck, Subject

_EPISODES = 2
_STEPS_PER_EPISODE = 10


class _ReturnedValue(NamedTuple):
    """An observation or an info, with a snapshot from the moment that it was returned."""

    method: str
    """The method that returned the value: `reset` or `step`."""
    value: Any
    """The very object that the env returned."""
    key: str
    """The prefix of the snapshot's keys."""
    snapshot: Snapshot


def check_copies(subject: Subject) -> None:
    """Keep what the env returns over two short episodes, and check that none of it changes afterwards."""
    returned_values = _collect_returned_values(subject)
    for returned in returned_values:
        current = take_snapshot(returned.value, returned.key)
        for key, difference in differences(returned.snapshot, current).items():
            found = f"{difference} in what an earlier {returned.method} had returned"
            subject.report_once("copies-reused", found, "no change", key)

    if not any(_could_change(returned.value) for returned in returned_values):
        raise SkipCheck("the env returns no array, list or dict that a later call could change")


def _collect_returned_values(subject: Subject) -> list[_ReturnedValue]:
    env = subject.env
    returned_values = []

    def keep(method: str, observation: Any, info: Any) -> None:
        returned_values.append(_ReturnedValue(method, observation, "", take_snapshot(observation)))
        returned_values.append(_ReturnedValue(method, info, "info", take_snapshot(info, "info")))

    for seed in range(_EPISODES):
        observation, info = env.reset(seed=seed)
        keep("reset", observation, info)
        for action in itertools.islice(subject.random_actions(seed), _STEPS_PER_EPISODE):
            observation, _, terminated, truncated, info = env.step(action)
            keep("step", observation, info)
            if terminated or truncated:
                break
    return returned_values


def _could_change(value: Any) -> bool:
    if isinstance(value, dict):
        return len(value) > 0
    return isinstance(value, np.ndarray | list)
