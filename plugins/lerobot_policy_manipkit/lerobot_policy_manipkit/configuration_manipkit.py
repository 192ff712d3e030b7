"""What LeRobot reads from the `config.json` of a manipkit checkpoint."""

from dataclasses import dataclass
from typing import NoReturn

from lerobot.configs.policies import PreTrainedConfig


def refuse_training() -> NoReturn:
    """Send the user to the command that can train this policy."""
    raise ValueError("LeRobot can run a manipkit policy, but not train one. Use `manipkit train bc DATASET OUT`.")


@PreTrainedConfig.register_subclass("manipkit")
@dataclass
class ManipkitConfig(PreTrainedConfig):
    """The features of a checkpoint. The network itself is described by the `policy.json` beside it.

    Attributes:
        action_feature_names: The joints in the policy's order, into which LeRobot sorts those of the robot.
    """

    action_feature_names: list[str] | None = None

    @property
    def observation_delta_indices(self) -> None:
        """The policy takes only the present observation."""

    @property
    def action_delta_indices(self) -> None:
        """Only training would need these."""

    @property
    def reward_delta_indices(self) -> None:
        """The policy takes no reward."""

    def get_optimizer_preset(self) -> NoReturn:
        """Refuse `lerobot-train`."""
        refuse_training()

    def get_scheduler_preset(self) -> NoReturn:
        """Refuse `lerobot-train`."""
        refuse_training()

    def validate_features(self) -> None:
        """Leave this to the policy, which checks each observation against its contract."""
