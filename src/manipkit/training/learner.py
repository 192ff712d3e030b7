"""One stage of a training run."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from manipkit.world.task import Arrays

Tensors = dict[str, Tensor]


class Learner(ABC):
    """It improves a policy's actor in rounds, between any two of which it can be stored and restored."""

    stage: ClassVar[str]
    may_regress: ClassVar[bool] = False
    """If so, its actor is kept only when it does as well as the one that is kept already."""

    gathers: ClassVar[bool] = False
    """Whether each round leaves data for `take_gathered`."""

    rounds: int
    frames: int = 0
    """How many it has played, or was given."""
    modules: nn.ModuleDict
    """All that it trains, the actor included."""
    optimiser: torch.optim.Optimizer

    @abstractmethod
    def learn(self, number: int, rng: np.random.Generator) -> dict[str, float]:
        """Do one round, and return figures for the log."""

    def reached(self) -> dict[str, Any]:
        """The settings that it has not yet brought to their full value."""
        return {}

    def take_gathered(self) -> list[Arrays]:
        """The data that it has gathered since it was last asked, which never changes and so is stored only once."""
        return []

    def state(self) -> Tensors:
        moments = self.optimiser.state_dict()["state"]
        return {
            "frames": torch.tensor(self.frames),
            **self.modules.state_dict(prefix="module/"),
            **{f"moment/{index}/{name}": each for index, own in moments.items() for name, each in own.items()},
        }

    def restore(self, state: Tensors, gathered: list[Arrays]) -> None:
        self.frames = int(state["frames"])
        self.modules.load_state_dict(_under("module/", state))
        stored = self.optimiser.state_dict()
        for name, each in _under("moment/", state).items():
            stored["state"].setdefault(int(name.split("/")[0]), {})[name.split("/")[1]] = each
        self.optimiser.load_state_dict(stored)


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}
