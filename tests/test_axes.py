"""Each axis of `vary` changes one thing about a seed's episode, and data that is recorded with it still proves."""

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit.scene.axes import Axis, read_strengths
from manipkit.tasks import catalog
from manipkit.tasks.selection import task_names
from manipkit.world.world import World
from tests.helpers import BRISK

SEEDS = range(12)
SMALL = {"obs_mode": "features", "camera_cfgs": {"width": 32, "height": 24}, "style": "direct"}
IN_TRAINING = "camera-pose,lighting,textures,clutter,start-positions,action-delay,calibration-offset,servo-strength"


def start(name="pick-place", **settings):
    world = World(catalog.make_task(catalog.find(name).env_id, SMALL | settings), len(SEEDS))
    world.reset_all(SEEDS)
    return world


def facts(world):
    task = world.task
    state = world.state
    scene = task.observer.visual_state(state)
    rig = task.dynamics.workcell.camera_rig
    (table,) = scene.slots([task.dynamics.workcell.model.geom("table_top").id])
    gains = task.dynamics.variation.parameters(state).get(("actuator_gainprm", int(task.arm.motors.actuator_ids[0])))
    return {
        "cameras": [rig.vision.aim(scene, name, camera).views["pose"] for name, camera in rig.cameras.items()],
        "light": scene.lights["diffuse"],
        "table": scene.geoms["rgba"][:, table],
        "objects": len(task.scene.objects),
        "target": [task.target.description(row) for row in state],
        "places": [thing.position(state)[:, :2] for thing in task.scene.task_objects],
        "words": world.instructions(),
        "delay": state["delay"],
        "readings": task.observer.record(state, state)["observation.state"],
        "gains": gains,
    }


@pytest.mark.parametrize("dr_scale", [1, 0, None])
@pytest.mark.parametrize(
    ("axis", "changed"),
    [
        ("camera-pose", {"cameras"}),
        ("lighting", {"light"}),
        ("textures", {"table"}),
        ("clutter", {"objects"}),
        ("unseen-wording", {"words"}),
        ("start-positions", {"places"}),
        ("action-delay", {"delay"}),
        ("calibration-offset", {"readings"}),
        ("servo-strength", {"gains"}),
    ],
)
def test_an_axis_changes_its_one_thing_at_any_scale(axis, changed, dr_scale):
    usual = facts(start(dr_scale=dr_scale))
    varied = facts(start(dr_scale=dr_scale, vary=axis))
    assert {name for name in usual if not np.array_equal(usual[name], varied[name])} == changed


def test_unseen_objects_are_the_held_out_pairs():
    assert facts(start(vary="unseen-objects"))["target"] == facts(start(held_out="pairs"))["target"]
    assert not set(facts(start(vary="unseen-objects"))["target"]) & set(facts(start())["target"])


@pytest.mark.parametrize("look", ["desk", "wild"])
@pytest.mark.parametrize("axis", ["camera-pose", "lighting", "textures"])
def test_images_depart_further_with_each_strength(axis, look):
    worlds = [start(look=look, vary={axis: strength}) for strength in range(4)]
    usual, *varied = (world.task.observer.observe(world.state)["observation.images.front"] / 1 for world in worlds)
    departures = [np.abs(images - usual).mean() for images in varied]
    assert 1 < departures[0] < departures[1] < departures[2]


def test_a_camera_of_the_users_own_moves_too_and_no_further_than_stated():
    own = {"camera_cfgs": {"phone": {"eye": [0.4, 0.3, 1.1], "target": [0, 0, 0.72]}}, "cameras": ["phone"]}
    (usual,), (varied,) = (facts(start(vary=vary, **own))["cameras"] for vary in (None, "camera-pose:2"))
    shifts = manipkit.poses.to_frame(usual, varied[:, :3])
    assert 0.03 < np.abs(shifts).max() <= 0.04


def test_a_wrong_calibration_shifts_the_arm_and_hides_that_from_its_readings():
    settled = {}
    for vary in (None, "calibration-offset"):
        env = gym.make("manipkit/PickPlace-v0", obs_mode="features", cameras=[], vary=vary, **BRISK)
        env.reset(seed=1)
        for _ in range(60):
            observation, *_ = env.step(np.array([10, -20, 10, 30, 20, 50], np.float32))
        state = env.unwrapped.world.state
        arm = env.unwrapped.task.arm
        settled[vary] = (observation["observation.state"][:5], np.degrees(arm.joint_positions(state)[0]))
    offsets = np.degrees(arm.joint_offsets(state)[0])
    (usual_readings, usual_joints), (readings, joints) = settled.values()
    assert 2 < np.abs(offsets).max() <= 4.5
    np.testing.assert_allclose(readings, usual_readings, atol=0.6)
    np.testing.assert_allclose(joints, usual_joints - offsets, atol=0.6)


def test_clutter_lies_apart_has_other_words_and_is_not_in_the_state():
    world = start(vary="clutter", obs_mode="state")
    scene = world.task.scene
    assert world.task.observer.signals == start(obs_mode="state").task.observer.signals
    for row in world.state:
        assert len({thing.description(row) for thing in scene.objects}) == len(scene.objects) == 7
        for item in scene.clutter:
            for other in (thing for thing in scene.objects if thing is not item):
                apart = np.linalg.norm((item.position(row) - other.position(row))[:2])
                assert apart > item.radius(row) + other.radius(row)


def test_start_positions_leave_a_narrow_work_area_and_keep_the_layout():
    narrow = {"work_area": [[0.2, 0.24], [-0.02, 0.02]], "distractors": 1}
    usual, varied = (facts(start("pick-object", vary=vary, **narrow))["places"] for vary in (None, "start-positions"))
    assert np.linalg.norm(varied[0] - usual[0], axis=1).max() > 0.05
    np.testing.assert_allclose(*(np.linalg.norm(first - second, axis=1) for first, second in (usual, varied)))


@pytest.mark.parametrize(
    "typed", ["lighting:2,camera-pose", " Camera_Pose : 3 , lighting: 2,", ["camera pose", "lighting:2", "clutter:0"]]
)
def test_the_keyword_is_read_however_it_is_typed(typed):
    assert list(read_strengths(typed).items()) == [("camera-pose", 3), ("lighting", 2)]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("pick-place", {"vary": "lightning"}, "Did you mean 'lighting'"),
        ("pick-place", {"vary": "lighting:4"}, "from 0 to 3"),
        ("pick-place", {"vary": {"lighting": True}}, "from 0 to 3"),
        ("pick-place", {"vary": "clutter,clutter:1"}, "twice"),
        ("pick-place", {"vary": 2}, "axes with their strengths"),
        ("pick-place", {"vary": "calibration-offset", "action_mode": "ee_pose"}, "but ee_pose"),
        ("push-puck", {"vary": "unseen-wording"}, "holds out no"),
    ],
)
def test_a_wrong_keyword_is_refused(name, settings, message):
    with pytest.raises(manipkit.UsageError, match=message):
        start(name, **settings)


@pytest.mark.parametrize("task", ["pick-object", pytest.param("lift-bottle", marks=pytest.mark.slow)])
def test_data_that_varies_along_every_axis_proves_and_its_policy_is_judged_without_them(task, tmp_path):
    settings = {"vary": IN_TRAINING, "style": "direct"}
    assert manipkit.collect(task, tmp_path / "set", episodes=2, size=32, settings=settings, workers=1).solved == 2
    report = manipkit.validate(tmp_path / "set", replay=True)
    assert report["ok"], report["findings"]

    tiny = {"see": "cameras", "size": 32, "updates": 2, "hidden": [8], "validation_episodes": 1, "video": False}
    manipkit.train("bc", tmp_path / "set", tmp_path / "run", **tiny)
    result = manipkit.eval(task, policy=tmp_path / "run", episodes=1, settings={"max_episode_steps": 2})
    assert result["settings"]["vary"] == {}


@pytest.mark.slow
@pytest.mark.parametrize("task", task_names("all"))
def test_each_expert_copes_with_every_axis_at_once(task):
    result = manipkit.eval(task, episodes=4, settings={"vary": IN_TRAINING, "style": "direct"}, workers=1)
    assert result["success_rate"] >= 0.5
    assert result["invalid_episodes"] == 0


def test_every_axis_is_in_the_help_and_in_the_docs():
    from manipkit.cli.evaluation import _VARY_HELP
    from tests.test_docs import ROOT

    page = (ROOT / "docs/evaluation.md").read_text()
    assert [axis for axis in Axis if axis not in _VARY_HELP or f"`{axis}`" not in page] == []
