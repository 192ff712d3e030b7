import numpy as np
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit.pusht.planner.search import Search
from tests.helpers import LEWM_RECIPE, assert_same_content, cli, snapshot


def test_export_gives_what_collect_gives_in_the_other_layout_without_planning(lewm, tmp_path, monkeypatch):
    manipkit.collect("pusht", tmp_path / "lerobot", episodes=3, until="horizon", **LEWM_RECIPE)
    monkeypatch.delattr(Search, "choose")
    manipkit.export(lewm, tmp_path / "to-lerobot", format="lerobot")
    manipkit.export(tmp_path / "lerobot", tmp_path / "to-lewm", format="lewm")
    assert_same_content(tmp_path / "to-lerobot", tmp_path / "lerobot")
    assert_same_content(tmp_path / "to-lewm", lewm)


def test_export_resizes_and_follows_an_extended_source(dataset, tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    for count in (20, 130):
        manipkit.collect("pusht", source, episodes=count, size=16)
        before = snapshot(source)
        assert cli("export", source, out, "--size", 32).returncode == 0
        assert snapshot(source) == before
    assert_same_content(out, dataset)


def test_stored_episodes_that_were_edited_and_do_not_replay_are_not_exported(dataset_copy, tmp_path):
    path = dataset_copy / "meta/manipkit/episodes-00000.parquet"
    table = pq.read_table(path)
    pq.write_table(table.set_column(0, "seed", [[5, *table["seed"].to_pylist()[1:]]]), path)
    result = cli("export", dataset_copy, tmp_path / "out")
    assert (result.returncode, "seed 5 does not replay" in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "out", "options", "named"),
    [
        ("copy", "copy", {"size": 64}, "the dataset itself"),
        ("copy", "copy/smaller", {}, "inside it"),
        ("copy/meta", "out", {}, "not a dataset that manipkit wrote"),
        ("copy", "out", {"settings": {"contact_friction": 1}}, "contact_friction would change"),
        ("copy", "out", {"settings": {"max_episode_steps": 9}}, "max_episode_steps would change"),
        ("copy", "out", {"settings": {"render_mode": "human"}}, "Unknown render_mode 'human'"),
        ("copy", "out", {"format": "lewm", "size": 96}, "always has 512"),
    ],
)
def test_a_wrong_export_is_named(dataset_copy, tmp_path, source, out, options, named):
    before = snapshot(tmp_path)
    with pytest.raises(manipkit.UsageError, match=named):
        manipkit.export(tmp_path / source, tmp_path / out, **options)
    assert snapshot(tmp_path) == before


def test_two_sources_are_never_mixed(tmp_path):
    for count in (1, 2):
        policy, settings = lambda seen, count=count: seen[:, :2] + count, {"max_episode_steps": 2}
        manipkit.collect("pusht", tmp_path / str(count), episodes=count, policy=policy, settings=settings)
    manipkit.export(tmp_path / "1", tmp_path / "out", settings=settings | {"render_mode": "rgb_array"})
    with pytest.raises(manipkit.UsageError, match="other episodes"):
        manipkit.export(tmp_path / "2", tmp_path / "out")


@pytest.mark.parametrize("differs_from", [0, 1])
def test_a_full_folder_of_other_episodes_does_not_pass_for_the_export(differs_from, tmp_path):
    def record(name, shift):
        def policy(seen):
            return seen[:, :2] + shift * (np.arange(len(seen)) == differs_from)[:, None]

        manipkit.collect("pusht", tmp_path / name, episodes=3, policy=policy, settings={"max_episode_steps": 2})

    record("a", 1)
    record("b", 2)
    assert [manipkit.export(tmp_path / "a", tmp_path / "out").new_episodes for _ in range(2)] == [3, 0]
    with pytest.raises(manipkit.UsageError, match="other episodes"):
        manipkit.export(tmp_path / "b", tmp_path / "out")
