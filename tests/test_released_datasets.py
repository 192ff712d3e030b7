"""Datasets that a release stored open whole, and can be extended."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import manipkit
from manipkit.datasets.manifest import FORMAT_VERSION, read_manifest
from tests.helpers import cli, columns, decode, faults_of, snapshot

SAMPLES = Path(__file__).parent / "samples"
RELEASED_VERSIONS = [1]


@pytest.mark.parametrize("layout", ["lerobot", "lewm", "push-puck", "open-cabinet", "lift-bottle"])
@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_datasets_of_every_released_format_open_whole(version, layout, tmp_path):
    sample = SAMPLES / f"v{version}-{layout}"
    assert manipkit.validate(sample, replay=True)["ok"]
    manipkit.export(sample, tmp_path)
    tables = [path.relative_to(sample) for path in sample.rglob("*.parquet") if "manipkit" not in path.parent.name]
    assert len(tables) >= 3
    for name in tables:
        stored, again = columns(sample / name), columns(tmp_path / name)
        for column, values in stored.items():
            if layout == "lift-bottle" and "observation.state" in column and "count" not in column:
                np.testing.assert_allclose(again[column][:, :16], values, atol=1e-3)  # The goal follows.
            elif values.dtype.kind == "f":
                np.testing.assert_allclose(again[column], values, atol=1e-3)
            elif column != "pixels":  # The bytes of a PNG depend on the processor.
                assert again[column].tolist() == values.tolist()


def test_a_dataset_from_before_a_setting_existed_still_extends(tmp_path):
    root = shutil.copytree(SAMPLES / "v1-push-puck", tmp_path / "set")
    manifest = read_manifest(root)
    (recipe,) = manifest.recipe.tasks
    assert "splat" not in recipe.settings
    settings = recipe.settings | {"max_episode_steps": recipe.max_episode_steps}
    options = {"seed": manifest.recipe.seed, "size": manifest.recipe.size, "until": recipe.until, "settings": settings}
    assert manipkit.collect("push-puck", root, episodes=manifest.episodes + 1, **options).episodes > manifest.episodes


def seeds(root):
    return columns(root / "meta/episodes")["seed"].tolist()


def test_extending_format_1_upgrades_it_and_keeps_its_seed_rule_and_its_pictures(tmp_path):
    sample = SAMPLES / "v1-whole-lift-bottle"
    root = shutil.copytree(sample, tmp_path / "set")
    manipkit.collect("lift-bottle", root, episodes=2, size=16)
    assert snapshot(root) == snapshot(sample)

    manipkit.collect("lift-bottle", root, episodes=3, size=16, workers=1)
    assert read_manifest(root).format_version == FORMAT_VERSION
    assert seeds(root)[:2] == seeds(sample)
    assert 100_000 <= seeds(root)[2] < 1_000_000
    rows = columns(root / "data/chunk-000/file-000.parquet")
    assert np.array_equal(rows["observation.state"][:, 16:], rows["goal"])
    for video in sample.rglob("*.mp4"):
        for (_, before), (_, after) in zip(decode(video), decode(root / video.relative_to(sample)), strict=False):
            assert np.array_equal(before, after)
    assert faults_of(manipkit.validate(root, replay=True, workers=1)) == []
    assert "--seed-space=published" in (root / "README.md").read_text()


def test_extending_format_1_with_a_users_arm_carries_one_copy_of_it(tmp_path):
    root = shutil.copytree(SAMPLES / "v1-whole-own-arm", tmp_path / "set")
    settings = {"arm_mjcf": SAMPLES / "arm/seven.xml", "arm_tool_site": "plate", "cameras": "base_camera"}
    manipkit.collect("push-puck", root, episodes=2, size=16, settings=settings, workers=1)
    assert len(list(root.rglob("*.mjz"))) == 1
    assert faults_of(manipkit.validate(root, replay=True, workers=1)) == []


def test_the_published_seed_rule_can_still_be_asked_for(tmp_path):
    assert cli("collect", "pusht", tmp_path, "--episodes=3", "--size=16", "--seed-space=published").returncode == 0
    assert seeds(tmp_path) == seeds(SAMPLES / "v1-whole-pusht")


def test_an_export_of_format_1_follows_its_source_into_format_2(tmp_path):
    source = shutil.copytree(SAMPLES / "v1-whole-push-puck", tmp_path / "source")
    out = shutil.copytree(source, tmp_path / "out")
    manipkit.collect("push-puck", source, episodes=4, size=16, workers=1)
    assert manipkit.export(source, out, workers=1).new_episodes == 1
    assert faults_of(manipkit.validate(out, replay=True, workers=1)) == []


def test_ctrl_c_during_the_upgrade_leaves_a_finished_dataset(tmp_path):
    def press_ctrl_c(activity, done, total):
        if activity.startswith("Upgrading"):
            signal.raise_signal(signal.SIGINT)

    root = shutil.copytree(SAMPLES / "v1-whole-pusht", tmp_path / "set")
    with pytest.raises(KeyboardInterrupt):
        manipkit.collect("pusht", root, episodes=4, size=16, progress=press_ctrl_c)
    assert manipkit.validate(root)["ok"]
