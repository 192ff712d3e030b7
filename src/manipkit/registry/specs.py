"""Makes Gymnasium's time limit follow the rate at which an env is made.

Gymnasium registers one number of steps for each id, and gives an env no way to correct that. With `fps=100`, the limit
that suits 20 actions a second would end every episode after a fifth of its time. An env cannot keep the time by itself
either, since `gym.make` does not tell it when the user gives a limit of their own.
"""

import dataclasses
import sys
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec


class RateAwareSpec(EnvSpec):
    """The spec of an env whose rate is a keyword. Everyone but Gymnasium's two makers reads the registered limit."""

    @classmethod
    def copy_of(cls, spec: EnvSpec) -> Self:
        """Make the same spec as this one."""
        return cls(**{field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init})

    @property
    def max_episode_steps(self) -> Any:
        """The limit on an episode's steps."""
        caller = sys._getframe(1)
        if vars(self)["max_episode_steps"] == vars(self)["_registered_steps"]:
            if caller.f_code is gym.make.__code__:  # It asks once it has made the env.
                return caller.f_locals["env"].unwrapped.max_episode_steps
            if caller.f_code is gym.make_vec.__code__:  # It asks before that, so the env is left to its own limit.
                return None
        return vars(self)["max_episode_steps"]

    @max_episode_steps.setter
    def max_episode_steps(self, steps: int | None) -> None:
        vars(self)["max_episode_steps"] = steps
        vars(self).setdefault("_registered_steps", steps)
