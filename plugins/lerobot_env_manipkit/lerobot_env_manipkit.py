"""Adds `--env.type=manipkit` to LeRobot's commands. It needs manipkit installed beside it.

Every LeRobot command imports this module, so manipkit is imported only once it is asked for.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lerobot.envs.configs import EnvConfig
from lerobot.processor import ComplementaryDataProcessorStep, PolicyProcessorPipeline

# LeRobot looks for a simulator only among its own modules. This one has the two functions that it calls.
sys.modules["lerobot.sim.integrations.manipkit"] = sys.modules[__name__]

# LeRobot's names for the absolute action modes.
_CONTROL_MODES = {"joint_position": "position", "ee_pose": "eef_pose"}


def vector_env_fns(
    task: str, n_envs: int, settings: dict[str, Any], size: str | None
) -> dict[str, dict[int, Callable[[], Any]]]:
    """Give the function that makes all worlds of the task as one batch."""
    from manipkit.envs.as_recorded import AsRecorded

    return {task: {0: partial(AsRecorded, task, n_envs, settings, size)}}


def canonical_observation(observation: dict[str, Any]) -> dict[str, Any]:
    """Return one world's observation as it is, since its keys are LeRobot's already."""
    return observation


class OwnInstructions(ComplementaryDataProcessorStep):
    """Gives each world its own line of the one `task_description` that LeRobot reads for a whole batch."""

    def complementary_data(self, complementary_data: dict[str, Any]) -> dict[str, Any]:
        """Split the text, if it has a line for each world."""
        texts = complementary_data.get("task") or [""]
        lines = texts[0].splitlines()
        return complementary_data | {"task": lines} if len(lines) == len(texts) else complementary_data

    def transform_features(self, features: Any) -> Any:
        """Leave the features as they are."""
        return features


@EnvConfig.register_subclass("manipkit")
@dataclass
class ManipkitEnv(EnvConfig):
    """A manipkit task, observed with the features that its LeRobot datasets store.

    Attributes:
        task: The task's name, as `manipkit list` shows it.
        settings: The task's `gym.make` keywords.
        size: The size of the images, as N or WxH. Give what `manipkit collect` was given.
    """

    task: str | None = "pusht"
    settings: dict[str, Any] = field(default_factory=dict)
    size: str | None = None

    def __post_init__(self) -> None:
        """Take the control rate from the task."""
        self.fps = self._make_task().fps

    def sim_settings(self) -> dict[str, Any]:
        """Tell LeRobot what the actions command, and the names that a dataset gives the robot and its values."""
        task = self._make_task()
        action_mode = getattr(task.settings, "action_mode", "")
        state = task.observer.columns.get("observation.state")
        return {
            "type": "manipkit",
            "task": self.task,
            "fps": self.fps,
            "kwargs": {"settings": self.settings, "size": self.size},
            "control_mode": "position" if self.task == "pusht" else _CONTROL_MODES.get(action_mode, "delta"),
            "state_names": (state and state.names) or (),
            "action_names": task.dynamics.action.names or (),
            "robot_type": task.dynamics.robot_name,
        }

    def get_env_processors(self) -> tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]:
        """Give the steps that LeRobot runs on each observation and on each action."""
        return PolicyProcessorPipeline(steps=[OwnInstructions()]), PolicyProcessorPipeline(steps=[])

    def _make_task(self) -> Any:
        from manipkit.tasks import catalog

        settings, _time_limit = catalog.own_keywords(self.settings)
        return catalog.make_task(catalog.find(str(self.task)).env_id, settings)
