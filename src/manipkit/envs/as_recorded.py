"""A batch of worlds that shows just what a task's LeRobot datasets store, as LeRobot's commands run one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manipkit.envs.spaces import batch_space, space_of
from manipkit.envs.vector import TaskVectorEnv
from manipkit.schema.sizes import video_size
from manipkit.storage.dataset_view import DatasetView
from manipkit.tasks.catalog import find
from manipkit.world.observer import Observation
from manipkit.world.running import running_observer


class AsRecorded(TaskVectorEnv):
    """A vector env whose observations are a dataset's features. A world that has ended waits, and costs no time."""

    def __init__(self, name: str, num_envs: int, settings: Mapping[str, Any], size: str | None = None) -> None:
        """Make the worlds of a task.

        Args:
            name: The task's name, as commands take it.
            num_envs: The number of worlds.
            settings: The task's keywords, which may include `max_episode_steps`.
            size: The size of the images in pixels, as "N" or "WxH", or None for a dataset's default.
        """
        super().__init__(find(name).env_id, num_envs, autoreset_mode=AutoresetMode.DISABLED, **settings)
        self._max_episode_steps = self.max_episode_steps  # LeRobot reads the time limit under this name.
        self._view = DatasetView.own(self.task.observer, None if size is None else video_size(size))
        self._observer = running_observer(self.task, self.world.is_running)
        self.single_observation_space = space_of(self._view.signals)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    @property
    def task_description(self) -> str:
        """The instruction, or a line for each world if they differ. LeRobot reads only one text for a whole batch."""
        lines = [" ".join(instruction.splitlines()) for instruction in self.world.instructions()]
        return lines[0] if len(set(lines)) == 1 else "\n".join(lines)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Take one action. LeRobot counts a success at any step, so one that must last is reported only at the end."""
        observation, rewards, terminated, truncated, info = super().step(actions)
        has_ended = terminated | truncated
        info["is_success"] &= has_ended
        if (has_ended & self.world.is_running).any():
            self.world.finish(np.flatnonzero(has_ended))
        return observation, rewards, terminated, truncated, info

    def _observe(self) -> Observation:
        return self._view.observe(self._observer, self.world.state)
