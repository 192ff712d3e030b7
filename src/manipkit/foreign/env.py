"""Makes someone else's env, and finds out the env's observations and rate."""

import contextlib
import math
import numbers
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from isal import isal_zlib
from PIL import Image

from manipkit.files.local_paths import is_local_path, without_local_paths
from manipkit.files.privacy import WITHHELD, private_keywords
from manipkit.foreign.spaces import features_of, is_image, signal_of
from manipkit.registry.entries import MAX_EPISODE_STEPS
from manipkit.runtime.callables import describe_exception, importable_env_id
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import FOR_DRAWING, has_recent_mujoco
from manipkit.schema.signals import Signal

RENDER_FEATURE = "observation.images.render"
CPU_CAMERAS = "cpu_cameras"
"""The one keyword that is manipkit's and not the env's. Unless it is false, manipkit draws a MuJoCo env itself."""

_OUTCOME_FIELDS = [("reward", "f8"), ("return", "f8"), ("ended", "?"), ("success", "?"), ("tells_success", "?")]
_LARGE_SEED = 2**52


class ForeignEnv:
    """What is known of someone else's env from one instance, and how to make more.

    Attributes:
        name: The env's id, as the user gave it.
        features: Each array of the env's observation, by feature name.
        images: The features that are images, and `render()` too if the keywords ask for that.
        columns: The other features, apart from empty ones.
        state_type: A record of all that the env last returned, with the images compressed.
        fps: The number of steps in a second, or 0 if the env does not say.
        has_cpu_cameras: Whether `render()` is that of `CpuCameras`.
    """

    def __init__(self, name: str, keywords: Mapping[str, Any], may_import: bool) -> None:
        """Make one instance of the env. If `may_import` is false, as for a dataset's env, the id must be registered."""
        self.name = name
        self._keywords = {key: value for key, value in keywords.items() if key != CPU_CAMERAS}
        self._may_import = may_import
        render_mode = keywords.get("render_mode")
        if render_mode not in (None, "rgb_array"):
            raise UsageError(f"The render_mode {render_mode!r} cannot be recorded. Give rgb_array, or none.")

        wants_cpu_cameras = keywords.get(CPU_CAMERAS, True)
        if not isinstance(wants_cpu_cameras, bool):
            raise UsageError(f"The setting {CPU_CAMERAS} cannot be {wants_cpu_cameras!r:.80}. Give true or false.")

        with contextlib.closing(self._make_plain()) as env:
            self.has_cpu_cameras = bool(render_mode) and wants_cpu_cameras and _can_draw(env)
            self.observation_space = env.observation_space
            self.action_space = env.action_space
            self.features = features_of(env.observation_space)
            self.action = signal_of(env.action_space, "action")
            signals = {name: feature.signal for name, feature in self.features.items()}
            self.images = {name: signal for name, signal in signals.items() if is_image(signal)}
            if render_mode:
                self.images[RENDER_FEATURE] = self._describe_render(self._with_cameras(env))
            self.fps = _steps_per_second(env)
            time_limit = env.spec.max_episode_steps if env.spec else None
            self.horizon = min(time_limit or MAX_EPISODE_STEPS, MAX_EPISODE_STEPS)
            description = getattr(env.unwrapped, "task_description", None) or f"Play {name}."
            self.instruction = _without_private_paths(str(description), keywords)

        self.columns = {name: signal for name, signal in signals.items() if not is_image(signal) and all(signal.shape)}
        column_fields = [(name, signal.dtype, signal.shape) for name, signal in self.columns.items()]
        image_fields = [(name, "O") for name in self.images]
        self.state_type = np.dtype([*_OUTCOME_FIELDS, *column_fields, *image_fields])

    def make(self) -> gym.Env:
        """Make a new instance of the env."""
        return self._with_cameras(self._make_plain())

    def _with_cameras(self, env: gym.Env) -> gym.Env:
        if not self.has_cpu_cameras:
            return env
        from manipkit.foreign.cameras import CpuCameras

        return CpuCameras(env)

    def _make_plain(self) -> gym.Env:
        _, _, registered_id = self.name.rpartition(":")
        try:
            env_id = importable_env_id(self.name) if self._may_import else registered_id
            return gym.make(env_id, disable_env_checker=True, **self._keywords)
        except Exception as error:
            if isinstance(error, gym.error.UnregisteredEnv) and not self._may_import:
                raise UsageError(
                    f"The dataset is of the env {self.name!r}, which is not registered, and nothing is imported on a "
                    "dataset's word. If you trust the module that registers it, name it with "
                    f"--import {self._guess_module()!r}."
                ) from None
            raise UsageError(f"Could not make {self.name}: {describe_exception(error)}") from error

    def takes_large_seeds(self) -> bool:
        """Say whether the env can be reset with a seed of more than 32 bits, which NumPy's RandomState cannot."""
        with contextlib.closing(self.make()) as env:
            try:
                env.reset(seed=_LARGE_SEED)
            except Exception:
                return False
        return True

    def compress_image(self, name: str, image: np.ndarray) -> bytes:
        """Compress an RGB image for a state to hold, since an episode of them may not fit in memory."""
        height, width, _ = self.images[name].shape
        if image.shape[:2] != (height, width):
            image = np.asarray(Image.fromarray(image).resize((width, height)))
        return isal_zlib.compress(image.tobytes(), 1)

    def decompress_images(self, name: str, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, height, width, 3) images that a batch of states holds."""
        pixels = bytearray().join(map(isal_zlib.decompress, state[name]))
        return np.frombuffer(pixels, np.uint8).reshape(-1, *self.images[name].shape)

    def _guess_module(self) -> str:
        module, _, registered_id = self.name.rpartition(":")
        if module:
            return module
        namespace, _, _ = registered_id.rpartition("/")
        return namespace or "MODULE"

    def _describe_render(self, env: gym.Env) -> Signal:
        try:
            env.reset(seed=0)
            shape = np.shape(env.render())  # type: ignore[arg-type]
        except Exception as error:
            raise UsageError(f"The render of {self.name} raised {describe_exception(error)}") from error
        signal = Signal(shape, "uint8", low=0, high=255, unit="RGB", source="render()")
        if not is_image(signal):
            raise UsageError(f"The render of {self.name} gave the shape {shape}, and not an RGB image.")
        return signal


def _can_draw(env: gym.Env) -> bool:
    """Say whether manipkit's renderer can draw an env. If it is a MuJoCo env that it cannot draw, warn of why not."""
    if "mujoco" not in sys.modules or not has_recent_mujoco(FOR_DRAWING):
        return False
    from manipkit.foreign.cameras import CpuCameras, has_mujoco_model

    if not has_mujoco_model(env):
        return False
    try:
        CpuCameras(env, width=1, height=1).render()
    except UsageError as error:
        warnings.warn(f"The env draws its own images, which needs GL. {error}", stacklevel=1)
        return False
    return True


def _without_private_paths(instruction: str, keywords: Mapping[str, Any]) -> str:
    """Make an instruction fit to share, since an env may build the instruction from the keywords."""
    for name in private_keywords(keywords):
        value = keywords[name]
        if isinstance(value, str | os.PathLike) and is_local_path(str(value)):
            instruction = instruction.replace(str(value), WITHHELD)
    return without_local_paths(instruction)


def _steps_per_second(env: gym.Env) -> int:
    """Find how many steps an env takes in a second, or 0 if the env does not say.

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
