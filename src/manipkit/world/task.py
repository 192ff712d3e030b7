"""What a task defines."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic

from manipkit.core.errors import UsageError, unknown
from manipkit.core.seeding import Streams
from manipkit.core.signals import Signal
from manipkit.core.sizes import Size
from manipkit.sim.base import Sim

Arrays = dict[str, np.ndarray]
Observation = np.ndarray | Arrays


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


Number = Annotated[float, pydantic.BeforeValidator(_not_boolean)]
Count = Annotated[int, pydantic.BeforeValidator(_not_boolean), pydantic.Field(ge=1)]


class Settings(pydantic.BaseModel):
    """A task's `gym.make` keywords."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, keywords: Mapping[str, Any]) -> Self:
        for key in keywords:
            if key not in cls.model_fields:
                raise unknown("setting", key, cls.model_fields)
        try:
            return cls(**keywords)
        except pydantic.ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            expected = cls.model_fields[key].description
            raise UsageError(f"The setting {key} cannot be {keywords[key]!r}. Give {expected}.") from None


class Task(ABC):
    """Stateless and batched. Its methods map a batch of sim states to arrays, and never step.

    Every array returned is the caller's to keep, never a view of the state.
    """

    settings_type: ClassVar[type[Settings]]
    reset_options: ClassVar[tuple[str, ...]]
    looks: ClassVar[tuple[str, ...]] = ()
    """The settings that change what is seen, and never what happens."""
    instruction: ClassVar[str]
    robot: ClassVar[str]
    fps: ClassVar[int]
    horizon: ClassVar[int]
    """The steps that an evaluated or recorded episode may take."""

    settings: Settings
    action: Signal
    observation: Signal | dict[str, Signal]
    proprioception: Signal
    picture_size: Size
    """The default for datasets."""

    @abstractmethod
    def make_sim(self, worlds: int) -> Sim: ...

    @abstractmethod
    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """One episode's set-up, as a single record for `Sim.reset`."""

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
        """`info["is_success"]`, which also terminates an env's episode."""

    @abstractmethod
    def solved(self, state: np.ndarray) -> np.ndarray:
        """The stricter standard that evaluation and recording hold an episode to."""

    @abstractmethod
    def valid(self, state: np.ndarray) -> np.ndarray:
        """False where the physics has broken down, so that an episode says nothing of its policy."""

    @abstractmethod
    def info(self, state: np.ndarray) -> Arrays:
        """Reported after resets and steps. Experts act on it."""

    @abstractmethod
    def metrics(self, state: np.ndarray) -> Arrays:
        """Reported after steps only."""

    @abstractmethod
    def measures(self, states: np.ndarray) -> dict[str, float]:
        """The figures that sum up one episode, from all of its states."""

    @abstractmethod
    def proprioceive(self, state: np.ndarray) -> np.ndarray:
        """What the robot knows of itself, which datasets store beside the pictures."""

    @abstractmethod
    def pictures(self, state: np.ndarray, size: Size) -> np.ndarray:
        """What a policy's camera sees."""

    @abstractmethod
    def render(self, state: np.ndarray) -> np.ndarray:
        """Pictures for people."""
