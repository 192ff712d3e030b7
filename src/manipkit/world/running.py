"""Spares the cameras of the worlds whose episodes have ended, while the rest of their batch goes on."""

from functools import partial
from typing import Any, cast

import numpy as np

from manipkit.schema.sizes import Size
from manipkit.schema.trees import map_leaves
from manipkit.world.observer import CameraStream, Observation, Observer
from manipkit.world.task import Ending, Task


class RunningObserver:
    """Stands in for an observer, and observes only the worlds that are running.

    Batches keep their size, since a policy may remember each row.
    An ended world shows black images, and the vectors of a world that is running, which any policy can take.
    """

    def __init__(self, observer: Observer, is_running: np.ndarray) -> None:
        """Take a (worlds,) mask, which the caller keeps up to date."""
        self._observer = observer
        self._is_running = is_running

    def __getattr__(self, name: str) -> Any:
        """Leave all else to the whole batch's observer."""
        return getattr(self._observer, name)

    def observe(self, state: np.ndarray) -> Observation:
        """Give a row for each world."""
        return self._for_all_worlds(self._observer.observe, state)

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        """List streams that draw only the running worlds."""
        return {
            name: stream._replace(draw=partial(self._for_all_worlds, stream.draw))
            for name, stream in self._observer.camera_streams(size).items()
        }

    def _for_all_worlds(self, observe: Any, state: np.ndarray) -> Any:
        is_running = self._is_running
        if is_running.all() or not is_running.any():
            return observe(state)

        def fill_up(rows: np.ndarray) -> np.ndarray:
            batch = np.zeros((len(state), *rows.shape[1:]), rows.dtype)
            batch[is_running] = rows
            is_image = rows.ndim == 4
            if not is_image:
                batch[~is_running] = rows[0]
            return batch

        return map_leaves(fill_up, observe(state[is_running]))


def running_observer(task: Task, is_running: np.ndarray) -> Observer:
    """Give a `RunningObserver`, unless the task's images are drawn by someone else's env or for a whole GPU batch."""
    if task.ending is Ending.BY_ITSELF or task.dynamics.uses_device:
        return task.observer
    return cast(Observer, RunningObserver(task.observer, is_running))
