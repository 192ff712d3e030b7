"""The env under review, and the ways in which checks drive it."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from manipkit.reviewer.snapshots import Trajectory, snapshot_step, take_snapshot
from manipkit.runtime.findings import Findings

LOWEST = -1
"""The level of `Subject.constant_action` at the lower bound of the action space."""
MIDDLE = 0
"""The level halfway between the bounds of the action space."""
HIGHEST = 1
"""The level at the upper bound of the action space."""

_UNBOUNDED_ACTION_LIMIT = 10.0  # This stands in for an infinite bound of a Box.


class SkipCheck(Exception):  # noqa: N818
    """Raised by a check that could not have failed on this env. The message gives the reason, as a clause."""


@dataclass
class Subject:
    """The env under review, and what the checks have found in it so far."""

    make_env: Callable[[], gym.Env]
    """A function that makes a new instance of the env."""
    findings: Findings

    @cached_property
    def env(self) -> gym.Env:
        """The instance that the checks share. A check that needs one with no history calls `fresh_env`."""
        return self.make_env()

    @property
    def time_limit(self) -> int | None:
        """The time limit in steps that the env declares, in its spec or in an attribute, or None."""
        env = self.env
        if env.spec is not None and env.spec.max_episode_steps:
            return env.spec.max_episode_steps
        limit = getattr(env.unwrapped, "max_episode_steps", None)
        if limit:
            return limit
        return getattr(env, "_max_episode_steps", None)  # Gymnasium's TimeLimit wrapper keeps its limit here.

    def fresh_env(self) -> contextlib.closing[gym.Env]:
        """Make a new instance of the env, as a context manager that closes it."""
        return contextlib.closing(self.make_env())

    def random_actions(self, seed: int) -> Iterator[Any]:
        """Return an endless sequence of random actions, which depends on the seed alone."""
        space = copy.deepcopy(self.env.action_space)
        space.seed(seed)
        return (space.sample() for _ in itertools.count())

    def constant_action(self, level: int) -> Any:
        """Return the action that has every component at one level: `LOWEST`, `MIDDLE` or `HIGHEST`."""
        return _action_at_level(self.env.action_space, level)

    def report_once(self, code: str, found: str, expected: object, key: str) -> None:
        """Add a finding about an observation key, unless that key already has one with this code."""
        if not self.findings.has(code, feature=key):
            self.findings.add(code, found, expected, feature=key)


def rollout(env: gym.Env, seed: int | None, actions: Iterable[Any], max_steps: int) -> Trajectory:
    """Reset the env, and step it until the episode ends or `max_steps` have been taken.

    Returns:
        The first observation, and then each step as `snapshot_step` copies it. The infos are left out, since they may
        hold wall-clock times.
    """
    observation = env.reset(seed=seed)[0]
    trajectory = [take_snapshot(observation)]
    for action in itertools.islice(actions, max_steps):
        observation, reward, terminated, truncated, _ = env.step(copy.deepcopy(action))
        trajectory.append(snapshot_step(observation, reward, terminated, truncated))
        if terminated or truncated:
            break
    return trajectory


def _action_at_level(space: spaces.Space, level: int) -> Any:
    if isinstance(space, spaces.Box):
        low = np.where(space.bounded_below, space.low, -_UNBOUNDED_ACTION_LIMIT)
        high = np.where(space.bounded_above, space.high, _UNBOUNDED_ACTION_LIMIT)
        action = low * ((1 - level) / 2) + high * ((1 + level) / 2)
        return action.clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, spaces.Discrete):
        offset = (space.n - 1) * (1 + level) / 2
        return space.start + space.n.dtype.type(offset)
    if isinstance(space, spaces.Dict):
        return {key: _action_at_level(subspace, level) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_action_at_level(subspace, level) for subspace in space)

    # In any other space, each level stands for one fixed sample.
    space = copy.deepcopy(space)
    space.seed(level - LOWEST)
    return space.sample()
