"""The interface that behaviour cloning, DAgger and PPO share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from manipkit.policies.learned.tensor_files import Tensors
from manipkit.world.observer import Arrays

_MODULE_PREFIX = "module/"
_OPTIMIZER_PREFIX = "moment/"


class Learner(ABC):
    """One stage of a training. It improves an actor in rounds, and can be saved and restored between any two."""

    stage: ClassVar[str]
    """The stage's name in the progress bar, the logs and the learning curve."""
    may_regress: ClassVar[bool] = False
    """Whether the actor can get worse. If so, its weights are kept only if they validate as well as the kept ones."""
    collects_rows: ClassVar[bool] = False
    """Whether each round leaves training data for `take_unsaved_rows`."""

    validations: ClassVar[int] = 8
    """How often the policy is validated during the stage."""

    rounds: int
    """How many rounds the stage takes."""
    frames: int = 0
    """How many env steps the stage has played or read."""
    modules: nn.ModuleDict
    """Every network that the stage trains, the actor included."""
    optimizer: torch.optim.Optimizer

    @abstractmethod
    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Train for one round.

        Args:
            round_index: The round's number within this stage, from 0.
            rng: The source of this round's episode seeds, noise and batches.

        Returns:
            Metrics for the log, by name.
        """

    def set_learning_rate(self, learning_rate: float) -> None:
        """Set the learning rate of the optimiser's next steps."""
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate

    def curriculum_settings(self) -> dict[str, Any]:
        """Return the current values of the task settings that a curriculum has not yet brought to their full value."""
        return {}

    def held_out_error(self) -> float | None:
        """Give the `CurvePoint.held_out_error` of a stage that has no simulator, if it holds episodes out."""
        return None

    def take_unsaved_rows(self) -> list[Arrays]:
        """Return the training data of each round since the last call. It never changes, so it is saved only once."""
        return []

    def state_dict(self) -> Tensors:
        """Return the weights, the optimiser's moments and the frame count, as a flat dict of tensors."""
        state = {"frames": torch.tensor(self.frames)}
        state.update(self.modules.state_dict(prefix=_MODULE_PREFIX))
        for parameter_index, moments in self.optimizer.state_dict()["state"].items():
            for name, moment in moments.items():
                state[f"{_OPTIMIZER_PREFIX}{parameter_index}/{name}"] = moment
        return state

    def load_state_dict(self, state: Tensors, saved_rows: list[Arrays]) -> None:
        """Continue from a saved round.

        Args:
            state: What `state_dict` returned after that round.
            saved_rows: All that `take_unsaved_rows` had returned by then, in order.
        """
        self.frames = int(state["frames"])
        self.modules.load_state_dict(_under_prefix(_MODULE_PREFIX, state))

        optimizer_state = self.optimizer.state_dict()
        for key, moment in _under_prefix(_OPTIMIZER_PREFIX, state).items():
            parameter_index, name = key.split("/")
            moments = optimizer_state["state"].setdefault(int(parameter_index), {})
            moments[name] = moment
        self.optimizer.load_state_dict(optimizer_state)


def _under_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
