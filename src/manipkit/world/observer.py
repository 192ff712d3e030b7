"""What policies, datasets and people see of a task's worlds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size

RENDER_MODES = ["rgb_array"]
"""The values of Gymnasium's `render_mode` that `Observer.render` serves."""

Arrays = dict[str, np.ndarray]
"""Arrays by name."""
Observation = np.ndarray | dict[str, Any]
"""An array, or a tree of dicts with arrays as the leaves."""


class CameraStream(NamedTuple):
    """One stream of images that datasets store."""

    size: Size
    draw: Callable[[np.ndarray], np.ndarray]
    """A function from a batch of states to a batch of images."""
    max_depth_m: float | None = None
    """The far end of a depth stream's range, in metres, or None for a colour stream."""
    film: Callable[[np.ndarray], Iterator[np.ndarray]] | None = None
    """A function that yields the images of an episode's states in turn, if that is faster than `draw` in batches."""


class Observer(ABC):
    """Maps batches of states to observations, dataset columns and images.

    Every array that an observer returns is the caller's to keep, and never a view of the state.
    """

    image_size: Size | None = None
    """The default size of a dataset's images, or None if each camera has its own."""
    records_subtasks = False
    """Whether a dataset labels each row with the subtask that the policy noted."""

    @property
    @abstractmethod
    def signals(self) -> Signal | dict[str, Any]:
        """The description of an observation: a signal, or a tree of dicts with signals as its leaves."""

    @property
    @abstractmethod
    def columns(self) -> dict[str, Signal]:
        """The vectors that a dataset stores beside actions, rewards and images, by feature name."""

    @abstractmethod
    def observe(self, state: np.ndarray) -> Observation:
        """Give the observation of each world, in the form that `signals` describes."""

    def observe_without_images(self, state: np.ndarray) -> Observation:
        """Give at least the vectors of `observe`, in the same places. This need not draw anything."""
        return self.observe(state)

    @abstractmethod
    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        """Give the values of `columns`, with a row for each step from a state in `before` to that in `after`."""

    def info(self, state: np.ndarray) -> Arrays:
        """Give what an env's `info` shows of each world, beside the task's outcome."""
        return {}

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        """List the images that a dataset stores, by feature name, at this size or else at their own."""
        return {}

    def render(self, state: np.ndarray) -> np.ndarray:
        """Draw each world for people, as (worlds, height, width, 3) RGB."""
        raise UsageError("This task cannot be drawn.")


def checked_render_mode(mode: str | None) -> str | None:
    """Return None or one of `RENDER_MODES` as given, and raise a `UsageError` for any other mode."""
    if mode is not None and mode not in RENDER_MODES:
        raise unknown_name_error("render_mode", mode, RENDER_MODES)
    return mode
