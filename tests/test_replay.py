import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

import manipkit
from manipkit.datasets.manifest import FORMAT_VERSION, read_manifest
from manipkit.tasks.catalog import make_task
from manipkit.world.archive import stored_episodes
from manipkit.world.replay import proved, replay

SAMPLES = Path(__file__).parent / "samples"


def load(root):
    manifest = read_manifest(root)
    return make_task("manipkit/PushT-v0", manifest.recipe.settings), list(stored_episodes(root, manifest))


def test_every_stored_episode_replays_bit_for_bit(dataset):
    task, episodes = load(dataset)
    assert len(episodes) == 130
    for episode, states in zip(episodes, replay(task, episodes), strict=True):
        assert states.tobytes() == episode.states.tobytes()


def test_a_changed_action_is_found(dataset):
    task, episodes = load(dataset)
    actions = episodes[1].actions + np.float32(0.01) * (np.arange(len(episodes[1])) == 9)[:, None]
    with pytest.raises(manipkit.IntegrityError, match=f"seed {episodes[1].seed}.*after 10 steps"):
        proved(task, [episodes[0], dataclasses.replace(episodes[1], actions=actions)])


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_datasets_of_every_released_format_replay_and_extend(version, tmp_path):
    root = shutil.copytree(SAMPLES / f"v{version}-lerobot", tmp_path / "sample")
    task, episodes = load(root)
    assert len(proved(task, episodes)) == 2
    manipkit.collect("pusht", root, episodes=3, size=16, settings={"contact_friction": 0.5})
    assert [each.plans for each in load(root)[1][:2]] == [each.plans for each in episodes]
