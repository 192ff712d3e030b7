"""`manipkit.expert_for`: a task's scripted expert, for users who step a Gymnasium env themselves."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.tasks.catalog import entry_of, make_expert
from manipkit.world.policy import Policy
from manipkit.world.task import Task
from manipkit.world.world import World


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
    is_ours = isinstance(getattr(unwrapped, "world", None), World)
    if not is_ours or not entry_of(unwrapped.env_id).is_tabletop:
        raise UsageError(f"{env} is not an arm env of manipkit's. For Push-T, use manipkit.PushTExpert.")

    # `tune` gives the env a new task, which then needs an expert of its own.
    @functools.lru_cache(1)
    def expert_of(task: Task) -> Policy:
        return make_expert(entry_of(unwrapped.env_id), task, "Give a policy of your own.")

    def act_in_single_env() -> np.ndarray:
        state = unwrapped.present_state()
        return expert_of(unwrapped.task).act(state)[0]

    def act_in_vector_env() -> np.ndarray:
        return expert_of(unwrapped.task).act(unwrapped.world.state)

    expert_of(unwrapped.task)  # A task without an expert is refused now, and not at the first step.
    return act_in_single_env if isinstance(env, gym.Env) else act_in_vector_env
