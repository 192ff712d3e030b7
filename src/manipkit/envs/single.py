"""A task as a Gymnasium env: a batch of one."""

from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.envs.spaces import RENDER_MODES, checked_render_mode, sources_of, space_of
from manipkit.runtime.errors import UsageError, check_count
from manipkit.schema.trees import map_leaves
from manipkit.tasks.catalog import entry_of, make_task
from manipkit.world.task import Observation
from manipkit.world.world import World, as_numbers


class TaskEnv(gym.Env):
    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self, env_id: str, render_mode: str | None = "rgb_array", max_episode_steps: int | None = None, **settings: Any
    ) -> None:
        self.env_id, self.task = env_id, make_task(env_id, settings)
        self.world = self._make_world()
        self._default_limit = entry_of(env_id).max_episode_steps
        self._own_limit: int | None = None
        if max_episode_steps is not None:
            self.max_episode_steps = max_episode_steps
        self.observation_sources = sources_of(self.task.observation)
        self.render_mode = checked_render_mode(render_mode)
        self.metadata = {**self.metadata, "render_fps": self.task.fps}
        self.observation_space = space_of(self.task.observation)
        self.action_space = space_of(self.task.action)

    @property
    def max_episode_steps(self) -> int:
        """Under `gym.make` the limit belongs to its wrapper, and this one binds only once it has been set."""
        return self._own_limit or self._default_limit

    @max_episode_steps.setter
    def max_episode_steps(self, steps: int) -> None:
        check_count("max_episode_steps", steps, 1, 2**62)
        self._own_limit = steps

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.world.reset([0], [self.np_random], [options or {}])
        return self._get_obs(), map_leaves(_only_row, self.task.info(self.world.state)) | {"is_success": False}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        task, state, action = self.task, self.world.state, as_numbers(action, "An action")
        if action.shape != task.action.shape:
            raise UsageError(f"The action has shape {action.shape}, not {task.action.shape}.")
        self.world.step(action[None])
        info = map_leaves(_only_row, task.info(state) | task.metrics(state))
        success = info["is_success"] = task.success(state).item()
        timed_out = (self.spec is None or self._own_limit is not None) and self.world.steps[0] >= self.max_episode_steps
        return (
            self._get_obs(),
            task.reward(state).item(),
            success and task.ends_on_success,
            bool(timed_out or task.aborted(state)[0]),
            info,
        )

    def render(self) -> Any:
        return self.task.render(self.world.state)[0] if self.render_mode else None

    def _make_world(self) -> World:
        return World(self.task, 1)

    def _get_obs(self) -> Observation:
        return map_leaves(_only_row, self.task.observe(self.world.state))


def _only_row(values: np.ndarray) -> Any:
    """Scalars become Python's own, and arrays that a batch would share become copies."""
    if values.ndim == 1:
        return values.item()
    return values[0] if values.flags.writeable else values[0].copy()
