"""`--policy random` wanders smoothly over the workspace, and depends on nothing but the seed."""

import numpy as np
import pytest

import manipkit
from manipkit.policies.exploration.wandering import smooth_noise
from manipkit.policies.player import Player
from manipkit.world.rollout import rollout
from tests.helpers import assert_same_content, columns


def wander(seeds, seconds, **settings):
    player = Player("pick-place", "random", settings)
    return player.task, rollout(player.task, player.make_policy(), seeds, seconds * player.task.fps, "horizon")


def test_the_curve_has_no_jump_and_fills_its_range():
    positions = np.arange(0, 200, 0.01)
    curve = smooth_noise(np.full(len(positions), 7), positions, "test", 1)[:, 0]
    assert np.abs(np.diff(curve)).max() < 0.04
    assert np.quantile(np.abs(np.diff(curve, 2)), 0.99) < 0.001
    assert np.histogram(curve, bins=4, range=(-1, 1))[0].min() > 0.15 * len(curve)


def test_an_episode_is_the_same_in_any_batch():
    _, (first, other) = wander([3, 2**62], 1)
    _, (alone,) = wander([2**62], 1)
    assert alone.actions.tobytes() == other.actions.tobytes()
    assert np.abs(first.actions - other.actions).max() > 1


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["so101", "ur5e"])
def test_the_tcp_crosses_its_workspace_smoothly(robot):
    task, episodes = wander(range(4), 15, robot=robot, action_mode="joint_position")
    positions = np.concatenate([task.arm.tcp_pose_in_base(episode.states)[2 * task.fps :, :2] for episode in episodes])
    assert (np.ptp(positions, axis=0) > 0.8 * np.ptp(task.robot.workspace, axis=1)).all()
    for episode in episodes:
        # For independent samples, the changes from step to step would be as large as the spread itself.
        assert (np.diff(episode.actions, axis=0).std(axis=0) < 0.2 * episode.actions.std(axis=0)).all()


@pytest.mark.slow
def test_the_path_is_the_same_in_another_action_mode_and_at_another_rate():
    task, (delta,) = wander([1], 4, robot="panda")
    _, (absolute,) = wander([1], 4, robot="panda", action_mode="ee_pose", fps=40)
    paths = task.arm.tcp_position(delta.states), task.arm.tcp_position(absolute.states[::2])
    assert np.linalg.norm(paths[0] - paths[1], axis=1).max() < 0.02
    assert np.ptp(paths[0], axis=0).max() > 0.1


@pytest.mark.parametrize("task", ["pick-place", "pusht"])
def test_a_dataset_of_it_extends(task, tmp_path):
    options = {"policy": "random", "size": 16, "workers": 1, "settings": {"max_episode_steps": 6}}
    manipkit.collect(task, tmp_path / "at-once", episodes=2, **options)
    for episodes in (1, 2):
        manipkit.collect(task, tmp_path / "in-turn", episodes=episodes, **options)
    assert_same_content(tmp_path / "in-turn", tmp_path / "at-once")
    assert columns(tmp_path / "at-once/data")["action"].std(axis=0).all()


def test_someone_elses_env_is_refused():
    with pytest.raises(manipkit.UsageError, match="module:callable"):
        manipkit.eval("Pendulum-v1", policy="random", episodes=1)


@pytest.mark.slow
def test_play_handles_objects_that_the_instruction_does_not_name_and_is_the_same_in_any_batch():
    player = Player("pick-place", "play", {"style": "direct", "fps": 10})
    task = player.task
    episodes = rollout(task, player.make_policy(), range(4), 150, "horizon")
    (alone,) = rollout(task, player.make_policy(), [2], 150, "horizon")
    assert alone.actions.tobytes() == episodes[2].actions.tobytes()
    assert any(task.distractors.were_taken(episode.states).any() for episode in episodes)
    verbs = {subtask.split()[0] for episode in episodes for subtask in episode.notes["subtask"]}
    assert verbs == {"move", "push", "pick", "put"}
