"""Turns an episode into its rows in a LeRobot dataset."""

import numpy as np

from manipkit.storage.derivation import as_column
from manipkit.world.episode import Derived, Episode
from manipkit.world.observer import Arrays


def frame_columns(
    episode: Episode, derived: Derived, fps: float, index: int, first_frame: int, task_index: int
) -> Arrays:
    """Make an episode's rows of a LeRobot data file, which hold everything but the images.

    Args:
        episode: The episode. Each of its steps gives one row.
        derived: The observations, rewards and successes that its task derived from its states.
        fps: The control rate, which gives the timestamps in seconds.
        index: The episode's index in the dataset.
        first_frame: The index of the episode's first row in the dataset.
        task_index: The place of the episode's instruction in the dataset's task table.

    Returns:
        The columns in stored order: (steps,) for a scalar, and (steps, width) for a vector.
    """
    frame_index = np.arange(len(episode), dtype=np.int64)
    observations = dict(derived.columns)
    reward = observations.pop("next.reward")
    success = observations.pop("next.success")
    return {
        **observations,
        "action": as_column(episode.actions),
        "next.reward": reward,
        "next.done": frame_index == frame_index[-1],
        "next.success": success,
        "timestamp": (frame_index / fps).astype(np.float32),
        "frame_index": frame_index,
        "episode_index": np.full_like(frame_index, index),
        "index": first_frame + frame_index,
        "task_index": np.full_like(frame_index, task_index),
    }
