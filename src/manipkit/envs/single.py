"""A task as a Gymnasium env, which is a batch of one world."""

from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.envs.spaces import sources_of, space_of
from manipkit.runtime.errors import UsageError, check_count
from manipkit.schema.trees import map_leaves
from manipkit.tasks.catalog import default_time_limit, make_task
from manipkit.world.observer import RENDER_MODES, Arrays, Observation, checked_render_mode
from manipkit.world.task import Ending, Task, judge, total_reward
from manipkit.world.world import World, as_numbers

MAX_TIME_LIMIT = 2**62


class TaskEnv(gym.Env):
    """The single env of any task.

    Attributes:
        world: The batch of one world that the env steps.
        observation_signals: The unit, component names, role and frame of each part of an observation.
        observation_sources: For each key of an observation, where a real robot would get the values.
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self, env_id: str, render_mode: str | None = "rgb_array", max_episode_steps: int | None = None, **settings: Any
    ) -> None:
        """Make the task and one world. Users call `gym.make`, which passes its keywords on.

        Args:
            env_id: The Gymnasium id of a registered task.
            render_mode: With "rgb_array", `render` gives an image. With None, `render` gives None.
            max_episode_steps: A time limit that the env keeps by itself, in steps.
            **settings: The task's keywords.
        """
        task = make_task(env_id, settings)
        self.env_id = env_id
        self.world = self._make_world(task)
        self._default_time_limit = default_time_limit(env_id, task)
        self._own_time_limit: int | None = None
        if max_episode_steps is not None:
            self.max_episode_steps = max_episode_steps
        self.render_mode = checked_render_mode(render_mode)
        self.metadata = {**self.metadata, "render_fps": task.fps}
        self.observation_signals = self.task.observer.signals
        self.observation_sources = sources_of(self.observation_signals)
        self.observation_space = space_of(self.observation_signals)
        self.action_space = space_of(task.dynamics.action)

    @property
    def task(self) -> Task:
        """The task that the env runs."""
        return self.world.task

    @property
    def instruction(self) -> str:
        """What the robot should do in the present episode, in words."""
        return self.world.instruction(0)

    @property
    def max_episode_steps(self) -> int:
        """The time limit. Under `gym.make` a wrapper keeps the time, and this limit binds only once it has been set."""
        return self._own_time_limit or self._default_time_limit

    @max_episode_steps.setter
    def max_episode_steps(self, steps: int) -> None:
        check_count("max_episode_steps", steps, 1, MAX_TIME_LIMIT)
        self._own_time_limit = steps

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a new episode, and return the first observation and info."""
        super().reset(seed=seed)
        self.world.reset([0], [self.np_random], [options or {}])
        info = _only_rows(self._state_info())
        return self._get_obs(), info | {"is_success": False}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Take one action, and return the observation, the reward, `terminated`, `truncated` and the info."""
        world = self.world
        task = world.task
        if not isinstance(action, np.ndarray):
            action = as_numbers(action, "An action")
        if action.shape != task.dynamics.action.shape:
            raise UsageError(f"The action has shape {action.shape}, not {task.dynamics.action.shape}.")
        world.step(action[None])

        state = world.state
        outcome = judge(task, state)
        success = outcome.success.item()
        info = _only_rows({**self._state_info(), **outcome.metrics, **outcome.milestones})
        info["is_success"] = success
        terminated = success and task.ending is Ending.ON_SUCCESS
        keeps_time = self.spec is None or self._own_time_limit is not None
        timed_out = keeps_time and world.steps.item() >= self.max_episode_steps
        truncated = timed_out or task.dynamics.has_stopped(state).item()
        return self._get_obs(), total_reward(task, state, outcome).item(), terminated, truncated, info

    def render(self) -> Any:
        """Draw the present state for people, as (height, width, 3) RGB."""
        return self.task.observer.render(self.world.state)[0] if self.render_mode else None

    def _make_world(self, task: Task) -> World:
        return World(task, 1)

    def _state_info(self) -> Arrays:
        return self.task.observer.info(self.world.state)

    def _get_obs(self) -> Observation:
        return map_leaves(_only_row, self.world.task.observer.observe(self.world.state))


def _only_rows(arrays: Arrays) -> dict[str, Any]:
    return {name: _only_row(values) for name, values in arrays.items()}


def _only_row(values: np.ndarray) -> Any:
    """Unbatch an array. Scalars become Python's own, and arrays that a batch would share become copies."""
    if values.ndim == 1:
        return values.item()
    return values[0] if values.flags.writeable else values[0].copy()
