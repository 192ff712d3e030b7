"""A task as a Gymnasium env: a batch of one."""

from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.core.errors import UsageError
from manipkit.envs.spaces import RENDER_MODES, checked_render_mode, space_of
from manipkit.tasks.catalog import make_task
from manipkit.world.task import Arrays, Observation
from manipkit.world.world import World, as_numbers


class TaskEnv(gym.Env):
    """It has no time limit of its own: that belongs to the wrapper that `gym.make` adds."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, env_id: str, render_mode: str | None = "rgb_array", **settings: Any) -> None:
        self.task = make_task(env_id, settings)
        self.world = World(self.task, 1)
        self.render_mode = checked_render_mode(render_mode)
        self.metadata = {**self.metadata, "render_fps": self.task.fps}
        self.observation_space = space_of(self.task.observation)
        self.action_space = space_of(self.task.action)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.world.reset([0], [self.np_random], [options or {}])
        return self._get_obs(), _only_row(self.task.info(self.world.state)) | {"is_success": False}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        task, state, action = self.task, self.world.state, as_numbers(action, "An action")
        if action.shape != task.action.shape:
            raise UsageError(f"The action has shape {action.shape}, not {task.action.shape}.")
        self.world.step(action[None])
        info = _only_row(task.info(state) | task.metrics(state))
        success = info["is_success"] = task.success(state).item()
        return self._get_obs(), task.reward(state).item(), success, False, info

    def render(self) -> Any:
        return self.task.render(self.world.state)[0] if self.render_mode else None

    def _get_obs(self) -> Observation:
        observation = self.task.observe(self.world.state)
        return _only_row(observation) if isinstance(observation, dict) else observation[0]


def _only_row(arrays: Arrays) -> dict[str, Any]:
    """Scalars become Python's own, and arrays that a batch would share become copies."""
    row: dict[str, np.ndarray] = {}
    for name, values in arrays.items():
        if values.ndim == 1:
            row[name] = values.item()
        else:
            row[name] = values[0] if values.base is None else values[0].copy()
    return row
