"""The simulator's labels, and the camera policies that learn from them."""

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit.tasks import catalog
from manipkit.training.labels import labellers_for
from manipkit.world.world import World
from tests.helpers import BRISK

QUICK = {"see": "cameras", "size": 16, "updates": 3, "hidden": [8], "validation_episodes": 1, "video": False}
SEEDS = range(12)


def labelled_states(name, settings, cameras):
    entry = catalog.find(name)
    task = catalog.make_task(entry.env_id, settings)
    world = World(task, len(SEEDS))
    world.reset_all(SEEDS)
    return task, world.state, *labellers_for(entry, [task], cameras)


def pixels_of(points, width, height):
    """Turn places that run from -1 to 1 into (rows, columns)."""
    columns, rows = np.moveaxis(np.floor((points + 1) / 2 * [width, height]).astype(int), -1, 0)
    return rows, columns


def test_an_objects_point_lies_where_the_camera_shows_that_object():
    settings = BRISK | {"obs_mode": "rgbd", "camera_cfgs": {"width": 160, "height": 120}}
    task, states, labeller = labelled_states("pick-object", settings, ["image/front"])
    (points,) = labeller.points(states)
    rows, columns = pixels_of(points[:, 0], 160, 120)
    seen = task.observer.observe(states)
    depths = seen["image"]["front"]["depth"][np.arange(len(SEEDS)), rows, columns, 0]
    extrinsics = seen["camera_param"]["front"]["extrinsic_cv"]
    centers = task.scene.objects[0].center(states)
    distances = np.einsum("wj,wj->w", extrinsics[:, 2, :3], centers) + extrinsics[:, 2, 3]
    # The object's near face is a little before its centre, and the table that it hides would be behind it.
    assert np.mean((distances - 0.04 < depths) & (depths < distances)) > 0.8


def test_the_tees_points_have_the_tee_at_their_centre():
    task, states, labeller = labelled_states("pusht", {"obs_type": "pixels_agent_pos"}, ["pixels"])
    (points,) = labeller.points(states)
    rows, columns = pixels_of(points.mean(axis=1), 96, 96)
    colors = task.observer.observe(states)["pixels"][np.arange(len(SEEDS)), rows, columns]
    light_slate_gray = np.array([119, 136, 153])
    assert np.mean(np.abs(colors - 1.2 * light_slate_gray).max(axis=1) < 35) > 0.8


def test_a_new_look_changes_the_images_and_not_the_labels():
    settings = BRISK | {"obs_mode": "features", "camera_cfgs": {"width": 32, "height": 24}}
    task, states, labeller = labelled_states("pick-place", settings, ["observation.images.front"])
    renewed = task.with_new_looks(states, np.random.default_rng(0))
    before, after = (task.observer.observe(each)["observation.images.front"].astype(int) for each in (states, renewed))
    assert np.abs(before - after).mean() > 3
    np.testing.assert_array_equal(labeller.estimates(states), labeller.estimates(renewed))


@pytest.mark.parametrize("stage", ["Perception", "Cloning"])
def test_a_run_that_is_stopped_in_either_stage_resumes_to_the_same_weights(stage, tmp_path):
    def interrupt(activity, done, total):
        if activity.startswith(stage) and done == 2:
            raise KeyboardInterrupt

    manipkit.collect("pusht", tmp_path / "set", episodes=2, size=16, workers=1)
    with pytest.raises(KeyboardInterrupt):
        manipkit.train("bc", tmp_path / "set", tmp_path / "stopped", progress=interrupt, **QUICK)
    for name in ("stopped", "whole"):
        manipkit.train("bc", tmp_path / "set", tmp_path / name, **QUICK)
    stopped, whole = ((tmp_path / name / "policy.safetensors").read_bytes() for name in ("stopped", "whole"))
    assert stopped == whole


def test_an_arms_policy_sees_only_what_a_real_robot_has_and_is_not_disturbed(tmp_path):
    settings = {"style": "direct", "cameras": [], "disturbance": 1}
    manipkit.collect("pick-place", tmp_path / "set", episodes=2, settings=settings, workers=1)
    manipkit.train("bc", tmp_path / "set", tmp_path / "run", **QUICK)
    policy = manipkit.load_policy(tmp_path / "run")
    assert policy.settings["disturbance"] == 0
    env = gym.make("manipkit/PickPlace-v0", **policy.settings)
    observation, info = env.reset(seed=0)
    assert sorted(observation) == ["observation.images.front", "observation.images.wrist", "observation.state"]
    assert policy.act(observation, info["instruction"]) in env.action_space


def test_several_tasks_share_their_labels_and_what_one_lacks_is_out_of_view():
    camera = ["observation.images.front"]
    settings = BRISK | {"obs_mode": "features"}
    alone = [labelled_states(name, settings, camera) for name in ("pick-place", "press-button")]
    (_, place_states, place_alone), (press_task, press_states, _) = alone
    place, press = labellers_for(catalog.find("pick-place"), [task for task, _, _ in alone], camera)

    own_values = place_alone.estimates(place_states)
    np.testing.assert_array_equal(place.estimates(place_states)[:, : own_values.shape[1]], own_values)
    assert press.estimates(press_states).shape == place.estimates(place_states).shape
    (points,) = press.points(press_states)
    assert points.shape == place.points(place_states)[0].shape
    assert np.isnan(points[:, 1]).all()  # There is no container.

    # The named button is also one of the three that words can describe.
    chosen = press.point_count + press_task.target.index(press_states)
    np.testing.assert_allclose(points[:, 0], points[np.arange(len(SEEDS)), chosen])
    descriptions = press.bystanders(press_states[0], np.random.default_rng(0))
    assert descriptions[chosen[0] - press.point_count] in press_task.target.synonyms(press_states[0])


def test_one_policy_learns_several_tasks_from_their_states_and_acts_in_each(tmp_path):
    tasks = ["pick-object", "press-button"]
    manipkit.collect(tasks, tmp_path / "set", episodes=2, settings={"style": "direct", "cameras": []}, workers=1)
    brief = {"max_episode_steps": 4}
    result = manipkit.train("bc", tmp_path / "set", tmp_path / "run", **QUICK | {"see": None, "updates": 1})
    assert [result["task"], *result["other_tasks"]] == tasks

    policy = manipkit.load_policy(tmp_path / "run", task="press-button")
    env = gym.make("manipkit/PressButton-v0", **policy.settings)
    observation, info = env.reset(seed=0)
    assert policy.act(observation, info["instruction"]) in env.action_space
    assert manipkit.eval("press-button", policy=tmp_path / "run", episodes=1, settings=brief)["invalid_episodes"] == 0
    with pytest.raises(manipkit.UsageError, match="trained for pick-object, press-button, not pick-place"):
        manipkit.eval("pick-place", policy=tmp_path / "run")


@pytest.mark.slow
def test_the_shipped_pick_place_policy_solves_by_its_cameras():
    options = {"policy": "bc-cameras", "episodes": 8, "settings": {"max_episode_steps": 250}}
    assert manipkit.eval("pick-place", **options)["success_rate"] >= 0.5
    assert manipkit.eval("pick-place", blank_cameras=True, **options)["success_rate"] == 0


def test_a_name_that_two_shipped_policies_have_needs_its_task():
    with pytest.raises(manipkit.UsageError, match="Give one of pick-place/bc-cameras, pusht/bc-cameras"):
        manipkit.load_policy("bc-cameras")
    assert manipkit.load_policy("pusht/bc-cameras").settings["obs_type"] == "pixels_agent_pos"


def test_the_shipped_push_t_policy_solves_by_its_camera():
    assert manipkit.eval("pusht", policy="bc-cameras", episodes=10)["success_rate"] >= 0.7
    assert manipkit.eval("pusht", policy="bc-cameras", episodes=3, blank_cameras=True)["success_rate"] == 0
