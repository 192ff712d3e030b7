"""LeRobot's own commands run manipkit's checkpoints."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot_policy_manipkit import ManipkitConfig

import manipkit
from interop.test_lerobot import run
from manipkit.policies.learned.checkpoint import SHIPPED
from tests.helpers import BRISK

QUICK = {"see": "cameras", "size": "32x24", "updates": 5, "hidden": [16], "validation_episodes": 1, "video": False}


@pytest.fixture(scope="module", params=["states", "rows"])
def checkpoint(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    manipkit.collect("pick-place", folder / "set", episodes=3, size="64x48", settings=BRISK, workers=1)
    manipkit.train("bc", folder / "set", folder / "run", learn_from=request.param, **QUICK)
    return folder / "run"


def test_the_plug_in_gives_the_checkpoints_own_actions_with_a_camera_renamed(checkpoint):
    config = PreTrainedConfig.from_pretrained(checkpoint)
    assert isinstance(config, ManipkitConfig)
    theirs = get_policy_class(config.type).from_pretrained(checkpoint, config=config)
    renaming = {"rename_map": {"observation.images.laptop": "observation.images.front"}}
    before, after = make_pre_post_processors(
        config, checkpoint, preprocessor_overrides={"rename_observations_processor": renaming}
    )

    ours = manipkit.load_policy(checkpoint)
    env = gym.make("manipkit/PickPlace-v0", obs_mode="features", camera_cfgs={"width": 128, "height": 96}, **BRISK)
    observation, info = env.reset(seed=0)
    for _ in range(20):
        action = ours.act(observation, info["instruction"])
        frame = {name.replace("front", "laptop"): value for name, value in observation.items()}
        batch = prepare_observation_for_inference(frame, torch.device("cpu"), info["instruction"])
        np.testing.assert_array_equal(after(theirs.select_action(before(batch)))[0], action)
        observation, *_ = env.step(action)


def test_lerobot_rollout_drives_a_simulated_robot(checkpoint, tmp_path):
    options = {
        "policy.path": checkpoint,
        "robot.type": "sim",
        "robot.env.type": "manipkit",
        "robot.env.task": "pick-place",
        "robot.env.size": "64x48",
        "robot.env.settings": json.dumps(BRISK),
        "strategy.type": "episodic",
        "dataset.repo_id": "local/rollout_ours",
        "dataset.root": tmp_path / "rollout",
        "dataset.single_task": "Put the cube in the bowl.",
        "dataset.push_to_hub": "false",
        "dataset.num_episodes": 1,
        "dataset.episode_time_s": 1,
        "dataset.reset_time_s": 0,
        "play_sounds": "false",
    }
    run("lerobot-rollout", tmp_path, options)
    rows = LeRobotDataset("local/rollout_ours", root=tmp_path / "rollout").hf_dataset
    states = np.stack(rows["observation.state"])
    actions = np.stack(rows["action"])
    assert len(states) > 5
    assert np.ptp(states, axis=0).max() > 1
    assert np.abs(states[-1, :5] - actions[-1, :5]).max() < 15


def test_lerobot_eval_finds_that_the_shipped_policy_solves_push_t(tmp_path):
    options = {
        "policy.path": SHIPPED / "pusht/bc-cameras",
        "env.type": "manipkit",
        "env.task": "pusht",
        "env.size": 96,
        "eval.n_episodes": 4,
        "eval.batch_size": 4,
        "eval.use_async_envs": "false",
        "output_dir": tmp_path / "eval",
    }
    run("lerobot-eval", tmp_path, options)
    assert json.loads((tmp_path / "eval/eval_info.json").read_text())["overall"]["pc_success"] >= 75
