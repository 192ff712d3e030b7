"""A batch of instances of someone else's env. A state is what an instance last returned."""

import weakref
from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.foreign.env import RENDER_FEATURE, ForeignEnv
from manipkit.foreign.spaces import part_at
from manipkit.runtime.callables import reporting_errors
from manipkit.runtime.errors import UsageError


class ForeignSim:
    """Steps one instance for each world, and closes them all when the sim is garbage-collected."""

    def __init__(self, env: ForeignEnv, worlds: int) -> None:
        self.state = np.zeros(worlds, env.state_type)
        self._env = env
        self._instances = [env.make() for _ in range(worlds)]
        weakref.finalize(self, _close, self._instances)

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        """Reset these worlds' instances with the seeds of their set-ups."""
        self.state[worlds] = np.zeros((), self.state.dtype)
        for world, seed in zip(worlds, setups["seed"].tolist(), strict=True):
            observation, *_ = self._call(world, "reset", seed=seed)
            self._store_observation(world, observation)

    def step(self, commands: np.ndarray) -> None:
        """Step every instance whose episode has not ended."""
        for world in np.flatnonzero(~self.state["ended"]).tolist():
            action = commands[world].astype(self._env.action.dtype)
            if action.ndim == 0:
                action = action[()]
            observation, reward, terminated, truncated, info = self._call(world, "step", action)
            if np.size(reward) != 1:
                raise UsageError(f"{self._env.name} gave a reward of shape {np.shape(reward)}, and not one number.")
            reward = np.asarray(reward).item()
            success = info.get("is_success", info.get("success"))

            state = self.state[world]
            state["reward"] = reward
            state["return"] += reward
            state["ended"] = terminated or truncated
            state["success"] = bool(success)
            state["tells_success"] |= success is not None
            self._store_observation(world, observation)

    def suspend(self, worlds: np.ndarray) -> None:
        """Do nothing, since an episode that has ended is not stepped anyway."""

    def set_state(self, states: np.ndarray) -> None:
        """Refuse, since an env's own state is hidden."""
        raise UsageError("Someone else's env cannot be put into a stored state.")

    def snapshot(self) -> Any:
        """Refuse, since an env's own state is hidden."""
        raise UsageError("The state of someone else's env cannot be saved.")

    def restore(self, snapshot: Any) -> None:
        """Refuse, since an env's own state is hidden."""
        raise UsageError("The state of someone else's env cannot be restored.")

    def _store_observation(self, world: int, observation: Any) -> None:
        env = self._env
        arrays = {name: part_at(observation, feature.path) for name, feature in env.features.items()}
        if RENDER_FEATURE in env.images:
            arrays[RENDER_FEATURE] = self._call(world, "render")
        for name, array in arrays.items():
            signal = env.images.get(name) or env.features[name].signal
            if np.shape(array) != signal.shape:
                raise UsageError(f"{env.name} gave {name} of shape {np.shape(array)}, and not {signal.shape}.")
            if name in env.images:
                self.state[world][name] = env.compress_image(name, np.asarray(array, np.uint8))
            elif name in env.columns:
                self.state[world][name] = array

    def _call(self, world: int, method: str, *arguments: Any, **keywords: Any) -> Any:
        with reporting_errors(f"The {method} of {self._env.name} raised"):
            return getattr(self._instances[world], method)(*arguments, **keywords)


def _close(instances: list[gym.Env]) -> None:
    for instance in instances:
        instance.close()
