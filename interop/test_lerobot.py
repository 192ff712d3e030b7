import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets, modify_tasks
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.envs.factory import make_env
from lerobot_env_manipkit import ManipkitEnv

import manipkit
from benchmarks.peers import OURS
from tests.helpers import decode, psnr

TASK = "Push the T-shaped block onto the green goal."


def load(root, **options):
    return LeRobotDataset("local/pusht", root=root, **options)


def assert_episodes_follow_from(dataset, seeds):
    """Reads every row, and checks it against an env that is given the same actions."""
    env, seeds, previous = gym.make(OURS, obs_type="pixels_agent_pos"), iter(seeds), None
    for index in range(len(dataset)):
        row = dataset[index]
        if row["frame_index"] == 0:
            (seen, _), previous = env.reset(seed=next(seeds)), None
        image = row["observation.image"].permute(1, 2, 0).numpy() * 255
        assert psnr(image, seen["pixels"]) > 33
        # An image that is one row late would be nearer to the one before.
        if previous is not None and psnr(previous, seen["pixels"]) < 35:
            assert psnr(image, seen["pixels"]) > psnr(image, previous)
        assert np.array_equal(row["observation.state"], seen["agent_pos"].astype("f4"))
        assert row["task"] == TASK
        previous, (seen, reward, *_) = seen["pixels"], env.step(row["action"].numpy())
        assert row["next.reward"] == np.float32(reward)
    assert next(seeds, None) is None


def test_the_loader_reads_every_frame(recorded):
    dataset = load(recorded, video_backend="torchcodec")
    assert dataset.num_episodes == 104
    assert_episodes_follow_from(dataset, dataset.meta.episodes["seed"])


def test_the_other_decoder_and_time_windows_work_across_shards(recorded):
    dataset = load(recorded, video_backend="pyav", episodes=[99, 100])
    assert_episodes_follow_from(dataset, dataset.meta.episodes["seed"][99:101])
    windows = load(recorded, delta_timestamps={"observation.image": [-0.1, 0], "action": [0, 0.1, 0.2]})
    last = windows[len(windows) - 1]
    assert last["observation.image"].shape == (2, 3, 96, 96)
    assert last["action_is_pad"].tolist() == [False, True, True]


def test_the_merge_and_delete_tools_work(recorded, tmp_path):
    manipkit.collect("pusht", tmp_path / "more", episodes=3, seed="more")
    first, second = load(recorded), load(tmp_path / "more")
    seeds = [*first.meta.episodes["seed"], *second.meta.episodes["seed"]]
    merged = merge_datasets([first, second], "local/merged", tmp_path / "merged")
    assert_episodes_follow_from(load(tmp_path / "merged", episodes=range(98, 107)), seeds[98:])

    kept = [1, 99, 101, 105]
    edited = delete_episodes(merged, sorted(set(range(107)) - set(kept)), tmp_path / "edited")
    assert_episodes_follow_from(edited, [seeds[index] for index in kept])
    assert_episodes_follow_from(delete_episodes(second, [1], tmp_path / "direct"), [seeds[104], seeds[106]])


def test_the_statistics_normalise_what_the_loader_gives(recorded):
    dataset = load(recorded)
    actions, stats = torch.stack(list(dataset.hf_dataset["action"])).numpy(), dataset.meta.stats
    assert stats["action"]["q01"] == pytest.approx(np.quantile(actions, 0.01, axis=0))
    images = torch.stack([dataset[index]["observation.image"] for index in range(0, len(dataset), 50)])
    assert stats["observation.image"]["mean"].ravel() == pytest.approx(images.mean((0, 2, 3)).numpy(), abs=0.01)


def run(name, folder, options):
    command = [Path(sys.executable).with_name(name), *(f"--{key}={value}" for key, value in options.items())]
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout + result.stderr


def train_a_tiny_act(root, folder, **changes):
    options = {
        "dataset.repo_id": "local/pusht",
        "dataset.root": root,
        "output_dir": folder / "run",
        "policy.type": "act",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "policy.pretrained_backbone_weights": "null",
        "policy.dim_model": 32,
        "policy.dim_feedforward": 64,
        "policy.n_encoder_layers": 1,
        "policy.n_vae_encoder_layers": 1,
        "policy.chunk_size": 8,
        "policy.n_action_steps": 8,
        "trackio.enable": "false",
        "steps": 4,
        "log_freq": 1,
        "batch_size": 4,
        "num_workers": 0,
    }
    return run("lerobot-train", folder, options | changes)


@pytest.mark.parametrize("task", ["pusht", "lift-bottle", "pick-place"])
def test_lerobot_trains_a_tiny_act_and_evaluates_it_on_our_task(task, tmp_path):
    manipkit.collect(task, tmp_path / "set", episodes=2, size=64)
    losses = [float(loss) for loss in re.findall(r"\sloss:(\S+)", train_a_tiny_act(tmp_path / "set", tmp_path))]
    assert (len(losses), np.isfinite(losses).all()) == (4, True)

    options = {
        "policy.path": tmp_path / "run/checkpoints/last/pretrained_model",
        "policy.device": "cpu",
        "env.type": "manipkit",
        "env.task": task,
        "env.size": 64,
        "env.settings": json.dumps({"max_episode_steps": 12}),
        "eval.n_episodes": 2,
        "eval.batch_size": 2,
        "eval.use_async_envs": "false",
        "output_dir": tmp_path / "eval",
    }
    run("lerobot-eval", tmp_path, options)
    overall = json.loads((tmp_path / "eval/eval_info.json").read_text())["overall"]
    assert (overall["n_episodes"], overall["pc_success"]) == (2, 0)
    assert len(decode(overall["video_paths"][0])) >= 12


@pytest.mark.parametrize("task", ["pusht", "push-puck", "lift-bottle", "pick-place"])
def test_lerobots_env_shows_what_its_loader_reads_and_counts_the_success(task, tmp_path):
    manipkit.collect(task, tmp_path, episodes=1, size=64, until="horizon")
    settings = {"disturbance": 1} if task == "lift-bottle" else {}  # The lift is recorded with pushes.
    dataset = load(tmp_path)
    ((env,),) = (
        each.values() for each in make_env(ManipkitEnv(task=task, size="64", settings=settings), n_envs=1).values()
    )
    seen, _ = env.reset(seed=[dataset.meta.episodes["seed"][0]])
    stored = {f"observation.{key.removeprefix('observation.')}": key for key in dataset.features}
    expected = [name for name, key in stored.items() if key in (name, "goal")]
    assert (sorted(seen), env.call("task_description")[0]) == (sorted(expected), dataset[0]["task"])
    for row in dataset:
        for name, (value,) in seen.items():
            if name in dataset.meta.video_keys:
                assert psnr(row[name].permute(1, 2, 0).numpy() * 255, value) > 22
            else:
                np.testing.assert_array_equal(row[stored[name]], value)
        seen, _, terminated, truncated, info = env.step(row["action"].numpy()[None])
        if terminated[0] or truncated[0]:
            break
    assert info["is_success"][0]


def test_a_policy_that_reads_only_the_state_and_the_cameras_sees_the_lifts_goal(tmp_path):
    manipkit.collect("lift-bottle", tmp_path, episodes=2, size=32, settings={"max_episode_steps": 3})
    dataset = load(tmp_path)
    assert dataset.features["observation.state"]["names"][-3:] == ["goal.x", "goal.y", "goal.z"]
    ((env,),) = (each.values() for each in make_env(ManipkitEnv(task="lift-bottle", size="32"), n_envs=1).values())
    for episode, row in enumerate([dataset[0], dataset[3]]):
        seen, _ = env.reset(seed=[dataset.meta.episodes["seed"][episode]])
        np.testing.assert_array_equal(row["observation.state"][-3:], row["goal"])
        np.testing.assert_array_equal(seen["observation.state"][0, -3:], row["goal"])
    assert not torch.equal(dataset[0]["goal"], dataset[3]["goal"])


def test_the_loader_reads_a_classic_control_env_with_its_renderings(tmp_path):
    settings = {"render_mode": "rgb_array"}
    manipkit.collect("CartPole-v1", tmp_path, policy=lambda seen: seen[:, 2] > 0, episodes=2, settings=settings)
    dataset, env = load(tmp_path), gym.make("CartPole-v1", **settings)
    state, _ = env.reset(seed=dataset.meta.episodes["seed"][1])
    for row in load(tmp_path, episodes=[1]):
        np.testing.assert_array_equal(row["observation.state"], state)
        assert psnr(row["observation.images.render"].permute(1, 2, 0).numpy() * 255, env.render()) > 35
        state, _, terminated, *_ = env.step(int(row["action"]))
    assert terminated


def test_the_loader_reads_colour_and_depth_of_an_arm_task(tmp_path):
    settings = {"obs_mode": "rgbd", "camera_cfgs": {"width": 96, "height": 64}}
    manipkit.collect("open-cabinet", tmp_path / "set", episodes=3, settings=settings)
    assert manipkit.validate(tmp_path / "set", replay=True, strict=True)["ok"]
    seed = load(tmp_path / "set").meta.episodes["seed"][2]
    dataset, env = (
        delete_episodes(load(tmp_path / "set"), [0, 1], tmp_path / "edited"),
        gym.make("manipkit/OpenCabinet-v1", **settings),
    )
    seen, _ = env.reset(seed=seed)
    for row, edited in zip(load(tmp_path / "set", episodes=[2]), dataset, strict=True):
        for camera, image in seen["image"].items():
            name = f"observation.images.{camera}"
            assert psnr(row[name].permute(1, 2, 0).numpy() * 255, image["rgb"]) > 25
            np.testing.assert_allclose(row[f"{name}_depth"][0] / 1000, image["depth"][..., 0], rtol=5e-4, atol=8e-4)
            assert torch.equal(edited[f"{name}_depth"], row[f"{name}_depth"])
        seen, *_ = env.step(row["action"].numpy())
    stats = dataset.meta.stats["observation.images.hand_camera_depth"]
    assert stats["mean"].shape == (1, 1, 1)


def test_an_export_never_drops_what_lerobots_tools_added(tmp_path):
    manipkit.collect("pusht", root := tmp_path / "set", episodes=2, size=32)
    modify_tasks(load(root), new_task="Slide it home.")
    with pytest.raises(manipkit.UsageError, match="Slide it home"):
        manipkit.export(root, tmp_path / "out")
    (root / "meta/tasks.parquet").rename(tmp_path / "tasks.parquet")
    assert manipkit.export(root, tmp_path / "out").episodes == 2

    (tmp_path / "tasks.parquet").rename(root / "meta/tasks.parquet")
    dataset, row = LeRobotDataset.resume("local/pusht", root=root), load(root)[0]
    frame = {name: row[name].reshape(-1).numpy() for name in dataset.features if name.startswith(("next", "action"))}
    frame |= {"observation.state": row["observation.state"].numpy(), "observation.image": np.zeros((32, 32, 3), "u1")}
    for _ in range(3):
        dataset.add_frame(frame | {"task": row["task"]})
    dataset.save_episode(), dataset.finalize()
    assert manipkit.validate(root)["ok"]
    with pytest.raises(manipkit.UsageError, match="has 3 episodes, and manipkit recorded 2"):
        manipkit.export(root, tmp_path / "more")
