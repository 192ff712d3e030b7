"""The suite's experts: that they solve, move like people, keep clear of things, and recover."""

import itertools

import numpy as np
import pytest

from benchmarks.suite import describe_episode, make, mistaken_expert, play_with_a_knock, suite_pairs
from manipkit import Box, OnlyWhere, Outcome, Reach, SuiteTask, UsageError, route
from manipkit.storage.tasks import setup_of_seed
from manipkit.world.rollout import rollout
from manipkit.world.task import judge

# People's SO-101s rest here, and their fastest joint has these median, 90th and 99th percentiles of speed.
PEOPLES_REST_DEG = (-1, -103, 97, 51, -3)
PEOPLES_LEAST_DEG_S = (20, 70, 120)
PEOPLES_MOST_DEG_S = (35, 95, 180)


def demonstrate(name, seeds, **settings):
    task, expert = make(name, **settings)
    return task, rollout(task, expert, seeds, task.horizon, "solved")


@pytest.fixture(scope="module")
def demonstrations():
    return demonstrate("pick-place", range(4))


def test_a_demonstration_has_a_persons_length_and_speed(demonstrations):
    task, episodes = demonstrations
    rows = [describe_episode(task, episode) for episode in episodes]
    assert all(row["solved"] and 10 < row["seconds"] < 20 and row["saturated"] < 0.05 for row in rows)
    assert len({row["seconds"] for row in rows}) == len(rows)
    speeds = np.concatenate([row["speeds"] for row in rows])
    percentiles = np.percentile(speeds[speeds > 3], [50, 90, 99])
    assert ((percentiles > PEOPLES_LEAST_DEG_S) & (percentiles < PEOPLES_MOST_DEG_S)).all()


def test_a_demonstration_starts_at_once_from_the_rest_pose_and_ends_there(demonstrations):
    task, episodes = demonstrations
    for episode in episodes:
        joints = np.degrees(task.arm.joint_positions(episode.states))
        assert np.abs(joints[0] - PEOPLES_REST_DEG).max() < 16
        assert np.abs(joints[-1] - PEOPLES_REST_DEG).max() < 7
        assert np.abs(episode.actions[3, :5] - joints[0]).max() > 1


def test_the_actions_are_as_smooth_as_a_persons(demonstrations):
    """In a public recording, the 99th percentile of the targets' acceleration is about 1,900 degrees/s2."""
    task, episodes = demonstrations
    accelerations = np.vstack([np.diff(episode.actions[:, :5], 2, axis=0) for episode in episodes]) * task.fps**2
    assert np.percentile(np.abs(accelerations).max(axis=1), 99) < 1900


def test_the_subtasks_name_the_objects_in_order(demonstrations):
    task, episodes = demonstrations
    for episode in episodes:
        first, second, last = (words for words, _ in itertools.groupby(episode.notes["subtask"]))
        assert first == f"pick up the {task.target.description(episode.setup)}"
        assert second.endswith(task.container.description(episode.setup))
        assert last == "return to the rest pose"


def test_an_expert_labels_stored_states_in_any_order(demonstrations):
    _, (episode, *_) = demonstrations
    _, expert = make("pick-place")
    steps = np.random.default_rng(0).permutation(len(episode))
    np.testing.assert_allclose(expert.act(episode.states[steps]), episode.actions[steps], atol=1e-3)


def test_the_style_changes_no_episodes_start():
    (human,) = rollout(*make("pick-place", style="human"), [5], 1, "horizon")
    (direct,) = rollout(*make("pick-place", style="direct"), [5], 1, "horizon")
    assert human.setup["qpos"].tobytes() == direct.setup["qpos"].tobytes()
    assert human.instruction == direct.instruction
    with pytest.raises(UsageError, match="human or direct"):
        make("pick-place", style="robotic")


class Hurdle(SuiteTask):
    """A loose post stands on the straight way from the Panda's hand to a point low over the table."""

    def build(self, scene):
        self.post = scene.add(Box((0.03, 0.03, 0.24)))

    def reset(self, setup, rng):
        self.post.place(setup, self.scene.base_pose(setup)[:2] + np.array([0.48, 0.17]))

    def instruction(self, setup):
        return "Reach past the post."

    def evaluate(self, state):
        return Outcome(success=np.linalg.norm(self.arm.grasp_position(state) - self.goal(state), axis=1) < 0.01)

    def goal(self, state):
        return self.scene.base_pose(state)[:, :3] + (0.48, 0.36, 0.05)


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_hand_passes_over_what_is_in_its_way(is_ignored):
    task = Hurdle(Hurdle.settings_type.from_keywords({"robot": "panda", "dr_scale": None, "style": "direct"}))
    reach = Reach(task.arm, task.goal, ignored=[task.post] if is_ignored else [])
    (episode,) = rollout(task, reach, [0], 120, "solved")
    shift = np.linalg.norm(np.ptp(task.post.position(episode.states), axis=0))
    assert (shift > 0.01) == is_ignored
    assert is_ignored or task.evaluate(episode.states[-1:]).success[0]


def test_a_route_goes_round_the_other_arms_hand_on_the_side_of_the_base():
    task, expert = make("pick-place", robot="so101-dual", dr_scale=None, style="direct", distractors=0)
    (episode,) = rollout(task, expert, [0], 1, "horizon")
    state = episode.states[:1]
    left, right = task.scene.arms.values()
    hand = left.grasp_position(state)
    other_hand = right.tcp_position(state)
    heading_x, heading_y, _ = (route(left, state, other_hand + np.array([0.0, -0.15, 0.0])) - hand)[0]
    # Both hands are equally far forward, so this is how far the way passes from the other hand.
    assert heading_x / heading_y * (hand - other_hand)[0, 1] > 0.07


def test_a_route_from_side_to_side_keeps_away_from_the_base():
    task, _ = make("pick-object", dr_scale=None, style="direct", distractors=0)
    base = task.scene.base_pose(setup_of_seed(task, 0))[:3]
    left, right = (base + np.array([0.1, y, 0.06]) for y in (0.2, -0.2))
    there_and_back = OnlyWhere(
        lambda state: state["step"] < 90,
        Reach(task.arm, lambda state: np.tile(left, (len(state), 1))),
        otherwise=Reach(task.arm, lambda state: np.tile(right, (len(state), 1))),
    )
    (episode,) = rollout(task, there_and_back, [0], 220, "horizon")
    path = task.arm.grasp_position(episode.states[90:])
    assert np.linalg.norm(path[[0, -1]] - [left, right], axis=1).max() < 0.01
    assert np.linalg.norm((path - base)[:, :2], axis=1).min() > 0.16


@pytest.mark.slow
@pytest.mark.parametrize(("name", "robot"), suite_pairs())
def test_every_expert_solves_and_leaves_the_distractors_alone(name, robot):
    task, episodes = demonstrate(name, range(2), robot=robot, fps=10)
    rows = [describe_episode(task, episode) for episode in episodes]
    assert [(row["solved"], row["moved"]) for row in rows] == [(True, False)] * len(rows)
    assert not any(judge(task, episode.states[:1]).solved[0] for episode in episodes)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, robot in suite_pairs() if robot == "so101"] + ["hand-over"])
def test_the_same_motion_with_the_wrong_object_never_succeeds(name):
    task, _ = make(name, style="direct", fps=10)
    for episode in rollout(task, mistaken_expert(name, task), range(3), task.horizon // 3, "horizon"):
        outcome = judge(task, episode.states)
        has_acted = task.distractors.were_taken(episode.states) | (outcome.metrics["distractor_shift"] > 0.01)
        assert has_acted.any() or outcome.metrics["mistake"].any()
        assert not outcome.solved.any()


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["so101", "panda"])
def test_an_object_that_is_knocked_out_of_the_hand_is_picked_up_again(robot):
    knocked, solved = play_with_a_knock(*make("pick-place", robot=robot, fps=10), range(10))
    assert knocked.all()
    assert solved.sum() >= 8
