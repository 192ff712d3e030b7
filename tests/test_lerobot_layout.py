import itertools
import json

import gymnasium as gym
import numpy as np
import pyarrow.parquet as pq

import manipkit
from manipkit.runtime.seeding import seed_sequence
from tests.helpers import columns, decode, psnr
from tests.test_formats import assert_stats_of

VIDEO = "videos/observation.image"


def episode_rows(root):
    return pq.read_table(root / "meta/episodes").to_pylist()


def test_rows_and_pictures_are_what_the_env_gives_for_those_actions(dataset):
    data, episodes = columns(dataset / "data"), episode_rows(dataset)
    videos = [decode(path) for path in sorted(dataset.rglob("*.mp4"))]
    env = gym.make("manipkit/PushT-v0", obs_type="pixels_agent_pos", observation_width=32, observation_height=32)
    for episode in episodes[:2] + episodes[98:102]:
        seen, _ = env.reset(seed=episode["seed"])
        for row in range(episode["dataset_from_index"], episode["dataset_to_index"]):
            time = episode[f"{VIDEO}/from_timestamp"] + data["timestamp"][row]
            shown_at, picture = videos[episode[f"{VIDEO}/file_index"]][round(time * 10)]
            assert abs(shown_at - time) < 1e-4
            assert psnr(picture, seen["pixels"]) > 30
            assert np.array_equal(data["observation.state"][row], seen["agent_pos"].astype("f4"))
            seen, reward, _, _, info = env.step(data["action"][row])
            assert data["next.reward"][row] == np.float32(reward)
            assert data["next.success"][row] == info["is_success"]
        assert episode["solved"]
        assert info["coverage"] >= 0.95


def test_indices_and_totals_agree(dataset):
    data, episodes = columns(dataset / "data"), episode_rows(dataset)
    info, lengths = json.loads((dataset / "meta/info.json").read_text()), [row["length"] for row in episodes]
    assert [row["seed"] for row in episodes] == list(itertools.islice(seed_sequence("pusht", "52-bit"), 130))
    assert (info["total_episodes"], info["total_frames"], info["splits"]) == (
        130,
        sum(lengths),
        {"train": "0:130"},
    )
    assert set(info["features"]) == {*data, "observation.image"}
    assert np.array_equal(data["index"], np.arange(sum(lengths)))
    assert np.array_equal(data["episode_index"], np.repeat(np.arange(130), lengths))
    assert np.array_equal(data["frame_index"], np.concatenate([np.arange(n) for n in lengths]))
    assert np.array_equal(np.flatnonzero(data["next.done"]) + 1, [row["dataset_to_index"] for row in episodes])
    assert [len(decode(path)) for path in sorted(dataset.rglob("*.mp4"))] == [
        sum(lengths[:100]),
        sum(lengths[100:]),
    ]


def test_statistics_are_exact(dataset):
    data, episode = columns(dataset / "data"), episode_rows(dataset)[117]
    stats = json.loads((dataset / "meta/stats.json").read_text())
    for name, values in data.items():
        values = values.reshape(len(values), -1)
        assert_stats_of(stats[name], values)
        own = {key: episode[f"stats/{name}/{key}"] for key in stats[name]}
        assert_stats_of(own, values[episode["dataset_from_index"] : episode["dataset_to_index"]])


def test_picture_statistics_are_those_of_the_rendered_frames(tmp_path):
    manipkit.collect("pusht", tmp_path, episodes=2, size="48x32")
    env = gym.make("manipkit/PushT-v0", obs_type="pixels", observation_width=48, observation_height=32)
    actions, pictures = columns(tmp_path / "data")["action"], []
    for episode in episode_rows(tmp_path):
        pictures.append(env.reset(seed=episode["seed"])[0])
        pictures += [env.step(a)[0] for a in actions[episode["dataset_from_index"] : episode["dataset_to_index"] - 1]]
    stats = json.loads((tmp_path / "meta/stats.json").read_text())["observation.image"]
    assert np.shape(stats["mean"]) == (3, 1, 1)
    assert_stats_of(stats, np.reshape(pictures, (-1, 3)) / 255)
    assert decode(next(tmp_path.rglob("*.mp4")))[0][1].shape == (32, 48, 3)
