"""LeRobot reads, merges and trains on the instructions and subtasks of our datasets."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets
from lerobot.datasets.language import language_feature_info
from lerobot.datasets.language_render import active_at

import manipkit
from interop.test_lerobot import load, train_a_tiny_act
from tests.suite_tasks import small_tasks
from tests.test_dataset_language import Narrator

STEPS = 40
PHRASES = [f"do stage {step // 7}" for step in range(STEPS)]


def collect(root, seed, tasks="touch", **settings):
    settings = {"max_episode_steps": STEPS, **settings}
    with small_tasks():
        policy = Narrator(subtask=PHRASES)
        manipkit.collect(tasks, root, episodes=3, seed=seed, size=64, policy=policy, settings=settings, workers=1)
    return root


@pytest.fixture(scope="module")
def narrated(tmp_path_factory):
    """Three episodes of two tasks."""
    return collect(tmp_path_factory.mktemp("narrated") / "dataset", "first", "touch,nudge")


def stored_instructions(root):
    return [text for (text,) in pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet")["tasks"].to_pylist()]


def assert_rows_have(dataset, instructions):
    assert len(dataset) == STEPS * len(instructions)
    for index in range(len(dataset)):
        row = dataset[index]
        assert row["task"] == instructions[index // STEPS]
        subtask = active_at(row["timestamp"].item(), persistent=row["language_persistent"], style="subtask")
        assert subtask["content"] == PHRASES[index % STEPS]


def test_the_loader_gives_each_row_its_instruction_and_its_subtask(narrated):
    dataset = load(narrated)
    assert dataset.features["language_persistent"] == language_feature_info()["language_persistent"]
    assert_rows_have(dataset, stored_instructions(narrated))


def test_the_merge_and_delete_tools_keep_the_subtasks(narrated, tmp_path):
    more = collect(tmp_path / "more", "second")
    instructions = stored_instructions(narrated) + stored_instructions(more)
    merged = merge_datasets([load(narrated), load(more)], "local/merged", tmp_path / "merged")
    assert_rows_have(load(tmp_path / "merged"), instructions)
    assert "language_persistent" not in str(manipkit.validate(tmp_path / "merged", workers=1)["findings"])
    assert_rows_have(delete_episodes(merged, [0, 4], tmp_path / "edited"), [instructions[i] for i in (1, 2, 3, 5)])


def test_only_a_dataset_without_subtasks_merges_with_one_that_has_none(narrated, tmp_path):
    plain = collect(tmp_path / "plain", "second", subtasks=False)
    with pytest.raises(ValueError, match="features"):
        merge_datasets([load(narrated), load(plain)], "local/refused", tmp_path / "refused")
    with small_tasks():
        manipkit.export(narrated, tmp_path / "stripped", settings={"subtasks": False}, workers=1)
    merged = merge_datasets([load(tmp_path / "stripped"), load(plain)], "local/merged", tmp_path / "merged")
    assert merged.num_episodes == 6


def test_lerobot_trains_on_a_dataset_with_subtasks(narrated, tmp_path):
    losses = [float(loss) for loss in re.findall(r"\sloss:(\S+)", train_a_tiny_act(narrated, tmp_path))]
    assert (len(losses), np.isfinite(losses).all()) == (4, True)
