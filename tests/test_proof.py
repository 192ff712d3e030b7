"""Whole episodes that the first release stored prove on any machine, and planted faults do not."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import manipkit
from manipkit.datasets.manifest import read_manifest
from manipkit.policies.player import Player
from manipkit.runtime.math_library import math_fingerprint
from manipkit.storage.archive import stored_episodes
from manipkit.storage.proof import Proof, prove
from manipkit.storage.tasks import recorded_task
from manipkit.world.replay import first_difference, replay
from manipkit.world.rollout import rollout
from tests.archives import change_an_action, move_for_one_step, only_task
from tests.helpers import columns, faults_of

SAMPLES = Path(__file__).parent / "samples"
# With this, glibc computes sines and the like without fused multiply-adds, as Windows and older processors do.
OTHER_MATHS = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4"}
# Where each task's object is in a state, and 5 mm in its units. Push-T's arena is about half a metre wide.
OBJECTS = {
    "pusht": ("block_pose", 0, 5.0),
    "push-puck": ("qpos", 6, 0.005),
    "own-arm": ("qpos", 7, 0.005),
    "open-cabinet": ("qpos", 13, 0.005),
    "lift-bottle": ("qpos", 12, 0.005),
}


def load(root):
    manifest = read_manifest(root)
    return recorded_task(only_task(root)), list(stored_episodes(root, manifest))


def codes(root):
    return faults_of(manipkit.validate(root, replay=True, workers=1))


@pytest.mark.parametrize("name", OBJECTS)
def test_released_episodes_prove_and_export(name, tmp_path):
    sample = SAMPLES / f"v1-whole-{name}"
    manipkit.export(sample, tmp_path, workers=1)
    for root in sample, tmp_path:
        result = manipkit.validate(root, replay=True, workers=1)
        assert faults_of(result) == []
        assert result["proof"] in ("bit-exact", "step by step")
    for stored, exported in zip(load(sample)[1], load(tmp_path)[1], strict=True):
        assert exported.states.tobytes() == stored.states.tobytes()
    stored_rows, exported_rows = (columns(root / "data/chunk-000/file-000.parquet") for root in (sample, tmp_path))
    for column, values in stored_rows.items():
        exported = exported_rows[column][..., : values.shape[1]] if values.ndim == 2 else exported_rows[column]
        np.testing.assert_allclose(exported, values, atol=1e-6)


@pytest.mark.parametrize("name", OBJECTS)
def test_released_episodes_with_a_planted_fault_do_not_prove(name, tmp_path):
    sample = SAMPLES / f"v1-whole-{name}"
    in_contact = len(load(sample)[1][0]) - 6
    changed = shutil.copytree(sample, tmp_path / "changed")
    change_an_action(changed, in_contact)
    moved = shutil.copytree(sample, tmp_path / "moved")
    move_for_one_step(moved, in_contact, *OBJECTS[name])
    assert codes(changed) == codes(moved) == ["replay-archive"]
    with pytest.raises(manipkit.IntegrityError, match=f"after {in_contact} steps"):
        manipkit.export(moved, tmp_path / "out", workers=1)


@pytest.mark.slow
def test_all_that_holds_under_another_maths_library():
    environment = os.environ | OTHER_MATHS
    show = "from manipkit.runtime.math_library import *; print(math_fingerprint())"
    other = subprocess.run([sys.executable, "-c", show], env=environment, capture_output=True, text=True, check=True)
    if other.stdout.strip() == math_fingerprint():
        pytest.skip("This machine has only one maths library.")
    command = [sys.executable, "-m", "pytest", __file__, "-k", "released_episodes", "-p", "no:cacheprovider"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert f"{2 * len(OBJECTS) + 1} passed" in result.stdout, result.stdout


def test_released_episodes_of_the_puck_are_chaotic():
    """Without this, the tests above could pass by open-loop replay alone."""
    task, episodes = load(SAMPLES / "v1-whole-push-puck")
    drifted = 0
    for episode in episodes:
        nudged = episode.setup.copy()
        nudged["qpos"] = np.nextafter(nudged["qpos"], 1)
        again = replace(episode, setup=nudged)
        drifted += first_difference(replay(task, again).states, episode.states, 1e-3) is not None
        assert prove(task, again) == Proof.STEP_BY_STEP
    assert drifted


def test_the_machine_that_recorded_a_dataset_proves_it_to_the_bit(dataset, tmp_path):
    manipkit.collect("lift-bottle", tmp_path, episodes=1, size=16, workers=1)
    assert [manipkit.validate(root, replay=True)["proof"] for root in (dataset, tmp_path)] == ["bit-exact"] * 2
    assert manipkit.validate(tmp_path)["proof"] is None


@pytest.fixture(scope="module")
def torque_episode():
    player = Player("push-puck", "expert", {"action_mode": "torque"})
    (episode,) = rollout(player.task, player.make_policy(), [3], player.horizon, "solved")
    return player.task, episode


@settings(max_examples=12)
@given(share=st.floats(0, 1), joint=st.integers(0, 5))
def test_a_torque_that_is_changed_in_every_copy_is_caught_by_the_motion_alone(torque_episode, share, joint):
    task, episode = torque_episode
    step = round(share * (len(episode) - 1))
    actions = episode.actions.copy()
    actions[step, joint] -= np.copysign(0.05, actions[step, joint])
    states = episode.states.copy()
    states["actions"][step + 1, 0] = actions[step]
    states["actions"][step + 2 : step + 3, 1] = actions[step]
    with pytest.raises(manipkit.IntegrityError, match=f"after {step + 1} steps, q"):
        prove(task, replace(episode, actions=actions, states=states))


@settings(max_examples=12)
@given(share=st.floats(0, 1), direction=st.integers(0, 2**16))
def test_an_object_that_is_moved_at_any_step_in_any_direction_is_caught(torque_episode, share, direction):
    task, episode = torque_episode
    shift = np.random.default_rng(direction).normal(size=3)
    states = episode.states.copy()
    states["qpos"][round(share * len(episode)), 6:9] += 0.005 * shift / np.linalg.norm(shift)
    with pytest.raises(manipkit.IntegrityError, match="qpos"):
        prove(task, replace(episode, states=states))


def test_a_success_that_was_written_into_the_states_is_caught():
    player = Player("lift-bottle", "expert", {"visual": False})
    (episode,) = rollout(player.task, player.make_policy(), [0], 5, "horizon")
    episode.states["held_steps"][-1] = 10
    with pytest.raises(manipkit.IntegrityError, match="held_steps"):
        prove(player.task, episode)
