"""A video of what a policy does."""

from pathlib import Path

from manipkit.datasets.video import Encoding, VideoWriter
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import Size
from manipkit.world.rollout import rollout

FILM = "policy.mp4"
_SEEDS = range(3)


def write_film(path: Path, policy: LearnedPolicy, progress: Progress) -> None:
    """The first evaluation seeds, however they turn out, each until it is first solved."""
    task = policy.task
    episodes = rollout(task, policy, _SEEDS, task.horizon, "solved")
    height, width = (side // 2 * 2 for side in task.render(episodes[0].states[:1]).shape[1:3])
    encoding = Encoding(Size(width, height), task.fps)
    with VideoWriter(path, encoding) as writer:
        for done, episode in enumerate(episodes):
            progress("Filming", done, len(episodes))
            pictures = (task.render(state)[0, :height, :width] for state in episode.states[:, None])
            writer.append(encoding.encode(pictures))
    progress("Filming", len(episodes), len(episodes))
