"""Records a video of a trained policy."""

from pathlib import Path

from manipkit.datasets.video import Encoding, VideoWriter
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import Size
from manipkit.world.rollout import rollout

VIDEO_FILE = "policy.mp4"
_SEEDS = range(3)


def write_video(path: Path, policy: LearnedPolicy, progress: Progress) -> None:
    """Write a video of the first three evaluation seeds, however they turn out. Each ends when it is first solved."""
    task = policy.task
    episodes = rollout(task, policy, _SEEDS, task.horizon, "solved")

    # The encoder needs even sides, so an odd one is cropped by a pixel.
    _, height, width, _ = task.observer.render(episodes[0].states[:1]).shape
    height -= height % 2
    width -= width % 2
    encoding = Encoding(Size(width, height), task.fps)

    with VideoWriter(path, encoding) as writer:
        for index, episode in enumerate(episodes):
            progress("Recording the video", index, len(episodes))
            batches_of_one = episode.states[:, None]
            frames = (task.observer.render(state)[0, :height, :width] for state in batches_of_one)
            writer.append(encoding.encode(frames))
    progress("Recording the video", len(episodes), len(episodes))
