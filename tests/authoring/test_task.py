"""What holds for any task: it is small, it never changes, and its envs can be copied."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit import Ending, Outcome, TabletopSettings, Task, UsageError, authoring
from tests.authoring.tasks import EXAMPLE_ID, TRIAL, OneCube, make_env, register_trial
from tests.helpers import columns


def test_task_has_few_public_members():
    members = {name for name in [*dir(Task), *Task.__annotations__] if not name.startswith("_")}
    assert {"evaluate", "horizon"} <= members
    assert len(members) <= 14, sorted(members)


def test_every_authoring_name_can_be_imported_from_manipkit():
    for name in authoring.__all__:
        assert getattr(manipkit, name) is getattr(authoring, name)
        assert name in manipkit.__all__


@pytest.mark.parametrize("name", ["cube", "horizon", "settings", "anything_new"])
def test_a_task_cannot_be_changed_once_it_is_made(name):
    with pytest.raises(UsageError, match=f"self.{name}"):
        setattr(OneCube(), name, None)


def test_a_tasks_settings_and_scene_cannot_be_changed_either():
    task = OneCube()
    with pytest.raises(ValueError, match="frozen"):
        task.settings.dr_scale = 0
    with pytest.raises(UsageError, match="compiled already"):
        task.scene.variable("late")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"])
def test_a_copy_of_a_tuned_env_goes_on_as_the_original_does(cube_in_bowl, clone):
    env = gym.make(EXAMPLE_ID)
    env.reset(seed=0)
    action = np.full(env.action_space.shape, 0.3, np.float32)
    env.step(action)
    env.unwrapped.tune(dr_scale=0.5)
    twin = clone(env)

    def future(env):
        return [env.step(action), env.unwrapped.world.instruction(0), env.reset(), env.step(action)]

    np.testing.assert_equal(future(twin), future(env))


def test_a_task_takes_keywords_of_its_own():
    class Settings(TabletopSettings):
        side: float = 0.04

    class Sized(OneCube):
        settings_type = Settings

        def build(self, scene):
            self.cube = scene.add(manipkit.Box(self.settings.side))
            self.bowl = scene.add(manipkit.Bowl())

    assert make_env(Sized, side=0.03).model.geom("red_cube").size.tolist() == [0.015] * 3
    with pytest.raises(UsageError, match="Did you mean 'side'"):
        make_env(Sized, sides=0.03)


def test_a_named_stream_is_the_same_however_much_else_is_drawn():
    def draws(earlier_draws):
        class Drawing(OneCube):
            def build(self, scene):
                super().build(scene)
                scene.variable("draws", shape=2)

            def reset(self, setup, rng):
                super().reset(setup, rng)
                rng.random(earlier_draws)
                setup["draws"] = (rng.random(), rng.stream("goal").random())

        env = make_env(Drawing)
        env.reset(seed=0)
        return env.present_state()["draws"][0]

    assert (draws(0) == draws(5)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("task_ending", "expected"), [(Ending.ON_SUCCESS, (2, True)), (Ending.AT_TIME_LIMIT, (4, False))]
)
def test_the_ending_says_whether_a_passing_success_counts(task_ending, expected):
    class Passing(OneCube):
        ending = task_ending

        def evaluate(self, state):
            return Outcome(success=state["step"] == 2)

    register_trial(Passing, seconds=0.2)
    (row,) = manipkit.eval(TRIAL, episodes=1, workers=1)["per_episode"]
    assert (row["length"], row["solved"]) == expected


def test_an_edited_mass_outlasts_resets_while_the_rest_stays_randomised():
    env = make_env(OneCube)
    env.reset(seed=0)
    env.model.body("red_cube").mass = 0.5
    frictions = set()
    for seed in range(1, 4):
        env.reset(seed=seed)
        assert env.model.body("red_cube").mass == env.model.body("red_cube").subtreemass == 0.5
        frictions.add(env.model.geom("red_cube").friction[0])
    assert len(frictions) == 3


def test_the_first_reset_after_an_edit_of_the_arm_follows_it():
    env = gym.make("manipkit/LiftBottleState-v0").unwrapped
    env.reset(seed=0)
    env.model.site("tool/tip").pos[2] += 0.05
    first, second = (env.reset(seed=0)[1]["goal_pos"] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_named_stream_goes_on_where_it_left_off():
    draws = []

    class Drawing(OneCube):
        def reset(self, setup, rng):
            super().reset(setup, rng)
            draws[:] = [rng.stream("size").random() for _ in range(3)]

    Drawing()
    assert len(set(draws)) == 3


def test_a_summary_cannot_overwrite_the_verdict():
    register_trial(type("Boastful", (OneCube,), {"summarize": lambda task, episode: {"solved": 1}}), seconds=0.1)
    with pytest.raises(UsageError, match="key solved"):
        manipkit.eval(TRIAL, episodes=1)


def test_a_copy_of_an_expert_acts_as_the_original_does():
    env = make_env(OneCube)
    env.reset(seed=0)
    expert = env.task.expert()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(expert)).act(env.world.state), expert.act(env.world.state))


@pytest.mark.parametrize("robot", ["panda", "so101-dual"])
def test_a_task_runs_on_a_robot_that_its_author_never_named(robot):
    class Small(OneCube):
        def build(self, scene):
            self.cube = scene.add(manipkit.Box(0.03))
            self.bowl = scene.add(manipkit.Bowl(0.055, 0.03))

    register_trial(Small)
    assert manipkit.eval(TRIAL, episodes=2, settings={"robot": robot}, workers=1)["success_rate"] == 1


def test_ranges_that_would_have_no_effect_are_refused():
    with pytest.raises(UsageError, match="dr_scale=1"):
        gym.make("manipkit/PushPuck-v0", randomisation={"table": {"shift_m": 0.1}})


def test_a_task_that_is_judged_by_its_last_state_is_recorded_to_its_time_limit(tmp_path):
    class Lasting(OneCube):
        ending = Ending.AT_TIME_LIMIT

    register_trial(Lasting, seconds=10)
    manipkit.collect(TRIAL, tmp_path / "data", episodes=1, workers=1, size=16)
    assert len(columns(tmp_path / "data/data")["frame_index"]) == 200


def test_a_class_without_the_decorator_keeps_the_rate_and_the_horizon_that_it_states():
    stated = type("Stated", (OneCube,), {"fps": 50, "horizon": 100})
    assert (stated().fps, stated().horizon) == (50, 100)
    assert stated(manipkit.TabletopSettings(fps=10)).horizon == 20
