"""A batch of someone's envs. A state is what an env last returned."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from manipkit.foreign.spaces import part_at
from manipkit.runtime.callables import describe_exception
from manipkit.runtime.errors import UsageError

if TYPE_CHECKING:
    from manipkit.foreign.task import ForeignTask

RENDER = "observation.images.render"


class ForeignSim:
    def __init__(self, task: ForeignTask, worlds: int) -> None:
        self._task, self.state = task, np.zeros(worlds, task.state_type)
        self._envs = [task.make_env() for _ in range(worlds)]
        weakref.finalize(self, _close, self._envs)

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        self.state[worlds] = np.zeros((), self.state.dtype)
        for world, seed in zip(worlds, setups["seed"].tolist(), strict=True):
            self._take(world, self._call(world, "reset", seed=seed)[0])

    def step(self, commands: np.ndarray) -> None:
        """An env that has ended is left alone."""
        for world in np.flatnonzero(~self.state["ended"]).tolist():
            action = commands[world].astype(self._task.action.dtype)
            observation, reward, terminated, truncated, info = self._call(
                world, "step", action if action.ndim else action[()]
            )
            if np.size(reward) != 1:
                raise UsageError(f"{self._task.name} gave a reward of shape {np.shape(reward)}, and not one number.")
            state, success, reward = self.state[world], _success(info), np.asarray(reward).item()
            state["reward"], state["ended"] = reward, terminated or truncated
            state["return"] += reward
            state["success"], state["tells_success"] = bool(success), state["tells_success"] or success is not None
            self._take(world, observation)

    def resume(self, states: np.ndarray) -> None:
        raise UsageError("Someone else's env cannot be put into a stored state.")

    def snapshot(self) -> Any:
        raise UsageError("The state of someone else's env cannot be saved.")

    def restore(self, snapshot: Any) -> None:
        raise UsageError("The state of someone else's env cannot be restored.")

    def _take(self, world: int, observation: Any) -> None:
        task = self._task
        values = {name: part_at(observation, path) for name, (path, _) in task.features.items()}
        values |= {RENDER: self._call(world, "render")} if RENDER in task.pictures else {}
        for name, value in values.items():
            signal = task.pictures.get(name) or task.features[name][1]
            if np.shape(value) != signal.shape:
                raise UsageError(f"{task.name} gave {name} of shape {np.shape(value)}, and not {signal.shape}.")
            if name in task.pictures:
                self.state[world][name] = task.packed(name, np.asarray(value, np.uint8))
            elif name in task.recorded:
                self.state[world][name] = value

    def _call(self, world: int, method: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return getattr(self._envs[world], method)(*arguments, **keywords)
        except Exception as error:
            raise UsageError(f"The {method} of {self._task.name} raised {describe_exception(error)}") from error


def _success(info: Mapping[str, Any]) -> Any:
    return info.get("is_success", info.get("success"))


def _close(envs: list[gym.Env]) -> None:
    for env in envs:
        env.close()
