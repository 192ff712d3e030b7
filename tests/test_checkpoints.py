"""The shipped policies, stored checkpoints, and what is refused."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import manipkit
from manipkit.policies.learned.checkpoint import SHIPPED
from tests.helpers import cli

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def teacher(tmp_path):
    return shutil.copytree(SHIPPED / "lift-bottle/teacher", tmp_path / "copy")


def edit_card(folder, change):
    change(card := json.loads((folder / "policy.json").read_text()))
    (folder / "policy.json").write_text(json.dumps(card))


@pytest.mark.parametrize(("task", "policy"), [("lift-bottle", "teacher"), ("lift-bottle", "student"), ("pusht", "bc")])
def test_a_shipped_policy_solves_its_task(task, policy):
    result = manipkit.eval(task, policy=policy, episodes=10)
    assert (result["success_rate"] >= 0.8, result["invalid_episodes"]) == (True, 0)


def test_episodes_do_not_depend_on_torchs_threads():
    own, reports = torch.get_num_threads(), []
    for threads in (1, 2, 3, own):
        torch.set_num_threads(threads)
        reports.append(manipkit.eval("pusht", policy="bc", episodes=30))
        assert torch.get_num_threads() == threads
    assert all(report == reports[0] for report in reports)


def test_acting_uses_none_of_torchs_threads_and_leaves_the_users_setting():
    policy = manipkit.load_policy("bc")
    observation, _ = gym.make_vec("manipkit/PushT-v0", num_envs=600, **policy.settings).reset(seed=0)
    threads_seen = set()
    policy.actor.register_forward_hook(lambda *_: threads_seen.add(torch.get_num_threads()))
    users_threads = torch.get_num_threads()
    torch.set_num_threads(3)
    actions = policy.act(observation)
    assert (threads_seen, torch.get_num_threads()) == ({1}, 3)
    torch.set_num_threads(users_threads)
    last_alone = policy.act({name: values[-1] for name, values in observation.items()})
    np.testing.assert_allclose(actions[-1], last_alone, atol=0.01)


@pytest.mark.parametrize("field", ["task", "env_id"])
def test_a_card_cannot_name_a_module_to_import(field, teacher, monkeypatch):
    (teacher / "planted.py").write_text("raise SystemExit('It was imported.')")
    monkeypatch.syspath_prepend(teacher)
    edit_card(teacher, lambda card: card["contract"].update({field: "planted:CartPole-v1"}))
    with pytest.raises(manipkit.UsageError, match="planted:CartPole-v1"):
        manipkit.load_policy(teacher)
    with pytest.raises(manipkit.UsageError, match="planted:CartPole-v1"):
        manipkit.eval("lift-bottle", policy=teacher)


def test_the_student_is_lost_without_its_cameras():
    assert manipkit.eval("lift-bottle", policy="student", episodes=5, blank_cameras=True)["success_rate"] == 0
    with pytest.raises(manipkit.UsageError, match="Only a checkpoint that sees images"):
        manipkit.eval("lift-bottle", policy="teacher", blank_cameras=True)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("v*-checkpoint-*")), ids=lambda path: path.name)
def test_a_checkpoint_of_each_format_version_acts_as_it_did(sample):
    policy = manipkit.load_policy(sample)
    env, actions = gym.make("manipkit/PushT-v0", **policy.settings), []
    observation, _ = env.reset(seed=0)
    for _ in range(5):
        actions.append(policy.act(observation))
        observation, *_ = env.step(actions[-1])
    np.testing.assert_allclose(actions, json.loads((sample / "actions.json").read_text()), atol=0.01)


def test_a_partial_reset_starts_only_those_worlds_afresh():
    policy, fresh = manipkit.load_policy("bc"), manipkit.load_policy("bc")
    envs = gym.make_vec("manipkit/PushT-v0", num_envs=2, **policy.settings)
    observation, _ = envs.reset(seed=0)
    for _ in range(3):
        observation, *_ = envs.step(policy.act(observation))
    policy.reset(np.array([True, False]))
    assert np.isclose(policy.act(observation), fresh.act(observation)).all(axis=1).tolist() == [True, False]
    with pytest.raises(manipkit.UsageError, match="needs agent_pos, and the observation has only observation"):
        policy.act(np.zeros(5))


@pytest.mark.parametrize(
    ("task", "policy", "settings", "message"),
    [
        ("lift-bottle", "teacher", {"visual": True}, "it is a state policy, and these settings make a visual task"),
        ("lift-bottle", "student", {"visual": False}, "it needs the images rgb, rgb_base_camera"),
        (
            "lift-bottle",
            "student",
            {"camera_cfgs": {"base_camera": {"width": 32}}},
            r"base_camera has the shape \(96, 128, 3\)",
        ),
        ("lift-bottle", "student", {"action_mode": "torque"}, "its action has the unit"),
        ("pusht", "bc", {"goal_pose": "random"}, "it has no goal_pose input"),
        ("pusht", SHIPPED / "lift-bottle/teacher", {}, "trained for lift-bottle, not pusht"),
        ("pusht", "teacher", {}, "Unknown policy 'teacher'. Give expert, bc, bc-cameras, a checkpoint's folder"),
    ],
)
def test_another_contract_is_refused_with_the_difference(task, policy, settings, message):
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.eval(task, policy=policy, settings=settings)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def zeroed(path):
    path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: cut(folder / "policy.safetensors"), "policy.safetensors is cut short"),
        (lambda folder: (folder / "policy.safetensors").write_bytes(b""), "policy.safetensors is cut short"),
        (lambda folder: zeroed(folder / "policy.safetensors"), "does not have the sha256"),
        (lambda folder: cut(folder / "policy.json"), r"Cannot read .*policy\.json"),
        (lambda folder: (folder / "policy.safetensors").unlink(), "has lost its policy.safetensors"),
        (lambda folder: torch.save(Trap(folder / "ran"), folder / "policy.safetensors"), "is a pickle"),
        (lambda folder: (folder / "policy.safetensors").write_bytes(pickle.dumps(Trap(folder / "ran"))), "is a pickle"),
        (lambda folder: (folder / "policy.json").rename(folder / "model_100.pt"), "model_100.pt is a pickle"),
        (
            lambda folder: edit_card(folder, lambda card: card.update(format_version=99)),
            "format version 99, which is newer",
        ),
        (
            lambda folder: edit_card(folder, lambda card: card["architecture"].update(hidden=[4096] * 16)),
            "another network",
        ),
        (
            lambda folder: edit_card(folder, lambda card: card["contract"].update(env_id="manipkit/LiftBottle-v7")),
            "-v7",
        ),
    ],
)
def test_a_damaged_checkpoint_or_a_pickle_is_refused(damage, message, teacher):
    damage(teacher)
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.eval("lift-bottle", policy=teacher)
    assert not (teacher / "ran").exists()


def test_a_local_folder_with_a_shipped_name_is_not_guessed_at(teacher):
    teacher.rename(teacher.with_name("teacher"))
    result = cli("eval", "lift-bottle", "--policy", "teacher", cwd=teacher.parent)
    assert (result.returncode, "Give ./teacher" in result.stderr) == (2, True)


def test_the_core_runs_without_torch_and_names_the_extra():
    script = """
import sys, pytest
sys.modules.update(dict.fromkeys(["torch", "rsl_rl", "safetensors", "tensorboard"]))
import manipkit, manipkit.cli
assert manipkit.eval("pusht", episodes=1)["success_rate"] == 1
for call in lambda: manipkit.eval("pusht", policy="bc"), lambda: manipkit.train("teacher", "pusht", "out"):
    pytest.raises(manipkit.UsageError, call).match(r'needs torch.*pip install ".\\[train\\]"')
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_renamed_checkpoint_extends_its_dataset(tmp_path):
    for count, name in enumerate(("first", "second"), 1):
        policy = shutil.copytree(SHIPPED / "pusht/bc", tmp_path / name)
        settings = {"max_episode_steps": 3}
        assert manipkit.collect(
            "pusht", tmp_path / "set", policy=policy, episodes=count, settings=settings
        ).new_episodes
