"""Adds `--env.type=manipkit` to LeRobot's commands. It needs manipkit installed beside it."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from lerobot.envs.configs import EnvConfig

ENV_ID = "lerobot_env_manipkit/AsRecorded-v0"
gym.register(ENV_ID, "manipkit.envs.as_recorded:AsRecorded", order_enforce=False)


@EnvConfig.register_subclass("manipkit")
@dataclass
class ManipkitEnv(EnvConfig):
    task: str | None = "pusht"
    # The task's gym.make keywords.
    settings: dict[str, Any] = field(default_factory=dict)
    # Of the pictures, as N or WxH. Give what `manipkit collect` was given.
    size: str | None = None

    def __post_init__(self) -> None:
        from manipkit.tasks.catalog import find, task_type

        self.fps = task_type(find(str(self.task)).env_id).fps

    @property
    def gym_id(self) -> str:
        return ENV_ID

    @property
    def gym_kwargs(self) -> dict[str, Any]:
        return {"name": self.task, "settings": self.settings, "size": self.size}

    def sim_settings(self) -> dict[str, Any]:
        return super().sim_settings() | {
            "control_mode": "position" if self.task == "pusht" else "delta",
            "semantics": "",
        }
