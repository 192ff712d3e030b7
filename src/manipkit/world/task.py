"""What a task is, and how a task's states are judged."""

import enum
from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np

from manipkit.registry.entries import MAX_EPISODE_STEPS
from manipkit.runtime.errors import UsageError, check_count
from manipkit.runtime.seeding import Streams
from manipkit.world.dynamics import Dynamics
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy
from manipkit.world.settings import TaskSettings

Until = Literal["solved", "horizon"]
"""How long an episode is played: until the task is solved, or to the time limit."""


class Ending(enum.Enum):
    """When a task's episodes end, and so when their success counts."""

    ON_SUCCESS = enum.auto()
    """An episode ends at its first success."""
    AT_TIME_LIMIT = enum.auto()
    """An episode runs to its time limit, and only its last state counts."""
    BY_ITSELF = enum.auto()
    """An episode runs until the simulator stops, and a success at any step counts. Other people's envs end so."""

    @property
    def until(self) -> Until:
        """How long an evaluation plays an episode."""
        return "solved" if self is Ending.ON_SUCCESS else "horizon"


@dataclass(slots=True)
class Outcome:
    """How a task judges a batch of states. Every array has the shape (worlds,)."""

    success: np.ndarray
    """Whether the task is done. An env reports it as `info["is_success"]`."""
    milestones: Arrays = field(default_factory=dict)
    """Named stages on the way, as booleans. An evaluation reports the share of episodes that ever met each."""
    metrics: Arrays = field(default_factory=dict)
    """Named numbers, such as a distance, which `info`, datasets and the viewer show at each step."""
    strict_success: np.ndarray | None = None
    """A stricter standard for evaluation and recording, where `success` has to follow a benchmark's loose rule."""

    @property
    def solved(self) -> np.ndarray:
        """The standard that evaluation and recording hold an episode to."""
        return self.success if self.strict_success is None else self.strict_success


class _FrozenOnceMade(ABCMeta):
    """Marks each instance as frozen when its `__init__` has returned."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        if cls.__abstractmethods__:
            raise UsageError(f"{cls.__name__} has yet to define {', '.join(sorted(cls.__abstractmethods__))}.")
        instance = super().__call__(*arguments, **keywords)
        vars(instance)["_is_frozen"] = True
        return instance


class Task(ABC, metaclass=_FrozenOnceMade):
    """Draws episodes and judges states. A task never changes once it is made, and never steps a simulator.

    A *set-up* is one NumPy record with all that was drawn for an episode. A *state* is an array of records, with one
    for each world of a batch. To write a task for a robot arm, subclass `TabletopTask`.
    """

    settings_type: ClassVar[type[TaskSettings]]
    """The class that declares the task's `gym.make` keywords."""
    ending: ClassVar[Ending] = Ending.ON_SUCCESS

    settings: TaskSettings
    fps: int
    """The number of actions in a second."""
    horizon: int
    """The number of steps that an evaluated or recorded episode may take."""
    dynamics: Dynamics
    observer: Observer

    @abstractmethod
    def __init__(self, settings: Any) -> None: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_frozen" in vars(self):
            raise UsageError(
                f"{type(self).__name__} cannot set self.{name}: one task serves many episodes at once, so it never "
                "changes after `build`. Keep the value in the episode, with `scene.choice` or `scene.variable`."
            )
        super().__setattr__(name, value)

    @abstractmethod
    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """Draw one episode's set-up from that episode's random streams. `options` are those of an env's `reset`."""

    @abstractmethod
    def instruction(self, setup: np.ndarray) -> str:
        """Say in words what the robot should do in the episode that has this set-up."""

    @abstractmethod
    def evaluate(self, state: np.ndarray) -> Outcome:
        """Judge a batch of states."""

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Give the named (worlds,) terms whose sum is the reward. By default the reward is 1 on success."""
        return {"success": outcome.success.astype(float)}

    def summarize(self, episode: Episode) -> dict[str, Any]:
        """Give the figures of one finished episode, for a row in a report. A bool is also reported as a rate."""
        return {}

    def expert(self) -> Policy | None:
        """Make the task's scripted expert, or return None if there is none."""
        return None


def judge(task: Task, state: np.ndarray) -> Outcome:
    """Evaluate a batch of states. A world whose physics has broken down never succeeds, whatever the task says."""
    outcome = task.evaluate(state)
    if getattr(getattr(outcome, "success", None), "shape", None) != state.shape:
        raise UsageError(
            f"{type(task).__name__}.evaluate must return an Outcome whose success is an array with one value for each "
            f"world, of shape {state.shape}. It returned {outcome!r:.200}."
        )
    has_stopped = task.dynamics.has_stopped(state)
    if np.count_nonzero(has_stopped) and task.ending is not Ending.BY_ITSELF:
        return replace(outcome, success=outcome.success & ~has_stopped, strict_success=outcome.solved & ~has_stopped)
    return outcome


def total_reward(task: Task, state: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Sum the task's reward terms into (worlds,) rewards."""
    terms = iter(task.rewards(state, outcome).values())
    return sum(terms, start=next(terms))


def checked_horizon(task: Task, max_episode_steps: Any) -> int:
    """Check and return a user's `max_episode_steps`. For None, return the task's horizon."""
    horizon = task.horizon if max_episode_steps is None else max_episode_steps
    check_count("max_episode_steps", horizon, 1, MAX_EPISODE_STEPS)
    return horizon
