"""Adds `--env.type=manipkit` to LeRobot's commands. It needs manipkit installed beside it."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from lerobot.envs.configs import EnvConfig

ENV_ID = "lerobot_env_manipkit/AsRecorded-v0"
gym.register(ENV_ID, "manipkit.envs.as_recorded:AsRecorded", order_enforce=False)

# LeRobot's names for the absolute action modes.
_CONTROL_MODES = {"joint_position": "position", "ee_pose": "eef_pose"}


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

    @property
    def gym_id(self) -> str:
        """The Gymnasium id that LeRobot makes."""
        return ENV_ID

    @property
    def gym_kwargs(self) -> dict[str, Any]:
        """The keywords with which LeRobot makes it."""
        return {"name": self.task, "settings": self.settings, "size": self.size}

    def sim_settings(self) -> dict[str, Any]:
        """Tell LeRobot what the actions command, and the names that a dataset gives the robot and its values."""
        task = self._make_task()
        action_mode = getattr(task.settings, "action_mode", "")
        control_mode = "position" if self.task == "pusht" else _CONTROL_MODES.get(action_mode, "delta")
        state = task.observer.columns.get("observation.state")
        return super().sim_settings() | {
            "control_mode": control_mode,
            "semantics": "",
            "state_names": (state and state.names) or (),
            "action_names": task.dynamics.action.names or (),
            "robot_type": task.dynamics.robot_name,
        }

    def _make_task(self) -> Any:
        # Every LeRobot command imports this module, so manipkit is imported only once it is asked for.
        from manipkit.tasks import catalog

        settings, _time_limit = catalog.own_keywords(self.settings)
        return catalog.make_task(catalog.find(str(self.task)).env_id, settings)
