"""Records a video of a trained policy."""

from pathlib import Path

import numpy as np

from manipkit.datasets.video import Encoding, VideoWriter
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import Size
from manipkit.world.rollout import rollout

VIDEO_FILE = "policy.mp4"
_SEEDS = range(3)
# More frames than this show nothing new, and drawing them can take longer than a short training.
_MAX_FPS = 20


def write_video(path: Path, policy: LearnedPolicy, progress: Progress) -> None:
    """Write a video of the first three evaluation seeds, however they turn out. Each ends when it is first solved."""
    task = policy.task
    episodes = rollout(task, policy, _SEEDS, task.horizon, "solved")

    # The encoder needs even sides, so an odd one is cropped by a pixel.
    _, height, width, _ = task.observer.render(episodes[0].states[:1]).shape
    height -= height % 2
    width -= width % 2
    fps = min(task.fps, _MAX_FPS)
    encoding = Encoding(Size(width, height), fps)

    with VideoWriter(path, encoding) as writer:
        for index, episode in enumerate(episodes):
            progress("Recording the video", index, len(episodes))
            shown_steps = np.arange(0, len(episode.states), task.fps / fps).astype(int)
            batches_of_one = episode.states[shown_steps, None]
            frames = (task.observer.render(state)[0, :height, :width] for state in batches_of_one)
            writer.append(encoding.encode(frames))
    progress("Recording the video", len(episodes), len(episodes))
