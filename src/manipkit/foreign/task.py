"""Someone else's env as a task, for `collect` and `eval`."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
import pydantic
from PIL import Image

from manipkit.files.privacy import check_nothing_withheld
from manipkit.foreign.env import CPU_CAMERAS, ForeignEnv
from manipkit.foreign.sim import ForeignSim
from manipkit.foreign.spaces import assemble
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.world.dynamics import Dynamics
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays, CameraStream, Observer
from manipkit.world.settings import TaskSettings
from manipkit.world.task import Ending, Outcome, Task


class ForeignSettings(TaskSettings):
    """The keywords of someone else's env."""

    model_config = pydantic.ConfigDict(extra="allow")
    visual_keys = ("render_mode", CPU_CAMERAS)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Take any keywords, since only the env knows them."""
        check_nothing_withheld(keywords)
        return cls(**keywords)


class ForeignTask(Task):
    """Runs an env until the env ends the episode, and takes the env's word on rewards and success.

    Attributes:
        env: What is known of the env.
        averaged_figures: The figures of `summarize` whose mean an evaluation reports.
    """

    settings_type = ForeignSettings
    ending = Ending.BY_ITSELF
    averaged_figures = ("return", "tells_success")

    def __init__(self, name: str, settings: TaskSettings, may_import: bool = True) -> None:
        """Adopt an env by id. If `may_import` is false, the env must be registered already."""
        self.env = ForeignEnv(name, dict(settings), may_import)
        # Settings that are stored without this keyword stand for an env that drew its own images.
        keywords = {key: value for key, value in settings if key != CPU_CAMERAS}
        self.settings = type(settings)(**keywords, **({CPU_CAMERAS: True} if self.env.has_cpu_cameras else {}))
        self.fps = self.env.fps
        self.horizon = self.env.horizon
        self.dynamics = _ForeignDynamics(self.env)
        self.observer = _ForeignObserver(self.env)

    def with_fps(self, fps: int) -> Self:
        """Give the same task with another stated rate, which changes nothing but a dataset's timestamps."""
        task = copy.copy(self)
        vars(task)["fps"] = fps
        return task

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """Give a set-up that holds only the seed, from which the env draws the rest."""
        return np.array((streams.seed,), [("seed", "i8")])

    def instruction(self, setup: np.ndarray) -> str:
        """Give the env's `task_description`, if there is one."""
        return self.env.instruction

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed where the env's info said so."""
        return Outcome(state["success"].copy())

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Give the env's reward."""
        return {"reward": state["reward"].copy()}

    def summarize(self, episode: Episode) -> dict[str, Any]:
        """Give the episode's return, and whether the env ever spoke of success."""
        last_state = episode.states[-1]
        return {name: float(np.nan_to_num(last_state[name], posinf=0, neginf=0)) for name in self.averaged_figures}


class _ForeignDynamics(Dynamics):
    def __init__(self, env: ForeignEnv) -> None:
        self.robot_name = env.name
        self.action = env.action
        self.state_type = env.state_type
        self._env = env

    def make_sim(self, worlds: int) -> ForeignSim:
        return ForeignSim(self._env, worlds)

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Keep actions within the action space, since an env may clip what lies outside without a word."""
        space = self._env.action_space
        if isinstance(space, gym.spaces.Box):
            return actions.clip(space.low, space.high)
        for action in actions.astype(np.int64):
            if action not in space:  # No valid choice is nearer than the rest, so there is nothing to clip to.
                raise UsageError(
                    f"The action {action.tolist()} is not in the action space of {self._env.name}, {space}."
                )
        return actions

    def has_stopped(self, state: np.ndarray) -> np.ndarray:
        return state["ended"].copy()

    def is_sound(self, state: np.ndarray) -> np.ndarray:
        return np.isfinite(state["return"])


class _ForeignObserver(Observer):
    def __init__(self, env: ForeignEnv) -> None:
        self._env = env

    @property
    def signals(self) -> dict[str, Any]:
        return {name: feature.signal for name, feature in self._env.features.items()}

    @property
    def columns(self) -> dict[str, Signal]:
        return self._env.columns

    def observe(self, state: np.ndarray) -> Any:
        """Batch the observations as a vector env would."""
        parts = {feature.path: self._read_feature(name, state) for name, feature in self._env.features.items()}
        return assemble(self._env.observation_space, parts)

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        columns = {name: before[name] for name in self._env.columns}
        for name, values in (columns | {"reward": after["reward"]}).items():
            if not np.isfinite(values).all():
                raise UsageError(f"{self._env.name} gave a {name} that is not finite, which no dataset can hold.")
        return columns

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        streams = {}
        for name, signal in self._env.images.items():
            height, width, _ = signal.shape
            stream_size = size or Size(width // 2 * 2, height // 2 * 2)  # A video's sides must be even.
            streams[name] = CameraStream(stream_size, partial(self._resize_images, name, stream_size))
        return streams

    def _read_feature(self, name: str, state: np.ndarray) -> np.ndarray:
        if name in self._env.columns:
            return state[name].copy()
        if name in self._env.images:
            return self._env.decompress_images(name, state)
        return np.empty((len(state), *self._env.features[name].signal.shape))

    def _resize_images(self, name: str, size: Size, state: np.ndarray) -> np.ndarray:
        images = self._env.decompress_images(name, state)
        return np.array([Image.fromarray(image).resize(size) for image in images])
