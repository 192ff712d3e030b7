"""An episode's rows in a LeRobot dataset."""

import numpy as np

from manipkit.world.episode import Derived, Episode, as_column
from manipkit.world.task import Arrays


def frame_columns(episode: Episode, derived: Derived, fps: float, index: int, first_frame: int) -> Arrays:
    """Make the rows of the episode with this index, whose first row is the dataset's `first_frame`."""
    frame = np.arange(len(episode), dtype=np.int64)
    observations = dict(derived.columns)
    reward = observations.pop("next.reward")
    success = observations.pop("next.success")
    return {
        **observations,
        "action": as_column(episode.actions),
        "next.reward": reward,
        "next.done": frame == frame[-1],
        "next.success": success,
        "timestamp": (frame / fps).astype(np.float32),
        "frame_index": frame,
        "episode_index": np.full_like(frame, index),
        "index": first_frame + frame,
        "task_index": np.zeros_like(frame),
    }
