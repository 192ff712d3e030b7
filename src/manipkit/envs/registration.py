"""Tells Gymnasium about every task."""

import gymnasium as gym

from manipkit.tasks.catalog import list_tasks


def register_envs() -> None:
    for entry in list_tasks():
        for env_id in entry.envs:
            gym.register(
                env_id,
                entry_point=entry.adapters[0],
                vector_entry_point=entry.adapters[1],
                max_episode_steps=entry.max_episode_steps,
                kwargs={"env_id": env_id},
            )
