"""Every tabletop task is randomised, can be tuned and follows the curriculum, with no code of its own for that."""

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit import Box, UsageError
from tests.authoring.tasks import EXAMPLE_ID, make_env, scene_of

PUCK_ID = "manipkit/PushPuck-v0"
CABINET_ID = "manipkit/OpenCabinet-v0"
FREE_OBJECTS = {EXAMPLE_ID: "red_cube", PUCK_ID: "puck", CABINET_ID: None}

pytestmark = pytest.mark.usefixtures("cube_in_bowl")


def drawn(env, seed):
    """Start an episode, and read from MuJoCo what may vary in it."""
    env.reset(seed=seed)
    model = env.model
    data = env.data
    values = {}
    for body in ("table", "mount"):
        w, _, _, z = data.body(body).xquat
        values[f"{body} shift"] = data.body(body).xpos[:2].copy()
        values[f"{body} yaw"] = np.degrees(2 * np.arctan2(z, w))
    values["first joint"] = np.degrees(data.joint("arm/shoulder_pan_joint").qpos[0])
    name = FREE_OBJECTS[env.env_id]
    if name:
        values["mass"] = model.body(name).mass[0]
        values["friction"] = model.geom(name).friction[0]
    return values


@pytest.mark.parametrize("env_id", FREE_OBJECTS)
@pytest.mark.parametrize("scale", [0.5, 1])
def test_episodes_fill_the_stated_ranges_and_stay_within_them(env_id, scale):
    nominal = drawn(gym.make(env_id, dr_scale=None).unwrapped, 0)
    widths = {"table shift": 0.03, "table yaw": 5, "mount shift": 0.02, "mount yaw": 5, "first joint": 8}
    if "mass" in nominal:
        widths |= {"mass": 0.4 * nominal["mass"], "friction": 0.25 * nominal["friction"]}

    env = gym.make(env_id, dr_scale=scale).unwrapped
    episodes = [drawn(env, seed) for seed in range(40)]
    for name, width in widths.items():
        shares = (np.array([episode[name] for episode in episodes]) - nominal[name]) / (scale * width)
        assert -1 <= shares.min() < -0.7, name
        assert 0.7 < shares.max() <= 1, name


@pytest.mark.parametrize("env_id", [PUCK_ID, CABINET_ID])
def test_the_puck_and_the_cabinet_are_not_randomised_unless_asked(env_id):
    env = gym.make(env_id).unwrapped
    np.testing.assert_equal(drawn(env, 0), drawn(env, 1))


def test_a_scale_of_0_leaves_only_the_choice_of_cube():
    env = gym.make(EXAMPLE_ID, dr_scale=0).unwrapped
    starts = set()
    instructions = set()
    for seed in range(8):
        env.reset(seed=seed)
        starts.add(tuple(env.data.qpos))
        instructions.add(env.instruction)
    assert len(starts) == 1
    assert len(instructions) == 2


def test_a_users_ranges_replace_only_those_that_they_name():
    usual = drawn(gym.make(EXAMPLE_ID).unwrapped, 0)
    changed = drawn(gym.make(EXAMPLE_ID, randomisation={"objects": {"mass_share": 0}}).unwrapped, 0)
    assert changed.pop("mass") == pytest.approx(700 * 0.04**3)
    assert usual.pop("mass") != pytest.approx(700 * 0.04**3)
    np.testing.assert_equal(changed, usual)


@pytest.mark.parametrize("env_id", FREE_OBJECTS)
def test_the_look_changes_the_images_and_not_the_physics(env_id):
    settings = {"dr_scale": 1, "obs_mode": "rgbd", "camera_cfgs": {"width": 24, "height": 24}}
    varied = gym.make(env_id, **settings).unwrapped
    no_look = dict.fromkeys(dict(varied.task.settings.randomisation.appearance), 0)
    plain = gym.make(env_id, **settings, randomisation={"appearance": no_look}).unwrapped

    def first_image(env):
        observation, _ = env.reset(seed=3)
        return observation["image"]["base_camera"]["rgb"].astype(float)

    assert np.abs(first_image(varied) - first_image(plain)).mean() > 5
    np.testing.assert_array_equal(varied.data.qpos, plain.data.qpos)
    np.testing.assert_array_equal(first_image(varied), first_image(varied))


@pytest.mark.parametrize("env_id", FREE_OBJECTS)
def test_tuning_leaves_the_running_episode_and_changes_the_next(env_id):
    tuned, untouched = (gym.make(env_id).unwrapped for _ in range(2))
    action = np.full(tuned.action_space.shape, 0.3)
    for env in (tuned, untouched):
        env.reset(seed=0)
        env.step(action)
    tuned.tune(dr_scale=0.5)
    observation, *_ = tuned.step(action)
    expected, *_ = untouched.step(action)
    np.testing.assert_equal(observation, expected)
    assert tuned.instruction == untouched.instruction

    np.testing.assert_equal(drawn(tuned, 1), drawn(gym.make(env_id, dr_scale=0.5).unwrapped, 1))


@pytest.mark.parametrize("env_id", FREE_OBJECTS)
def test_in_a_tuned_vector_env_each_world_takes_the_new_scale_when_it_restarts(env_id):
    envs = gym.make_vec(env_id, 2).unwrapped
    old_scale = envs.task.settings.dr_scale or 0
    envs.reset(seed=0)
    envs.tune(dr_scale=0.25)
    envs.reset(options={"reset_mask": np.array([False, True])})
    *_, info = envs.step(np.zeros(envs.action_space.shape))
    assert info["dr_scale"].tolist() == [old_scale, 0.25]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"dr_scale": 2}, "dr_scale"), ({"dr_scale": None}, "to 0"), ({"obs_mode": "state"}, "obs_mode")],
)
def test_what_cannot_be_tuned_is_refused(changes, cause):
    with pytest.raises(UsageError, match=cause):
        gym.make(EXAMPLE_ID).unwrapped.tune(**changes)


def test_the_expert_of_a_running_env_solves_the_episodes_after_tuning():
    env = gym.make(PUCK_ID)
    expert = manipkit.expert_for(env)
    env.reset(seed=0)
    env.step(expert())
    env.unwrapped.tune(dr_scale=1)
    env.reset(seed=1)
    terminated = truncated = False
    while not (terminated or truncated):
        _, _, terminated, truncated, info = env.step(expert())
    assert (info["is_success"], info["dr_scale"]) == (True, 1)


@pytest.mark.parametrize("episodes", [2, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("task", "settings"),
    [("push-puck", {}), ("open-cabinet", {"part": "door"}), ("open-cabinet", {"part": "drawer"})],
    ids=["puck", "door", "drawer"],
)
def test_the_experts_solve_fully_randomised_episodes(task, settings, episodes):
    report = manipkit.eval(task, episodes=episodes, settings={"dr_scale": 1, **settings}, workers=1)
    assert report["success_rate"] >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings", "first_level"),
    [("cube-in-bowl", {}, 0.05), ("push-puck", {"dr_scale": 0.5}, 0.025), ("open-cabinet", {"dr_scale": 1}, 0.05)],
)
def test_ppo_from_scratch_starts_at_the_first_level_of_the_curriculum(tmp_path, task, settings, first_level):
    options = {"start": "scratch", "frames": 96, "worlds": 2, "validation_episodes": 1, "video": False}
    record = manipkit.train("teacher", task, tmp_path, settings=settings, **options)
    assert record["reached"] == {"dr_scale": first_level}


class Weight(Box):
    """A box whose mass is the task's to draw."""

    def fields(self):
        return [("weight_mass", "f8")]

    def parameters(self, setups):
        return {("body_mass", self.body_ids[0]): setups["weight_mass"]}


def test_an_object_that_sets_its_own_mass_keeps_it():
    class Weighted(scene_of(Weight(name="weight"))):
        def reset(self, setup, rng):
            super().reset(setup, rng)
            setup["weight_mass"] = rng.uniform(0.2, 0.3)

    env = make_env(Weighted)
    masses = set()
    frictions = set()
    for seed in range(5):
        env.reset(seed=seed)
        masses.add(env.model.body("weight").mass[0])
        frictions.add(env.model.geom("weight").friction[0])
        assert env.model.body("weight").mass[0] == env.world.state["weight_mass"][0]
    assert len(masses) == len(frictions) == 5
