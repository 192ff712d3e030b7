"""A task that shows just what its LeRobot datasets store, for policies that were trained on those."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.envs.single import TaskEnv
from manipkit.envs.spaces import space_of
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import video_size
from manipkit.tasks.catalog import find

_PREFIX = "observation."


class AsRecorded(TaskEnv):
    """Its keys are those that LeRobot maps to the datasets' features. It has no place for depth."""

    def __init__(self, name: str, settings: Mapping[str, Any], size: str | None = None) -> None:
        entry = find(name)
        super().__init__(entry.env_id, **{"max_episode_steps": entry.max_episode_steps, **settings})
        task, feeds = self.task, self.task.camera_streams(None if size is None else video_size(size))
        self.task_description, self._max_episode_steps = task.instruction, self.max_episode_steps
        self._feeds = {name: feed for name, feed in feeds.items() if not feed.farthest_m}
        pictures = {name: Signal.picture(feed.size, "a camera") for name, feed in self._feeds.items()}
        vectors = {
            name: Signal.vector(each.names or (), each.unit, each.source).single_precision()
            for name, each in task.recorded.items()
        }
        self.observation_space: gym.Space = space_of(_keyed(vectors, pictures))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """LeRobot counts a success at any step, so one that must last is reported only at the end."""
        observation, reward, terminated, truncated, info = super().step(action)
        info["is_success"] = info["is_success"] and (terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _get_obs(self) -> Any:
        state = self.world.state
        vectors = {name: values[0].astype(np.float32) for name, values in self.task.record(state, state).items()}
        return _keyed(vectors, {name: feed.draw(state)[0] for name, feed in self._feeds.items()})


def _keyed(vectors: dict[str, Any], pictures: dict[str, Any]) -> dict[str, Any]:
    keyed = {
        "agent_pos" if name == "observation.state" else name.removeprefix(_PREFIX): each
        for name, each in vectors.items()
        if name != "next_goal"
    }
    cameras = {name.removeprefix(f"{_PREFIX}images."): each for name, each in pictures.items()}
    return keyed | ({"pixels": pictures.get(f"{_PREFIX}image", cameras)} if pictures else {})
