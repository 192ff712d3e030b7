"""The one place where simulation time passes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manipkit.runtime.errors import UsageError, unknown
from manipkit.runtime.seeding import Streams
from manipkit.sim.base import Sim
from manipkit.world.task import Task

# Actions outside their space are obeyed, as in gym-pusht, up to this size.
ACTION_LIMIT = 1e6


class World:
    """A batch of one task's episodes. It owns all mutable state, and never resets by itself."""

    def __init__(self, task: Task, size: int, sim: Sim | None = None) -> None:
        self.task = task
        self.size = size
        self.sim = sim or task.make_sim(size)
        self.steps = np.zeros(size, np.int64)
        self._action_shape = (size, *task.action.shape)

    @property
    def state(self) -> np.ndarray:
        return self.sim.state

    def reset(
        self,
        worlds: Sequence[int] | np.ndarray,
        generators: Sequence[np.random.Generator],
        options: Sequence[Mapping[str, Any]] | None = None,
    ) -> np.ndarray:
        """Start new episodes in the given worlds, and return their set-ups."""
        options = options or [{}] * len(worlds)
        for key in options[0].keys() - self.task.reset_options:
            # Not an error, because wrappers and trainers pass options of their own through.
            warnings.warn(f"Ignored: {unknown('reset option', key, self.task.reset_options)}", stacklevel=2)
        drawn = [self.task.sample(Streams(rng), given) for rng, given in zip(generators, options, strict=True)]
        setups = np.array(drawn, drawn[0].dtype)
        self.start(worlds, setups)
        return setups

    def reset_all(self, seeds: Sequence[int]) -> np.ndarray:
        return self.reset(range(self.size), [np.random.default_rng(seed) for seed in seeds])

    def start(self, worlds: Sequence[int] | np.ndarray, setups: np.ndarray) -> None:
        """Start episodes from set-ups that were sampled before."""
        indices = np.array(worlds, np.int64)
        self.sim.reset(indices, setups)
        self.steps[indices] = 0

    def step(self, actions: Any) -> None:
        self.sim.step(self.task.command(self.sim.state, self.checked(actions)))
        self.steps += 1

    def checked(self, actions: Any) -> np.ndarray:
        """Actions as a new float64 array, or an error that says what is wrong with them."""
        array = as_numbers(actions, "An action")
        if array.shape != self._action_shape:
            raise UsageError(f"The actions have shape {array.shape}, not {self._action_shape}: a row for each world.")
        if not np.abs(array).max() <= ACTION_LIMIT:
            world = int(np.argmin((np.abs(array) <= ACTION_LIMIT).reshape(self.size, -1).all(axis=1)))
            action, where = array[world], f" of world {world}" if self.size > 1 else ""
            fault = "NaN" if np.isnan(action).any() else f"infinite or beyond ±{ACTION_LIMIT:,.0f}"
            raise UsageError(f"The action{where}, {action.tolist()}, has a value that is {fault}.")
        if self.task.action.dtype.startswith(("int", "uint")) and (array % 1).any():
            raise UsageError(f"The actions must be whole numbers, not {array[array % 1 != 0][0]}.")
        return array


def as_numbers(value: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(value, np.float64, order="C").copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{what} must be an array of numbers, not {value!r:.80}: {error}") from None
