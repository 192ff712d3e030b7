"""The tasks fit every robot, and no default dataset has a dimension that normalising would blow up."""

import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit.scene.fitting import finger_length
from manipkit.tasks.catalog import task_type
from manipkit.tasks.lift_bottle import LiftBottle
from manipkit.tasks.open_cabinet import OpenCabinet
from manipkit.world.rollout import rollout
from tests.helpers import columns, slow_if_of_the_suite

OUR_TASKS = [
    slow_if_of_the_suite(entry.env_id, entry.name)
    for entry in manipkit.list()
    if task_type(entry.env_id).__module__.startswith("manipkit.")
]
WORK = [("push-puck", {}), ("open-cabinet", {}), ("open-cabinet", {"part": "drawer"}), ("lift-bottle", {})]
DESK_ARM = str(Path(__file__).parents[1] / "examples/desk_arm/desk_arm.toml")
MOTORS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
LEAST_DEVIATION = 5e-4  # In the first versions, a puck's height had 1e-4, and a cabinet's unused rotations 1e-8.


def collect_and_check(root, task, settings, episodes):
    recorded = manipkit.collect(task, root, episodes=episodes, size=16, settings=settings, workers=1)
    assert recorded.solved == episodes
    rows = columns(root / "data/chunk-000/file-000.parquet")
    stats = json.loads((root / "meta/stats.json").read_text())
    for column, values in rows.items():
        if values.ndim == 1:
            continue
        low, high = np.quantile(values, [0.01, 0.99], axis=0)
        varies = (values.std(axis=0) > LEAST_DEVIATION) & (high - low > 2 * LEAST_DEVIATION)
        if column in ("action", "observation.state"):
            assert varies.all(), (column, values.std(axis=0))
        assert (values[:, ~varies] == np.array(stats[column]["mean"])[~varies]).all(), (column, values.std(axis=0))
        assert not np.array(stats[column]["std"])[~varies].any()


@pytest.mark.parametrize("task", OUR_TASKS)
def test_no_default_dataset_has_a_dimension_that_only_trembles(task, tmp_path):
    collect_and_check(tmp_path, task, {}, episodes=2)


def test_neither_a_closed_gripper_nor_a_waiting_arm_gives_a_constant_action(tmp_path):
    collect_and_check(tmp_path, "push-puck", {"robot": "so101-dual"}, episodes=2)


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["so101", "panda", "so101-dual", DESK_ARM], ids=lambda robot: Path(robot).stem)
@pytest.mark.parametrize(("task", "settings"), WORK, ids=str)
def test_every_robot_solves_every_task_and_uses_every_dimension(task, settings, robot, tmp_path):
    collect_and_check(tmp_path, task, settings | {"robot": robot}, episodes=4)


@pytest.mark.parametrize("robot", ["so101", "panda"])
@pytest.mark.parametrize(("task", "settings"), [(OpenCabinet, {}), (LiftBottle, {"visual": False})], ids=str)
def test_a_fixed_jaw_and_short_fingers_both_grasp(task, settings, robot):
    made = task(task.settings_type.from_keywords(settings | {"robot": robot, "fps": 10}))
    (episode,) = rollout(made, made.expert(), [0], made.horizon, "solved")
    assert made.evaluate(episode.states[-1:]).success.all()


@pytest.mark.parametrize(("fps", "steps"), [(5, 3), (20, 10), (50, 25)])
def test_the_bottle_has_to_be_held_for_half_a_second_at_any_rate(fps, steps):
    task = LiftBottle(LiftBottle.settings_type.from_keywords({"fps": fps, "visual": False}))
    state = np.zeros(2, task.dynamics.state_type)
    state["held_steps"] = [steps - 1, steps]
    assert task.evaluate(state).success.tolist() == [False, True]


def test_the_lift_on_two_so101s_shows_the_working_wrist_and_records_only_the_motors_as_its_state():
    env = gym.make("manipkit/LiftBottle-v0", robot="so101-dual", camera_cfgs={"width": 24, "height": 16})
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    task = env.unwrapped.task
    wrist = task.observer.camera_streams(None)["observation.images.left_wrist"].draw(env.unwrapped.world.state)
    assert np.array_equal(observation["rgb"], wrist[0])
    names = [f"{side}_{motor}.pos" for side in ("left", "right") for motor in MOTORS]
    assert list(task.observer.columns["observation.state"].names) == names


def test_a_fingers_length_runs_from_the_tcp_to_the_palm():
    tcp_from_flange = 0.1034
    palm_from_flange = 0.066
    assert finger_length(manipkit.PANDA) == pytest.approx(tcp_from_flange - palm_from_flange, abs=1e-4)


@pytest.mark.parametrize("task", [OpenCabinet, LiftBottle])
def test_a_robot_without_fingers_is_refused_where_it_would_have_to_grasp(task):
    with_a_rod = type("WithARod", (task,), {"robot": replace(manipkit.UR5E_PUSHER, name="rod")})
    with pytest.raises(manipkit.UsageError, match="needs a gripper, and the robot rod has none"):
        with_a_rod()
