"""A task's expert, for those who step a Gymnasium env themselves."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import has_recent_mujoco
from manipkit.tasks.catalog import entry_of


def expert_for(env: gym.Env | gym.vector.VectorEnv) -> Callable[[], np.ndarray]:
    """A function that gives the expert's action in the present state of one of our arm envs, single or vector."""
    own: Any = env.unwrapped
    if not _is_arm_task(getattr(own, "task", None)):
        raise UsageError(f"{env} is not an arm env of manipkit's. For Push-T, use manipkit.PushTExpert.")
    expert = entry_of(own.env_id).expert_type("Give a policy of your own.").for_task(own.task)
    if isinstance(env, gym.Env):
        return lambda: expert.act(own.present_state())[0]
    return lambda: expert.act(own.world.state)


def _is_arm_task(task: Any) -> bool:
    if not has_recent_mujoco():
        return False
    from manipkit.world.arm.task import ArmTask

    return isinstance(task, ArmTask)
