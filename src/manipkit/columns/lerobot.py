"""An episode's rows in a LeRobot dataset."""

import numpy as np

from manipkit.world.episode import Episode
from manipkit.world.task import Arrays, Task


def frame_columns(task: Task, episode: Episode, index: int, first_frame: int) -> Arrays:
    frame = np.arange(len(episode), dtype=np.int64)
    return {
        **{name: _flat(values) for name, values in task.record(episode.states[:-1], episode.states[1:]).items()},
        "action": _flat(episode.actions),
        "next.reward": task.reward(episode.states[1:]).astype(np.float32),
        "next.done": frame == frame[-1],
        "next.success": task.success(episode.states[1:]),
        "timestamp": (frame / task.fps).astype(np.float32),
        "frame_index": frame,
        "episode_index": np.full_like(frame, index),
        "index": first_frame + frame,
        "task_index": np.zeros_like(frame),
    }


def _flat(values: np.ndarray) -> np.ndarray:
    """LeRobot stores a feature of one value as a scalar."""
    rows = values.reshape(len(values), -1).astype(np.float32)
    return rows[:, 0] if rows.shape[1] == 1 else rows
