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

from manipkit.reviewer.values import Flat, changed, frozen
from manipkit.runtime.findings import Findings


class Skip(Exception):  # noqa: N818
    """The check could not have failed, for this reason."""


@dataclass
class Subject:
    make: Callable[[], gym.Env]
    findings: Findings

    @cached_property
    def env(self) -> gym.Env:
        """For the checks to share. Those that need an env with no past call `fresh`."""
        return self.make()

    @property
    def limit(self) -> int | None:
        """The time limit that it declares."""
        env = self.env
        limit = (env.spec and env.spec.max_episode_steps) or getattr(env.unwrapped, "max_episode_steps", None)
        return limit or getattr(env, "_max_episode_steps", None)

    def fresh(self) -> contextlib.closing[gym.Env]:
        return contextlib.closing(self.make())

    def random_actions(self, seed: int) -> Iterator[Any]:
        space = copy.deepcopy(self.env.action_space)
        space.seed(seed)
        return (space.sample() for _ in itertools.count())

    def steady_action(self, level: float) -> Any:
        return at_level(self.env.action_space, level)


def at_level(space: spaces.Space, level: float) -> Any:
    """The least action for -1, the middle one for 0, and the greatest for 1."""
    if isinstance(space, spaces.Box):
        low, high = np.where(space.bounded_below, space.low, -10.0), np.where(space.bounded_above, space.high, 10.0)
        return (low * ((1 - level) / 2) + high * ((1 + level) / 2)).clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, spaces.Discrete):
        return space.start + space.n.dtype.type((space.n - 1) * (1 + level) / 2)
    if isinstance(space, spaces.Dict):
        return {key: at_level(part, level) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(at_level(part, level) for part in space)
    space = copy.deepcopy(space)
    space.seed(round(level) + 1)
    return space.sample()


def play(env: gym.Env, seed: int | None, actions: Iterable[Any], steps: int) -> list[Flat]:
    """What one episode returned, from its reset on, for up to `steps`. Not its infos, which may hold clock times."""
    trace = [frozen(env.reset(seed=seed)[0])]
    for action in itertools.islice(actions, steps):
        observation, reward, terminated, truncated, _ = env.step(copy.deepcopy(action))
        trace.append(frozen(observation) | frozen({"reward": reward, "terminated": terminated, "truncated": truncated}))
        if terminated or truncated:
            break
    return trace


def first_difference(trace: list[Flat], other: list[Flat]) -> str | None:
    for step, pair in enumerate(zip(trace, other, strict=False)):
        for key, how in changed(*pair).items():
            return f"{how} in {key} {f'at step {step}' if step else 'at the reset'}"
    return None
