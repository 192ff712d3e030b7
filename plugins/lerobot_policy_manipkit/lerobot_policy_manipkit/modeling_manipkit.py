"""Runs a manipkit policy on LeRobot's batches."""

from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
from lerobot.policies.pretrained import PreTrainedPolicy
from torch import Tensor

import manipkit
from lerobot_policy_manipkit.configuration_manipkit import ManipkitConfig, refuse_training


class ManipkitPolicy(PreTrainedPolicy):
    """A trained checkpoint. It acts on the CPU, and takes and gives values in its dataset's own units."""

    config_class = ManipkitConfig
    name = "manipkit"

    def __init__(self, config: ManipkitConfig, **_: Any) -> None:
        super().__init__(config)
        if config.pretrained_path is None:
            refuse_training()
        self._policy = manipkit.load_policy(Path(config.pretrained_path))

    @classmethod
    def from_pretrained(cls, pretrained_name_or_path: str | Path, *, config: Any = None, **_: Any) -> Self:
        """Load the checkpoint in a folder."""
        config = config or ManipkitConfig.from_pretrained(pretrained_name_or_path)
        config.pretrained_path = Path(pretrained_name_or_path)
        return cls(config)

    def reset(self) -> None:
        """Start new episodes."""
        self._policy.reset()

    def select_action(self, batch: dict[str, Any], **_: Any) -> Tensor:
        """Give the (batch, action size) next actions."""
        return torch.from_numpy(self._policy.act(_as_observation(batch), batch.get("task")))

    def predict_action_chunk(self, batch: dict[str, Any], **_: Any) -> Tensor:
        """Give the (batch, steps, action size) actions that the policy takes before it looks again."""
        steps = self._policy.actor.architecture.execute
        return torch.stack([self.select_action(batch) for _ in range(steps)], dim=1)

    def forward(self, batch: dict[str, Tensor]) -> NoReturn:
        """Refuse `lerobot-train`."""
        refuse_training()

    def get_optim_params(self) -> NoReturn:
        """Refuse `lerobot-train`."""
        refuse_training()


def _as_observation(batch: dict[str, Any]) -> dict[str, np.ndarray]:
    """Undo LeRobot's conversion of images to floats with their channels first."""
    observation = {}
    for name, values in batch.items():
        if name.startswith("observation.") and isinstance(values, Tensor):
            is_image = values.ndim == 4
            if is_image:
                values = (values * 255).round().byte().permute(0, 2, 3, 1)
            observation[name] = values.cpu().contiguous().numpy()
    return observation
