"""`manipkit.expert_for`: a task's scripted expert, for users who step a Gymnasium env themselves."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import has_recent_mujoco
from manipkit.tasks.catalog import entry_of


def expert_for(env: gym.Env | gym.vector.VectorEnv) -> Callable[[], np.ndarray]:
    """Make a function that returns the scripted expert's action in the env's current state.

    Args:
        env: One of manipkit's arm envs, single or vector. It may be wrapped.

    Returns:
        A function without arguments. It returns an (action size,) array for a single env, and a
        (worlds, action size) array for a vector env, in the env's action mode.

    Raises:
        UsageError: If the env is not one of manipkit's arm envs, or its task has no expert.
    """
    unwrapped: Any = env.unwrapped
    if not _is_arm_task(getattr(unwrapped, "task", None)):
        raise UsageError(f"{env} is not an arm env of manipkit's. For Push-T, use manipkit.PushTExpert.")
    expert_type = entry_of(unwrapped.env_id).expert_type("Give a policy of your own.")
    expert = expert_type.for_task(unwrapped.task)
    if isinstance(env, gym.Env):
        return lambda: expert.act(unwrapped.present_state())[0]
    return lambda: expert.act(unwrapped.world.state)


def _is_arm_task(task: Any) -> bool:
    if not has_recent_mujoco():
        return False
    from manipkit.world.arm.task import ArmTask  # This imports MuJoCo, which is optional.

    return isinstance(task, ArmTask)
