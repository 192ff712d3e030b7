"""Runs a LeRobot policy on a batch of worlds, with the calls that `lerobot-eval` makes."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.envs.utils import prepare_canonical_observation
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.processor import bind_relative_anchor, policy_output_to_transition, transition_to_policy_action
from lerobot.utils.import_utils import register_third_party_plugins

from manipkit.runtime.callables import reporting_errors
from manipkit.world.policy import Policy


class LeRobotPolicy(Policy):
    """Takes a dataset's features and each world's instruction, and gives actions in that dataset's units."""

    def __init__(self, folder: Path, name: str) -> None:
        """Load the network and its processors, onto the device that it was trained on if this machine has that."""
        self._name = name
        self._instructions: list[str] = []
        self._rng = np.random.default_rng(0)
        with reporting_errors(f"The LeRobot policy {name} could not be loaded:"), torch.random.fork_rng(devices=[]):
            register_third_party_plugins()
            config = PreTrainedConfig.from_pretrained(folder, trust_remote_code=False)
            if getattr(config, "pretrained_backbone_weights", None):
                config.pretrained_backbone_weights = None  # They would be downloaded, only to be overwritten.
            self._network = get_policy_class(config.type).from_pretrained(folder, config=config, strict=True)
            self._preprocess, self._postprocess = make_pre_post_processors(
                config, str(folder), preprocessor_overrides={"device_processor": {"device": str(config.device)}}
            )
            bind_relative_anchor(self._network, self._preprocess)
        self._device = torch.device(config.device)
        self._uses_mixed_precision = config.use_amp

    def reset(self, mask: np.ndarray) -> None:
        """Forget the past of every world. LeRobot's policies cannot forget that of only some."""
        for part in (self._network, self._preprocess, self._postprocess):
            part.reset()

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        """Take each world's instruction, and seed any noise that the policy samples."""
        self._instructions = list(instructions)
        self._rng = np.random.default_rng(list(seeds))

    def act(self, observation: Any) -> np.ndarray:
        """Give a (worlds, action size) action."""
        batch = prepare_canonical_observation(observation) | {"task": self._instructions}
        with (
            reporting_errors(f"The LeRobot policy {self._name} raised"),
            self._seeded(),
            torch.inference_mode(),
            self._precision(),
        ):
            output = self._network.select_action(self._preprocess(batch))
            actions = self._postprocess(transition_to_policy_action(policy_output_to_transition(output)))
        return actions.float().cpu().numpy()

    def _precision(self) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast(self._device.type) if self._uses_mixed_precision else contextlib.nullcontext()

    @contextlib.contextmanager
    def _seeded(self) -> Iterator[None]:
        """Make a step's noise follow from the batch's seeds, and leave the caller's random state as it was."""
        with torch.random.fork_rng(devices=[self._device] if self._device.type == "cuda" else []):
            torch.manual_seed(int(self._rng.integers(2**63)))
            yield
