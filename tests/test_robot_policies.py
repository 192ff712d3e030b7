"""Policies for robots whose actions are absolute targets, and what their checkpoints refuse."""

import json

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit import SO101, Bowl, Box, Outcome, Pick, Place, Sequence, TabletopTask, at_rest, inside, scatter
from manipkit.policies.learned.policy import processor_for
from manipkit.runtime.progress import no_progress
from manipkit.tasks import catalog
from manipkit.training.options import StudentOptions, TeacherOptions
from manipkit.training.train import build_pipeline
from manipkit.world.rollout import rollout
from tests.authoring.tasks import restored_registry
from tests.helpers import BRISK

ENTRY = catalog.find("pick-place")
QUICK = {"validation_episodes": 1, "video": False}
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
CALIBRATION = dict(zip(MOTORS, (210.0, 200.0, 190.0, 195.0, 360.0, 125.0), strict=True))
OWN_SETTINGS = {"fps": 5, "joint_units": "normalized", "calibration": CALIBRATION}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("MANIPKIT_THREADS", "1")


def untrained_teacher(folder, settings):
    manipkit.train("teacher", "pick-place", folder, settings=settings, start="scratch", frames=1, worlds=2, **QUICK)
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return untrained_teacher(tmp_path_factory.mktemp("so101"), OWN_SETTINGS)


@pytest.mark.parametrize(
    "settings",
    [{}, {"robot": "so101-dual", "action_mode": "ee_pose"}, {"robot": "panda", "action_mode": "joint_position"}],
)
def test_an_experts_motion_is_of_unit_size_to_a_network_and_comes_back(settings):
    task = catalog.make_task(ENTRY.env_id, {"obs_mode": "state", "dr_scale": 0, **BRISK, **settings})
    (episode,) = rollout(task, catalog.make_expert(ENTRY, task, ""), [0], 15, "horizon")
    processor = processor_for(ENTRY, task)
    history = processor.empty_history(1)
    outputs = processor.encode({}, history, episode.actions[None])
    assert 0.3 < np.abs(outputs[..., :3]).max() < 2
    np.testing.assert_allclose(processor.decode({}, history, outputs)[0], episode.actions, atol=1e-4)


def test_exploration_moves_a_target_by_steps_and_not_across_its_range():
    options = TeacherOptions.from_keywords({"start": "scratch", "frames": 1, "worlds": 4})
    (ppo,) = build_pipeline(["pick-place"], options, BRISK, no_progress).learners
    ppo.learn(0, np.random.default_rng(0))
    world = ppo._env.env.world
    last_step_deg = np.diff(world.state["actions"][:, :2, :5], axis=1)
    usual_step_deg = np.degrees(world.task.robot.speeds.joint_rad_s) / 30
    assert 0.5 < last_step_deg.std() / usual_step_deg < 2


def test_a_checkpoint_brings_its_own_settings(checkpoint):
    result = manipkit.eval("pick-place", policy=checkpoint, episodes=1, settings={"robot": "so101"}, workers=1)
    assert result["settings"].items() >= OWN_SETTINGS.items()
    assert result["max_episode_steps"] == 40 * 5

    policy = manipkit.load_policy(checkpoint)
    env = gym.make(ENTRY.env_id, **policy.settings)
    assert policy.act(env.reset(seed=0)[0]) in env.action_space


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"robot": "panda", "calibration": None, "joint_units": None}, "for the robot so101, and this is panda"),
        ({"fps": 30}, "acts 5 times a second, and the task runs at 30 Hz"),
        ({"action_mode": "ee_pose"}, "its action has the"),
        ({"joint_units": "degrees"}, "its action has the unit .*-100 to 100.* deg"),
        ({"calibration": None}, "trained with a calibration"),
        ({"calibration": CALIBRATION | {"elbow_flex": 170.0}}, "another calibration of elbow_flex\\."),
    ],
)
def test_a_checkpoint_refuses_another_robot_rate_mode_units_or_calibration(checkpoint, settings, reason):
    with pytest.raises(manipkit.UsageError, match=reason):
        manipkit.load_policy(checkpoint, settings=settings)


def test_a_released_checkpoint_is_for_the_ur5e():
    with pytest.raises(manipkit.UsageError, match="for the robot ur5e, and this is panda"):
        manipkit.load_policy("teacher", settings={"robot": "panda"})


def test_a_teacher_labels_only_its_own_robot():
    options = StudentOptions.from_keywords({"teacher": "teacher"})
    with pytest.raises(manipkit.UsageError, match="the student's robot is 'panda'"):
        build_pipeline(["lift-bottle"], options, {"robot": "panda"}, no_progress)


class OneCube(TabletopTask):
    """Put a cube in a bowl. With one kind of object, a short run of cloning is enough."""

    robot = SO101

    def build(self, scene):
        self.cube = scene.add(Box(0.03))
        self.bowl = scene.add(Bowl(radius=0.055, height=0.03, fixed=True))

    def reset(self, setup, rng):
        scatter(setup, [self.bowl, self.cube], self.robot.workspace, rng, gap=0.04, max_yaw=0.5)

    def instruction(self, setup):
        return "Put the cube in the bowl."

    def evaluate(self, state):
        is_touched = self.arm.gripper.pad_forces(state, self.cube).any(axis=1)
        return Outcome(success=inside(state, self.cube, self.bowl) & ~is_touched & at_rest(state, self.cube))

    def expert(self):
        return Sequence(Pick(self.arm, self.cube), Place(self.arm, self.cube, into=self.bowl))


@pytest.mark.slow
def test_cloning_teaches_the_so101_to_pick_and_place(tmp_path):
    """With targets that are only scaled to their range, so short a run solves next to none."""
    with restored_registry():
        manipkit.register("one-cube", seconds=12, fps=30)(OneCube)
        manipkit.collect("one-cube", tmp_path / "set", episodes=100, settings={"cameras": []}, workers=1)
        manipkit.train("bc", tmp_path / "set", tmp_path / "clone", updates=2000, **QUICK)
        rate = manipkit.eval("one-cube", policy=tmp_path / "clone", episodes=60, workers=1)["success_rate"]
    assert rate >= 0.25


@pytest.mark.slow
def test_a_student_of_two_arms_sees_all_three_cameras(tmp_path):
    settings = BRISK | {"robot": "so101-dual", "fps": 5}
    manipkit.train("student", "pick-place", tmp_path, settings=settings, episodes=2, updates=2, size=16, **QUICK)
    inputs = json.loads((tmp_path / "policy.json").read_text())["contract"]["observation"]
    shapes = {name: spec["shape"] for name, spec in inputs.items() if name.endswith("/rgb")}
    assert shapes == {f"image/{camera}/rgb": [16, 16, 3] for camera in ("front", "left_wrist", "right_wrist")}
