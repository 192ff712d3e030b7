"""What `collect` and `eval` need of an env that only has spaces."""

import contextlib
import math
import numbers
import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
import pydantic
from isal import isal_zlib
from PIL import Image

from manipkit.files.local_paths import is_local_path, without_local_paths
from manipkit.files.privacy import WITHHELD, private_keywords, refuse_withheld
from manipkit.foreign.sim import RENDER, ForeignSim
from manipkit.foreign.spaces import assembled, features_of, is_picture, signal_of
from manipkit.runtime.callables import describe_exception, importable_env_id
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.schema.settings import Settings
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.world.task import LONGEST_EPISODE, Arrays, CameraStream, Task, Until

_OUTCOME = [("reward", "f8"), ("return", "f8"), ("ended", "?"), ("success", "?"), ("tells_success", "?")]


class ForeignSettings(Settings):
    model_config = pydantic.ConfigDict(extra="allow")

    @classmethod
    def read(cls, keywords: Mapping[str, Any]) -> Self:
        """Only the env knows them."""
        refuse_withheld(keywords)
        return cls(**keywords)


class ForeignTask(Task):
    settings_type = ForeignSettings
    reset_options = ()
    looks = ("render_mode",)
    ends_itself = True
    averaged = ("return", "tells_success")

    def __init__(self, name: str, settings: Settings, may_import: bool = True) -> None:
        """Unless it `may_import`, the env must be registered already. A name that a dataset gives may not."""
        self.name, self.settings, self.robot = name, settings, name
        self._may_import = may_import
        if (mode := dict(settings).get("render_mode")) not in (None, "rgb_array"):
            raise UsageError(f"The render_mode {mode!r} cannot be recorded. Give rgb_array, or none.")
        with contextlib.closing(self.make_env()) as env:
            self._space, self.features = env.observation_space, features_of(env.observation_space)
            self.action = signal_of(env.action_space, "action")
            self._action_space = env.action_space
            self.pictures = {name: signal for name, (_, signal) in self.features.items() if is_picture(signal)}
            if mode:
                self.pictures[RENDER] = self._rendered(env)
            self.fps = _rate_of(env)
            self.horizon = min((env.spec and env.spec.max_episode_steps) or LONGEST_EPISODE, LONGEST_EPISODE)
            self.instruction = _shareable(getattr(env.unwrapped, "task_description", None) or f"Play {name}.", settings)
        self.observation = {name: signal for name, (_, signal) in self.features.items()}
        arrays = {name: signal for name, signal in self.observation.items() if name not in self.pictures}
        self.recorded = {name: signal for name, signal in arrays.items() if 0 not in signal.shape}
        fields = [(name, signal.dtype, signal.shape) for name, signal in self.recorded.items()]
        self.state_type = np.dtype([*_OUTCOME, *fields, *((name, "O") for name in self.pictures)])

    @property
    def judged_until(self) -> Until:
        return "horizon"

    def make_env(self) -> gym.Env:
        module, _, registered_id = self.name.rpartition(":")
        try:
            env_id = importable_env_id(self.name) if self._may_import else registered_id
            return gym.make(env_id, disable_env_checker=True, **dict(self.settings))
        except Exception as error:
            if isinstance(error, gym.error.UnregisteredEnv) and not self._may_import:
                guess = module or ("/" in registered_id and registered_id.partition("/")[0]) or "MODULE"
                raise UsageError(
                    f"The dataset is of the env {self.name!r}, which is not registered, and nothing is imported on a "
                    f"dataset's word. If you trust the module that registers it, name it with --import {guess!r}."
                ) from None
            raise UsageError(f"Could not make {self.name}: {describe_exception(error)}") from error

    def takes_large_seeds(self) -> bool:
        """Whether it can be reset with a seed of more than 32 bits, which NumPy's RandomState cannot."""
        with contextlib.closing(self.make_env()) as env:
            try:
                env.reset(seed=2**52)
            except Exception:
                return False
        return True

    def obeyed(self, actions: np.ndarray) -> np.ndarray:
        """An env may clip what lies outside its action space without a word, so it is sent nothing that does."""
        space = self._action_space
        if isinstance(space, gym.spaces.Box):
            return actions.clip(space.low, space.high)
        for action in actions.astype(np.int64):
            if action not in space:  # No other choice is nearer to it than the rest, so there is nothing to clip to.
                raise UsageError(f"The action {action.tolist()} is not in the action space of {self.name}, {space}.")
        return actions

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

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        sizes = {
            name: size or Size(*(side // 2 * 2 for side in each.shape[1::-1])) for name, each in self.pictures.items()
        }
        return {name: CameraStream(own, partial(self._resized, name, own)) for name, own in sizes.items()}

    def packed(self, name: str, picture: np.ndarray) -> bytes:
        """Compress a picture for a state to hold, since an episode of them may not fit in memory."""
        height, width, _ = self.pictures[name].shape
        if picture.shape[:2] != (height, width):
            picture = np.asarray(Image.fromarray(picture).resize((width, height)))
        return isal_zlib.compress(picture.tobytes(), 1)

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


def _shareable(instruction: object, settings: Settings) -> str:
    """An env may build its description from its keywords."""
    text = str(instruction)
    keywords = dict(settings)
    for value in (keywords[name] for name in private_keywords(keywords)):
        if isinstance(value, str | os.PathLike) and is_local_path(str(value)):
            text = text.replace(str(value), WITHHELD)
    return without_local_paths(text)


def _rate_of(env: gym.Env) -> int:
    """Find how many steps it takes in a second, or 0 if it does not say.

    Some envs call their physics substep `dt`, and then `render_fps` is the rate. Others draw at a rate that has
    nothing to do with their steps, and then `dt` is the step.
    """
    render_fps = env.metadata.get("render_fps") or 0
    step_s = getattr(env.unwrapped, "dt", None)
    if not isinstance(step_s, numbers.Real) or not 0 < float(step_s) < math.inf:
        return max(round(render_fps), 1) if render_fps else 0
    rate = 1 / float(step_s)
    substeps = rate / render_fps if render_fps else 0
    is_substep = substeps > 1.5 and math.isclose(substeps, round(substeps), rel_tol=0.01)
    return max(round(render_fps if is_substep else rate), 1)
