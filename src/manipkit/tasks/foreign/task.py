"""What `collect` and `eval` need of an env that only has spaces."""

import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
import pydantic
from isal import isal_zlib
from PIL import Image

from manipkit.core.callables import describe_exception, importable_env_id
from manipkit.core.errors import UsageError
from manipkit.core.seeding import Streams
from manipkit.core.settings import Settings
from manipkit.core.signals import Signal
from manipkit.core.sizes import Size
from manipkit.tasks.foreign.sim import RENDER, ForeignSim
from manipkit.tasks.foreign.spaces import assembled, features_of, is_picture, signal_of
from manipkit.world.task import LONGEST_EPISODE, Arrays, Feed, Task, Until

_USUAL_FPS = 30
_OUTCOME = [("reward", "f8"), ("return", "f8"), ("ended", "?"), ("success", "?"), ("tells_success", "?")]


class ForeignSettings(Settings):
    model_config = pydantic.ConfigDict(extra="allow")

    @classmethod
    def read(cls, keywords: Mapping[str, Any]) -> Self:
        """Only the env knows them."""
        return cls(**keywords)


class ForeignTask(Task):
    settings_type = ForeignSettings
    reset_options = ()
    looks = ("render_mode",)
    ends_itself = True
    averaged = ("return", "tells_success")

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings, self.robot = name, settings, name
        if (mode := dict(settings).get("render_mode")) not in (None, "rgb_array"):
            raise UsageError(f"The render_mode {mode!r} cannot be recorded. Give rgb_array, or none.")
        with contextlib.closing(self.make_env()) as env:
            self._space, self.features = env.observation_space, features_of(env.observation_space)
            self.action = signal_of(env.action_space, "action")
            self.pictures = {name: signal for name, (_, signal) in self.features.items() if is_picture(signal)}
            if mode:
                self.pictures[RENDER] = self._rendered(env)
            self.fps = max(round(env.metadata.get("render_fps") or _USUAL_FPS), 1)
            self.horizon = min((env.spec and env.spec.max_episode_steps) or LONGEST_EPISODE, LONGEST_EPISODE)
            self.instruction = str(getattr(env.unwrapped, "task_description", None) or f"Play {name}.")
        self.observation = {name: signal for name, (_, signal) in self.features.items()}
        arrays = {name: signal for name, signal in self.observation.items() if name not in self.pictures}
        self.recorded = {name: signal for name, signal in arrays.items() if 0 not in signal.shape}
        fields = [(name, signal.dtype, signal.shape) for name, signal in self.recorded.items()]
        self.state_type = np.dtype([*_OUTCOME, *fields, *((name, "O") for name in self.pictures)])

    @property
    def judged_until(self) -> Until:
        return "horizon"

    def make_env(self) -> gym.Env:
        try:
            return gym.make(importable_env_id(self.name), disable_env_checker=True, **dict(self.settings))
        except Exception as error:
            raise UsageError(f"Could not make {self.name}: {describe_exception(error)}") from error

    def make_sim(self, worlds: int) -> ForeignSim:
        return ForeignSim(self, worlds)

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        return np.array((streams.seed,), [("seed", "i8")])

    def observe(self, state: np.ndarray) -> Any:
        """As a vector env would batch it."""
        return assembled(self._space, {path: self._part(name, state) for name, (path, _) in self.features.items()})

    def rewards(self, state: np.ndarray) -> Arrays:
        return {"reward": state["reward"].copy()}

    def success(self, state: np.ndarray) -> np.ndarray:
        return state["success"].copy()

    def solved(self, state: np.ndarray) -> np.ndarray:
        return self.success(state)

    def aborted(self, state: np.ndarray) -> np.ndarray:
        return state["ended"].copy()

    def valid(self, state: np.ndarray) -> np.ndarray:
        return np.isfinite(state["return"])

    def info(self, state: np.ndarray) -> Arrays:
        return {}

    def metrics(self, state: np.ndarray) -> Arrays:
        return {}

    def measures(self, states: np.ndarray) -> dict[str, float]:
        return {name: float(np.nan_to_num(states[name][-1], posinf=0, neginf=0)) for name in self.averaged}

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        columns = {name: before[name] for name in self.recorded}
        for name, values in (columns | {"reward": after["reward"]}).items():
            if not np.isfinite(values).all():
                raise UsageError(f"{self.name} gave a {name} that is not finite, which no dataset can hold.")
        return columns

    def feeds(self, size: Size | None) -> dict[str, Feed]:
        sizes = {
            name: size or Size(*(side // 2 * 2 for side in each.shape[1::-1])) for name, each in self.pictures.items()
        }
        return {name: Feed(own, partial(self._resized, name, own)) for name, own in sizes.items()}

    def _rendered(self, env: gym.Env) -> Signal:
        try:
            env.reset(seed=0)
            signal = Signal(np.shape(env.render()), "uint8", 0, 255, "RGB", "render()")  # type: ignore[arg-type]
        except Exception as error:
            raise UsageError(f"The render of {self.name} raised {describe_exception(error)}") from error
        if not is_picture(signal):
            raise UsageError(f"The render of {self.name} gave the shape {signal.shape}, and not an RGB picture.")
        return signal

    def _part(self, name: str, state: np.ndarray) -> np.ndarray:
        if name in self.recorded:
            return state[name].copy()
        signal = self.features[name][1]
        return self._unpacked(name, state) if name in self.pictures else np.empty((len(state), *signal.shape))

    def _unpacked(self, name: str, state: np.ndarray) -> np.ndarray:
        content = bytearray().join(map(isal_zlib.decompress, state[name]))
        return np.frombuffer(content, np.uint8).reshape(-1, *self.pictures[name].shape)

    def _resized(self, name: str, size: Size, state: np.ndarray) -> np.ndarray:
        return np.array([Image.fromarray(each).resize(size) for each in self._unpacked(name, state)])
