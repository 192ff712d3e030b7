"""The one place where simulated time passes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.runtime.seeding import Streams
from manipkit.sim.base import Sim
from manipkit.world.task import Task

# Actions outside their space are accepted up to this size, as gym-pusht accepts them.
ACTION_LIMIT = 1e6

_ONE_STEP = np.array(1)  # NumPy takes longer to convert a Python number than to add it.


class World:
    """A batch of one task's episodes. A `World` owns all mutable state, and never resets by itself.

    Attributes:
        size: The number of worlds in the batch.
        steps: (size,) the number of steps that each episode has taken.
        is_running: (size,) whether each world has an episode that `finish` has not ended.
    """

    def __init__(self, task: Task, size: int, sim: Sim | None = None) -> None:
        """Make `size` worlds, in a new simulator of the task's unless `sim` is given. Reset them before any step."""
        self.task = task
        self.size = size
        self.sim = sim or task.dynamics.make_sim(size)
        self.steps = np.zeros(size, np.int64)
        self.is_running = np.zeros(size, bool)
        self._action_shape = (size, *task.dynamics.action.shape)
        self._takes_integers = task.dynamics.action.dtype.startswith(("int", "uint"))
        self._is_started = np.zeros(size, bool)
        # An instruction is worded only once it is asked for, and then only once. Until then its set-up waits here.
        self._unworded_setups: dict[int, np.ndarray] = {}
        self._instructions = np.full(size, "", object)

    @property
    def state(self) -> np.ndarray:
        """The (size,) records of the present state. The simulator updates this array in place."""
        return self.sim.state

    def instruction(self, world: int) -> str:
        """Give the instruction of the episode that is under way in one world."""
        if not self._is_started[world]:
            raise UsageError("The instruction belongs to an episode. Call reset() first.")
        return self.instructions()[world]

    def instructions(self) -> np.ndarray:
        """Give the (size,) instructions of the episodes that are under way, as a new array of Python strings."""
        for world, setup in self._unworded_setups.items():
            self._instructions[world] = self.task.instruction(setup)
        self._unworded_setups.clear()
        return self._instructions.copy()

    def reset(
        self,
        worlds: Sequence[int] | np.ndarray,
        generators: Sequence[np.random.Generator],
        options: Sequence[Mapping[str, Any]] | None = None,
    ) -> np.ndarray:
        """Draw and start new episodes.

        Args:
            worlds: The indices of the worlds to reset.
            generators: The random generator of each of those worlds.
            options: The reset options of each of those worlds. All have the same keys.

        Returns:
            The set-up of each new episode.
        """
        options = options or [{}] * len(worlds)
        known_options = self.task.settings.reset_options
        for key in options[0].keys() - known_options:
            # This is no error, because wrappers and trainers pass options of their own through.
            warnings.warn(f"Ignored: {unknown_name_error('reset option', key, known_options)}", stacklevel=2)
        samples = [
            self.task.sample(Streams(generator), world_options)
            for generator, world_options in zip(generators, options, strict=True)
        ]
        setups = np.array(samples, samples[0].dtype)
        self.start(worlds, setups)
        return setups

    def reset_all(self, seeds: Sequence[int]) -> np.ndarray:
        """Start the episode of one seed in each world, and return the set-ups."""
        return self.reset(range(self.size), [np.random.default_rng(seed) for seed in seeds])

    def start(self, worlds: Sequence[int] | np.ndarray, setups: np.ndarray) -> None:
        """Start episodes in these worlds from set-ups that were drawn before."""
        indices = np.array(worlds, np.int64)
        self.sim.reset(indices, setups)
        self.steps[indices] = 0
        self._is_started[indices] = True
        self.is_running[indices] = True
        self._unworded_setups.update(zip(indices.tolist(), setups, strict=True))

    def finish(self, worlds: Sequence[int] | np.ndarray) -> None:
        """End the episodes in these worlds, so that they cost no more time. Their states then mean nothing."""
        indices = np.array(worlds, np.int64)
        self.is_running[indices] = False
        self.sim.suspend(indices)

    def step(self, actions: Any) -> None:
        """Advance every world by one control step. `actions` has a row for each world."""
        self._advance(self.checked(actions))

    def step_as_stored(self, actions: Any) -> np.ndarray:
        """Step with a policy's actions as an episode stores them, and return those, so that a replay is exact."""
        stored = self.as_stored(actions)
        self._advance(stored.astype(np.float64))
        return stored

    def as_stored(self, actions: Any) -> np.ndarray:
        """Return a policy's actions as an episode stores them: checked, clipped, and of the action space's type."""
        dynamics = self.task.dynamics
        return dynamics.clip(self.checked(actions)).astype(dynamics.action.dtype)

    def checked(self, actions: Any) -> np.ndarray:
        """Return the actions as a float64 array, or raise a `UsageError` that says what is wrong with them."""
        array = as_numbers(actions, "An action")
        if array.shape != self._action_shape:
            raise UsageError(f"The actions have shape {array.shape}, not {self._action_shape}: a row for each world.")
        # NaN fails this test too. For one world, `max` would take longer than the physics of Push-T.
        magnitudes = np.abs(array).ravel()
        if not magnitudes[magnitudes.argmax()] <= ACTION_LIMIT:
            raise self._out_of_range_error(array)
        if self._takes_integers and (array % 1).any():
            raise UsageError(f"The actions must be whole numbers, not {array[array % 1 != 0][0]}.")
        return array

    def _advance(self, actions: np.ndarray) -> None:
        self.sim.step(self.task.dynamics.command(self.sim.state, actions))
        self.steps += _ONE_STEP

    def _out_of_range_error(self, actions: np.ndarray) -> UsageError:
        is_in_range = (np.abs(actions) <= ACTION_LIMIT).reshape(self.size, -1).all(axis=1)
        world = int(np.argmin(is_in_range))
        action = actions[world]
        of_world = f" of world {world}" if self.size > 1 else ""
        fault = "NaN" if np.isnan(action).any() else f"infinite or beyond ±{ACTION_LIMIT:,.0f}"
        return UsageError(f"The action{of_world}, {action.tolist()}, has a value that is {fault}.")


def as_numbers(value: Any, subject: str) -> np.ndarray:
    """Copy a user's value into a float64 array. `subject` names the value in the error, as in "An action"."""
    try:
        return np.asarray(value, np.float64, order="C").copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{subject} must be an array of numbers, not {value!r:.80}: {error}") from None
