"""An env that shows just what a task's LeRobot datasets store, for policies that were trained on those."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.envs.single import TaskEnv
from manipkit.envs.spaces import space_of
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import video_size
from manipkit.storage.tasks import example_instruction
from manipkit.tasks.catalog import find

_SINGLE_IMAGE = "observation.image"
_COLUMNS_OF_THE_NEXT_STEP = ("next_goal",)


class AsRecorded(TaskEnv):
    """A single env whose observation has the keys that LeRobot maps to a dataset's features, and no depth.

    Attributes:
        task_description: The present episode's instruction, under the name that LeRobot reads.
    """

    def __init__(self, name: str, settings: Mapping[str, Any], size: str | None = None) -> None:
        """Make the env of a task.

        Args:
            name: The task's name, as commands take it.
            settings: The task's keywords, which may include `max_episode_steps`.
            size: The size of the images in pixels, as "N" or "WxH", or None for a dataset's default.
        """
        entry = find(name)
        super().__init__(entry.env_id, **settings)
        self.task_description = example_instruction(self.task)
        self._max_episode_steps = self.max_episode_steps

        observer = self.task.observer
        streams = observer.camera_streams(None if size is None else video_size(size))
        self._color_streams = {name: stream for name, stream in streams.items() if not stream.max_depth_m}
        images = {name: Signal.image(stream.size, "a camera") for name, stream in self._color_streams.items()}
        vectors = {
            name: Signal.vector(signal.names or (), signal.unit, signal.source).as_float32()
            for name, signal in observer.columns.items()
        }
        self.observation_space: gym.Space = space_of(_with_lerobot_keys(vectors, images))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start a new episode, and set `task_description` to the episode's instruction."""
        observation, info = super().reset(seed=seed, options=options)
        self.task_description = self.instruction
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one action. LeRobot counts a success at any step, so one that must last is reported only at the end."""
        observation, reward, terminated, truncated, info = super().step(action)
        # The plug-in's one id stands for every task, so Gymnasium sets no time limit on it.
        truncated = truncated or self.world.steps.item() >= self._max_episode_steps
        info["is_success"] = info["is_success"] and (terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _get_obs(self) -> Any:
        state = self.world.state
        columns = self.task.observer.record(state, state)
        vectors = {name: values[0].astype(np.float32) for name, values in columns.items()}
        images = {name: stream.draw(state)[0] for name, stream in self._color_streams.items()}
        return _with_lerobot_keys(vectors, images)


def _with_lerobot_keys(vectors: dict[str, Any], images: dict[str, Any]) -> dict[str, Any]:
    """Turn a dataset's feature names into the keys that LeRobot expects of an env."""
    observation = {}
    for name, vector in vectors.items():
        if name == "observation.state":
            observation["agent_pos"] = vector
        elif name not in _COLUMNS_OF_THE_NEXT_STEP:
            observation[name.removeprefix("observation.")] = vector
    if _SINGLE_IMAGE in images:
        observation["pixels"] = images[_SINGLE_IMAGE]
    elif images:
        observation["pixels"] = {name.removeprefix("observation.images."): image for name, image in images.items()}
    return observation
