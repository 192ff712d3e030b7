"""`manipkit eval` runs LeRobot's checkpoints as `lerobot-eval` does, and LeRobot's commands run every task."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.envs.factory import make_env
from lerobot.processor import (
    DeviceProcessorStep,
    PolicyProcessorPipeline,
    RenameObservationsProcessorStep,
    policy_action_to_transition,
    transition_to_policy_action,
)
from lerobot.robots import make_robot_from_config
from lerobot.robots.sim_robot import SimRobotConfig
from lerobot_env_manipkit import ManipkitEnv

import manipkit
from interop.standin import StandinConfig
from interop.standin.modeling_standin import StandinPolicy
from interop.test_lerobot import run, train_a_tiny_act
from tests.helpers import assert_same_content
from tests.hub import Repo
from tests.test_hub import hub  # noqa: F401

# Every object starts in one place, so a briefly trained policy gets hold of some kinds and not of others.
ONE_PLACE = {"style": "direct", "distractors": 0, "dr_scale": 0, "fps": 10, "cameras": ["front"]}
STEPS = {"max_episode_steps": 50}


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    folder = tmp_path_factory.mktemp("act")
    manipkit.collect("pick-object", folder / "set", episodes=12, size=32, settings=ONE_PLACE)
    longer = {"steps": 200, "batch_size": 8, "log_freq": 100, "policy.optimizer_lr": 2e-3, "policy.use_vae": "false"}
    train_a_tiny_act(folder / "set", folder, **longer, **{"policy.dropout": 0})
    return folder / "run/checkpoints/last/pretrained_model"


@pytest.fixture
def standin(tmp_path):
    config = StandinConfig(
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, (6,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        log_file=str(tmp_path / "told.jsonl"),
        device="cpu",
    )
    folder = tmp_path / "standin"
    StandinPolicy(config).save_pretrained(folder)
    steps = [RenameObservationsProcessorStep(), DeviceProcessorStep()]
    PolicyProcessorPipeline(steps, name="policy_preprocessor").save_pretrained(folder)
    converters = {"to_transition": policy_action_to_transition, "to_output": transition_to_policy_action}
    PolicyProcessorPipeline([], name="policy_postprocessor", **converters).save_pretrained(folder)
    return folder


def lerobot_eval(policy, task, settings, episodes, folder, **more):
    options = {
        "policy.path": policy,
        "env.type": "manipkit",
        "env.task": task,
        "env.size": 32,
        "env.settings": json.dumps(settings),
        "eval.n_episodes": episodes,
        "output_dir": folder / "eval",
        "seed": 0,
    }
    run("lerobot-eval", folder, options | more)
    return json.loads((folder / "eval/eval_info.json").read_text())


def test_a_small_act_has_the_same_outcome_on_each_seed_as_in_lerobot_eval(act, tmp_path):
    theirs = lerobot_eval(act, "pick-object", ONE_PLACE | STEPS, 20, tmp_path, **{"eval.batch_size": 20})
    ours = manipkit.eval("pick-object", policy=act, episodes=20, settings=STEPS)
    solved = [row["solved"] for row in ours["per_episode"]]
    assert solved == theirs["per_task"][0]["metrics"]["successes"]
    assert 0 < sum(solved) < 20


@pytest.mark.parametrize("is_async", ["false", "true"])
def test_each_world_gets_its_own_instruction_in_both_commands(standin, is_async, tmp_path, monkeypatch):
    env = gym.make("manipkit/PickPlace-v0")
    expected = [env.reset(seed=seed)[1]["instruction"] for seed in range(6)]
    assert len(set(expected)) == 6
    log = tmp_path / "told.jsonl"
    settings = {"max_episode_steps": 2}

    manipkit.eval("pick-place", policy=standin, episodes=6, settings=settings)
    assert json.loads(log.read_text().splitlines()[-1])[:6] == expected
    log.unlink()

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    options = {"eval.batch_size": 3, "eval.use_async_envs": is_async, "env.discover_packages_path": "interop.standin"}
    lerobot_eval(standin, "pick-place", settings, 6, tmp_path, **options)
    assert list(map(json.loads, log.read_text().splitlines())) == [expected[:3]] * 2 + [expected[3:]] * 2


def test_a_policy_that_samples_records_the_same_data_each_time_and_leaves_torchs_state_alone(standin, tmp_path):
    before = torch.get_rng_state()
    options = {"policy": standin, "size": 16, "settings": {"max_episode_steps": 3}, "workers": 1}
    manipkit.collect("pick-place", tmp_path / "whole", episodes=3, **options)
    for episodes in (1, 3):
        manipkit.collect("pick-place", tmp_path / "extended", episodes=episodes, **options)
    assert_same_content(tmp_path / "whole", tmp_path / "extended")
    assert torch.equal(before, torch.get_rng_state())


def test_a_hub_id_is_fetched_without_its_code_and_brings_its_datasets_rate(act, hub, tmp_path):  # noqa: F811
    files = {path.name: path.read_bytes() for path in act.iterdir()}
    files["train_config.json"] = json.dumps({"dataset": {"repo_id": "maker/picks"}}).encode()
    for name, content in {
        "maker/act": files | {"modeling.py": b"raise SystemExit"},
        "maker/picks": {"meta/info.json": (act.parents[3] / "set/meta/info.json").read_bytes()},
    }.items():
        hub.repos[name] = Repo(private=False)
        hub.repos[name].commit(content)
    hub.uses_xet = False
    for name in ("maker/act", "hf://maker/act@main"):
        result = manipkit.eval("pick-object", policy=name, episodes=1, settings={"max_episode_steps": 2})
        assert (result["settings"]["fps"], result["policy"]) == (10, name.removeprefix("hf://"))
    assert list((tmp_path / "home").rglob("*.py")) == []
    with pytest.raises(manipkit.UsageError, match="find the policy maker/none"):
        manipkit.eval("pick-object", policy="maker/none")


@pytest.mark.parametrize(
    ("changes", "message"), [({"n_encoder_layers": 2}, "Missing key"), ({"type": "planted.Policy"}, "not registered")]
)
def test_a_checkpoint_whose_settings_do_not_fit_its_weights_is_refused(act, changes, message, tmp_path):
    folder = shutil.copytree(act, tmp_path / "policy")
    (folder / "config.json").write_text(json.dumps(json.loads((act / "config.json").read_text()) | changes))
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.eval("pick-object", policy=folder)


@pytest.mark.parametrize("task", [entry.name for entry in manipkit.list()])
def test_every_task_is_a_native_batch_and_a_robot_with_its_datasets_names(task, tmp_path):
    settings = {"max_episode_steps": 2}
    manipkit.collect(task, tmp_path, episodes=1, size=16, settings=settings, workers=1)
    info = json.loads((tmp_path / "meta/info.json").read_text())
    config = ManipkitEnv(task=task, settings=settings, size="16")
    robot = make_robot_from_config(SimRobotConfig(env=config))
    robot.connect()
    assert robot.robot_type == info["robot_type"]
    assert list(robot.action_features) == info["features"]["action"]["names"]
    assert [name for name in robot.get_observation() if name not in robot.cameras] == (
        info["features"]["observation.state"]["names"]
    )
    for _ in range(2):
        robot.send_action(dict.fromkeys(robot.action_features, 0.0))
    assert robot.episode_ended
    assert robot.latest.task[0].endswith((".", "?"))

    ((env,),) = (each.values() for each in make_env(config, n_envs=3).values())
    env.reset(seed=0)
    (batch,) = env._envs
    assert batch.world.size == 3
    for _ in range(2):
        env.step(np.zeros(env.action_space.shape, np.float32))
    assert not batch.world.is_running.any()
