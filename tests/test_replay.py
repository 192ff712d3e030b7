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
from tests.helpers import columns

SAMPLES = Path(__file__).parent / "samples"


def load(root):
    manifest = read_manifest(root)
    return make_task("manipkit/PushT-v0", manifest.recipe.settings), list(stored_episodes(root, manifest))


def test_every_stored_episode_replays_bit_for_bit(dataset):
    task, episodes = load(dataset)
    assert len(episodes) == 130
    for episode, again in zip(episodes, replay(task, episodes), strict=True):
        states = again.states
        assert states.tobytes() == episode.states.tobytes()


def test_a_changed_action_is_found(dataset):
    task, episodes = load(dataset)
    actions = episodes[1].actions + np.float32(0.01) * (np.arange(len(episodes[1])) == 9)[:, None]
    with pytest.raises(manipkit.IntegrityError, match=f"seed {episodes[1].seed}.*after 10 steps"):
        proved(task, [episodes[0], dataclasses.replace(episodes[1], actions=actions)])


@pytest.mark.parametrize("layout", ["lerobot", "lewm", "push-puck", "open-cabinet", "lift-bottle"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_datasets_of_every_released_format_open_whole(version, layout, tmp_path):
    sample = SAMPLES / f"v{version}-{layout}"
    assert manipkit.validate(sample, replay=True)["ok"]
    manipkit.export(sample, tmp_path)
    tables = [path.relative_to(sample) for path in sample.rglob("*.parquet") if "manipkit" not in path.parent.name]
    assert len(tables) >= 3
    for name in tables:
        stored, again = columns(sample / name), columns(tmp_path / name)
        for column, values in stored.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(again[column], values, atol=1e-3)
            elif column != "pixels":  # The bytes of a PNG depend on the processor.
                assert again[column].tolist() == values.tolist()


def test_a_dataset_from_before_a_setting_existed_still_extends(tmp_path):
    root = shutil.copytree(SAMPLES / "v1-push-puck", tmp_path / "set")
    manifest = read_manifest(root)
    recipe = manifest.recipe
    assert "splat" not in recipe.settings
    settings = recipe.settings | {"max_episode_steps": recipe.max_episode_steps}
    options = {"seed": recipe.seed, "size": recipe.size, "until": recipe.until, "settings": settings}
    assert manipkit.collect("push-puck", root, episodes=manifest.episodes + 1, **options).episodes > manifest.episodes
