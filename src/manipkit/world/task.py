"""What a task defines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from manipkit.datasets.manifest import Feature, TaskDescription
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError, check_count, unknown
from manipkit.runtime.seeding import Streams
from manipkit.schema.settings import Settings
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.sim.base import Sim

# LeRobot's float32 timestamps leave its tolerance not far beyond this.
LONGEST_EPISODE = 10_000

Arrays = dict[str, np.ndarray]
Until = Literal["solved", "horizon"]
Observation = np.ndarray | dict[str, Any]
Bounds = Mapping[str, float | np.ndarray]
"""For fields of a state, how far each value may be off."""


class CameraStream(NamedTuple):
    """One stream of pictures that datasets store."""

    size: Size
    draw: Callable[[np.ndarray], np.ndarray]
    """From a batch of states."""
    farthest_m: float | None = None
    """If it is depth, and not colour."""


class Task(ABC):
    """Stateless and batched. Its methods map a batch of sim states to arrays, and never step.

    Every array returned is the caller's to keep, never a view of the state.
    """

    settings_type: ClassVar[type[Settings]]
    reset_options: ClassVar[tuple[str, ...]]
    looks: ClassVar[tuple[str, ...]] = ()
    """The settings that change what is seen, and never what happens."""
    file_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that name a file. A dataset carries a copy."""
    instruction: str
    robot: str
    fps: int
    horizon: int
    """The steps that an evaluated or recorded episode may take."""
    ends_on_success: ClassVar[bool] = True
    """If not, an episode runs to its limit, and is judged by its last state."""
    ends_itself: ClassVar[bool] = False
    """If so, an episode runs until it is `aborted`, which is then no fault, and counts whole."""
    is_carried: ClassVar[bool] = False
    """If so, it was made from what a dataset carries, and only simulates and draws stored episodes."""
    averaged: ClassVar[tuple[str, ...]] = ()
    """Those of `measures` whose mean an evaluation reports."""
    milestones: ClassVar[tuple[str, ...]] = ()
    """Those of `measures` that say how far an episode got, as 0 or 1."""
    counted: ClassVar[tuple[str, ...]] = ()
    """Others of 0 or 1, whose rate an evaluation reports."""
    tunable: ClassVar[tuple[str, ...]] = ()
    """The settings that `tune` can change."""
    annealed: ClassVar[dict[str, tuple[float, ...]]] = {}
    """The values that some of those take, in turn, as reinforcement learning goes on."""
    state_keywords: ClassVar[dict[str, Any]]
    """The settings under which a teacher sees it."""

    settings: Settings
    action: Signal
    observation: Signal | dict[str, Any]
    recorded: dict[str, Signal]
    """The columns that datasets store beside actions, rewards and pictures."""
    picture_size: Size | None = None
    """The default for datasets, unless each camera has its own."""

    @abstractmethod
    def __init__(self, settings: Any) -> None: ...

    @property
    def judged_until(self) -> Until:
        """How long an evaluation plays an episode."""
        return "solved" if self.ends_on_success else "horizon"

    def horizon_or(self, given: Any) -> int:
        """`given` is a user's `max_episode_steps`."""
        check_count("max_episode_steps", horizon := self.horizon if given is None else given, 1, LONGEST_EPISODE)
        return horizon

    @property
    def uses_a_device(self) -> bool:
        """If so it wants large batches, and does not survive a fork."""
        return False

    @property
    def can_keep_pictures_on_device(self) -> bool:
        return False

    def keep_pictures_on_device(self) -> None:
        """From now on, observed pictures are torch tensors."""
        raise UsageError("Pictures can stay on the device only in an arm task with backend=warp.")

    @classmethod
    def overlaid(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        return {**settings, **changes}

    @classmethod
    def camera_keywords(cls, size: Size, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The changes to `settings` under which a student sees it."""
        raise UsageError(f"{cls.__name__} has no settings under which a policy sees cameras.")

    def beyond(self, other: Any) -> Iterator[str]:
        """The settings by which its episodes can lie outside those of another task of its kind."""
        for key in self.file_settings:
            if key not in self.looks and self.files().get(key) != other.files().get(key):
                yield f"{key} has another content"
        harmless = (*self.looks, *self.file_settings, "observation_noise", "backend")
        for key, value in self.settings:
            if key not in harmless and value != (theirs := getattr(other.settings, key)):
                yield f"{key} is {value!r}, against {theirs!r}"

    def tune(self, **changes: Any) -> None:
        """Change settings between episodes, as a curriculum does."""
        for key in changes.keys() - set(self.tunable):
            raise unknown("tunable setting", key, self.tunable)
        self.settings = self.settings_type.read({**dict(self.settings), **changes})

    @abstractmethod
    def make_sim(self, worlds: int) -> Sim: ...

    @abstractmethod
    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """One episode's set-up, as a single record for `Sim.reset`."""

    def obeyed(self, actions: np.ndarray) -> np.ndarray:
        """Return a policy's actions as they take effect, which is how they are stored."""
        return actions

    def step_bounds(self) -> Bounds:
        """Say how far rounding may move the result of one step. It is empty if the sim cannot `resume`."""
        return {}

    def variations(self, states: np.ndarray) -> Arrays:
        """Describe how one episode's physics and look differ from the scene's, for a dataset to keep.

        Each array has a row for each state, or one row if it never changes.
        """
        return {}

    def for_variations(self, variations: Arrays) -> Self:
        """Return the task in which to prove and draw one stored episode, given what `variations` said of it."""
        return self

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """What actions ask of the sim."""
        return actions

    @abstractmethod
    def observe(self, state: np.ndarray) -> Observation: ...

    @abstractmethod
    def rewards(self, state: np.ndarray) -> Arrays:
        """Named terms. The reward is their sum."""

    def reward(self, state: np.ndarray) -> np.ndarray:
        first, *others = self.rewards(state).values()
        return sum(others, first)

    @abstractmethod
    def success(self, state: np.ndarray) -> np.ndarray:
        """`info["is_success"]`."""

    def aborted(self, state: np.ndarray) -> np.ndarray:
        """Where the sim cannot go on. The episode is truncated, and is not valid."""
        return np.zeros(len(state), bool)

    @abstractmethod
    def solved(self, state: np.ndarray) -> np.ndarray:
        """The stricter standard that evaluation and recording hold an episode to."""

    @abstractmethod
    def valid(self, state: np.ndarray) -> np.ndarray:
        """False where the physics has broken down, so that an episode says nothing of its policy."""

    @abstractmethod
    def info(self, state: np.ndarray) -> Arrays:
        """Reported after resets and steps."""

    @abstractmethod
    def metrics(self, state: np.ndarray) -> Arrays:
        """Reported after steps only."""

    @abstractmethod
    def measures(self, states: np.ndarray) -> dict[str, float]:
        """The figures that sum up one episode, from all of its states."""

    @abstractmethod
    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        """The values of `recorded`, for steps between these states."""

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        """The pictures that datasets store, by feature name, at this size or at their own."""
        return {}

    def description(self) -> TaskDescription:
        """Describe what a dataset must know of it in order to outlive changes to it."""
        recorded = {name: Feature(shape=signal.shape, names=signal.names) for name, signal in self.recorded.items()}
        action = Feature(shape=self.action.shape, names=self.action.names)
        return TaskDescription(
            instruction=self.instruction,
            robot=self.robot,
            fps=self.fps,
            horizon=self.horizon,
            action=action,
            recorded=recorded,
            arm=None,
        )

    def scene_files(self) -> dict[str, Asset]:
        """Give the files that its `description` names, by name."""
        return {}

    def files(self) -> dict[str, Asset]:
        """For each of `file_settings` that is set, a file that can take its place."""
        return {}

    def render(self, state: np.ndarray) -> np.ndarray:
        """Pictures for people."""
        raise UsageError(f"{type(self).__name__} cannot be drawn.")
