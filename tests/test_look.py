"""The `desk` look: its room, its shadows, its webcams, and a photo in its place."""

import json
import math
from functools import cache

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from PIL import ExifTags, Image

import manipkit
from benchmarks.framing import LEAST_SHARE, named_shares
from benchmarks.suite import suite_pairs
from manipkit.geometry import poses
from manipkit.publishing import contents
from manipkit.render.spatial.cameras import make_cameras
from manipkit.render.spatial.renderer import Renderer, Style
from manipkit.robots.mjcf_files import unzipped
from manipkit.scene.appearance import USUAL_APPEARANCE
from manipkit.scene.room import room
from manipkit.scene.room.layout import draw_layout
from manipkit.schema.sizes import Size
from manipkit.storage.columns.images import render_images
from manipkit.tasks import catalog
from manipkit.world.rollout import rollout

PICK_PLACE = "manipkit/PickPlace-v0"
SMALL = {"width": 160, "height": 120, "add_segmentation": True}


@cache
def small_env(**settings):
    return gym.make(PICK_PLACE, obs_mode="rgbd", camera_cfgs=SMALL, **settings).unwrapped


def front(env, seed=0):
    return env.reset(seed=seed)[0]["image"]["front"]


@pytest.mark.parametrize(
    ("name", "robot", "size"), [("pick-place", "so101", None), ("open-drawer", "panda", Size(200, 136))]
)
def test_reused_tiles_give_the_same_pixels_as_a_full_redraw(name, robot, size):
    task = catalog.make_task(catalog.find(name).env_id, {"robot": robot, "style": "direct"})
    episodes = rollout(task, task.expert(), [0, 1], 80, "solved")
    states = np.concatenate([episode.states[::2] for episode in episodes])
    stream = next(iter(task.observer.camera_streams(size).values()))
    reused = [image.copy() for image in render_images(stream, states)]
    for state, image in zip(states, reused, strict=True):
        task.dynamics.workcell.camera_rig.vision.renderer._canvases._idle.clear()
        assert np.array_equal(stream.draw(state[None])[0], image)


def test_each_world_of_a_batch_is_drawn_as_it_is_alone():
    envs = gym.make_vec(PICK_PLACE, 3, obs_mode="rgbd", camera_cfgs=SMALL, style="direct")
    expert = manipkit.expert_for(envs)
    envs.reset(seed=0)
    for _ in range(8):
        observations, *_ = envs.step(expert())
    for world in range(3):
        alone = envs.task.observer.observe(envs.world.state[world : world + 1])["image"]["front"]
        for channel, values in alone.items():
            assert np.array_equal(values[0], observations["image"]["front"][channel][world])


@pytest.mark.parametrize("seed", range(3))
def test_depth_and_ids_agree_with_mj_ray_in_the_room(seed):
    env = small_env()
    observation, _ = env.reset(seed=seed)
    image = observation["image"]["front"]
    matrices = observation["camera_param"]["front"]
    to_world = np.linalg.inv(matrices["extrinsic_cv"].astype(float))
    found = np.zeros(1, np.int32)
    agreements = []
    for row, column in np.ndindex(30, 40):
        pixel = (4 * row, 4 * column)
        ray = to_world[:3, :3] @ np.linalg.solve(matrices["intrinsic_cv"], [pixel[1] + 0.5, pixel[0] + 0.5, 1])
        depth = mujoco.mj_ray(
            env.model, env.data, to_world[:3, 3].copy(), ray, np.uint8([1, 1, 1, 0, 0, 0]), True, -1, found
        )
        agreements.append(
            image["Segmentation"][pixel][0] == found[0] + 1 and abs(image["depth"][pixel][0] - depth) < 1e-4
        )
    assert np.mean(agreements) > 0.995
    shown = {env.model.geom(geom - 1).name for geom in np.unique(image["Segmentation"][..., 0])}
    assert sum(name.startswith("room/") for name in shown) >= 5


def test_the_room_varies_with_the_seed_and_changes_no_physics():
    backgrounds = [front(small_env(), seed)["rgb"][:20].astype(int) for seed in (0, 1, 0)]
    assert np.abs(backgrounds[0] - backgrounds[1]).mean() > 10
    assert np.array_equal(backgrounds[0], backgrounds[2])
    assert np.array_equal(front(small_env(dr_scale=0), 0)["rgb"][:10], front(small_env(dr_scale=0), 1)["rgb"][:10])

    motions = []
    for look in ("desk", "wild"):
        task = catalog.make_task(PICK_PLACE, {"look": look, "style": "direct"})
        motions.append(rollout(task, task.expert(), [5], 60, "solved")[0].states["qpos"])
    assert motions[0] == pytest.approx(motions[1], abs=1e-6)


@pytest.mark.parametrize("robot", [manipkit.SO101, manipkit.UR5E], ids=lambda robot: robot.name)
def test_every_room_fits_the_pool_and_stands_clear_of_the_robot(robot):
    for seed in range(300):
        pieces = draw_layout(robot, USUAL_APPEARANCE, seed, 1, 0).pieces
        for shape, count in room._POOL.items():
            assert sum(piece.shape == shape for piece in pieces) <= count
        assert (
            min(math.dist(piece.center[:2], robot.mount[:2]) for piece in pieces if piece.shape != "plane")
            > 0.6 * robot.scale
        )


def lit_floor(geom, softness, ambient):
    """Give the light on a white floor from 2 m above. 400 px span 0.4 m, and a light shines along x at 45 degrees."""
    direct = (1 - ambient) * math.sqrt(2)
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><visual><headlight active="0"/></visual><worldbody>
    <light type="directional" dir="1 0 -1" diffuse="{direct} 0 0" ambient="{ambient} 0 0" specular="0 0 0"/>
    <geom type="plane" size="0 0 1" rgba="1 1 1 1"/>{geom}</worldbody></mujoco>""")
    renderer = Renderer(model)
    state = renderer.visual_state(poses.pose(np.zeros((1, 1, 3)), (1, 0, 0, 0)))
    state.lights["softness"] = softness
    cameras = make_cameras(poses.pose([[0, 0, 2]], (1, 0, 0, 0)), 2 * math.atan(0.1), Size(400, 400), 0.01, 10)
    return renderer.draw(state, cameras, Size(400, 400), Style(shadows=True, antialias=True)).rgb[0, ..., 0] / 255


@pytest.mark.parametrize(
    ("geom", "area"),
    [('type="box" size=".04 .05 .003"', 0.086 * 0.1), ('size=".05"', math.pi * 0.05**2 * math.sqrt(2))],
)
def test_a_soft_shadow_has_the_area_of_the_hard_one_and_blurs_with_height(geom, area):
    blurs = []
    for height in (0.27, 0.6):
        shadow = 1 - lit_floor(f'<geom {geom} pos="{-height} 0 {height}"/>', softness=0.03, ambient=0)
        assert shadow.sum() * 0.001**2 == pytest.approx(area, rel=0.12)
        assert (shadow * (np.arange(400) - 199.5)).sum() / shadow.sum() == pytest.approx(0, abs=1)
        blurs.append(((shadow[:, 200] > 0.1) & (shadow[:, 200] < 0.9)).sum())
    assert blurs[1] > 1.7 * blurs[0] > 0


def test_contact_shading_darkens_the_foot_of_a_box_but_not_that_of_a_sheet():
    box = lit_floor('<geom type="box" size=".04 .04 .03" pos="0 0 .03"/>', softness=0.1, ambient=1)[200, 243:]
    assert 0.5 < box[0] < 0.7  # At the foot of an endless wall, half of the sky is hidden.
    assert (np.diff(box) >= 0).all()
    assert box[70] == 1
    assert lit_floor('<geom type="box" size=".04 .04 .0001"/>', softness=0.1, ambient=1)[200, 243:].min() == 1


def test_a_calibrated_camera_keeps_its_view_at_any_size():
    lens = {"fx": 600, "fy": 540, "cx": 350, "cy": 210, "width": 640, "height": 480}
    env = gym.make(
        PICK_PLACE, obs_mode="pointcloud", dr_scale=0, cameras=["front"], camera_cfgs={"intrinsics": lens, **SMALL}
    )
    cloud = env.reset(seed=0)[0]["pointcloud"]["xyzw"].reshape(120, 160, 4)
    env = gym.make(
        PICK_PLACE, obs_mode="rgbd", dr_scale=0, cameras=["front"], camera_cfgs={"intrinsics": lens, **SMALL}
    )
    observation, _ = env.reset(seed=0)
    matrices = observation["camera_param"]["front"]
    assert matrices["intrinsic_cv"] == pytest.approx(np.array([[150, 0, 87.5], [0, 135, 52.5], [0, 0, 1]]))

    def project(point):
        x, y, z = matrices["intrinsic_cv"] @ (matrices["extrinsic_cv"] @ [*point, 1])[:3]
        return y / z, x / z

    assert project(cloud[100, 30, :3]) == pytest.approx((100.5, 30.5), abs=0.01)
    task = env.unwrapped.task
    is_target = np.isin(observation["image"]["front"]["Segmentation"][..., 0] - 1, task.target.geom_ids)
    center = task.target.center(env.unwrapped.world.state)[0]
    assert np.argwhere(is_target).mean(axis=0) + 0.5 == pytest.approx(project(center), abs=1.5)


def test_a_square_image_of_a_webcam_is_as_wide_as_its_usual_one():
    def half_width(**size):
        env = gym.make(PICK_PLACE, obs_mode="rgbd", dr_scale=0, camera_cfgs=size)
        intrinsic = env.reset(seed=0)[0]["camera_param"]["front"]["intrinsic_cv"]
        return intrinsic[0, 2] / intrinsic[0, 0]

    assert half_width(width=64, height=64) == pytest.approx(half_width(width=64, height=48), rel=0.02)


@pytest.fixture
def photo(tmp_path):
    """As a phone saves it: on its side, with the place where it was taken. Upright, it is red above and blue below."""
    upright = np.full((600, 800, 3), (20, 30, 200), np.uint8)
    upright[:300] = (200, 40, 20)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.ImageDescription] = "12 Secret Street"
    path = tmp_path / "my desk.jpg"
    Image.fromarray(upright).rotate(90, expand=True).save(path, exif=exif, quality=95)
    return path


def test_a_photo_stands_in_for_the_room_and_the_table_and_takes_their_shadows(photo):
    env = small_env(backdrop=str(photo))
    images, usual_images = (each.reset(seed=0)[0]["image"] for each in (env, small_env()))
    image, usual = images["front"], usual_images["front"]
    assert image["rgb"][2, 2].tolist() == pytest.approx([200, 40, 20], abs=3)

    is_table = image["Segmentation"][..., 0] == env.model.geom("table_top").id + 1
    blues = image["rgb"][65:, :, 2][is_table[65:]]
    assert np.median(blues) == pytest.approx(200, abs=3)
    assert 0.02 < np.mean(blues < 170) < 0.4
    is_container = np.isin(image["Segmentation"][..., 0] - 1, env.task.container.geom_ids)
    assert np.median(np.abs(image["rgb"].astype(int) - usual["rgb"])[is_container]) < 20
    assert np.array_equal(image["depth"], usual["depth"])
    assert np.array_equal(images["wrist"]["rgb"], usual_images["wrist"]["rgb"])


def test_a_photo_travels_with_its_dataset_without_its_metadata_and_is_private(photo, tmp_path):
    settings = {"backdrop": f"front={photo}", "max_episode_steps": 6}
    manipkit.collect("pick-place", tmp_path / "set", episodes=1, size=64, settings=settings, workers=1)
    photo.unlink()
    assert manipkit.validate(tmp_path / "set", replay=True, strict=True, workers=1)["ok"]
    (carried,) = (tmp_path / "set").glob("meta/manipkit/backdrop-*")
    assert contents.ASSET.fullmatch(carried.relative_to(tmp_path / "set").as_posix())
    assert not any(b"Secret" in content for content in unzipped(carried).values())
    assert "my desk" not in (tmp_path / "set/meta/manipkit.json").read_text()

    manipkit.export(tmp_path / "set", tmp_path / "plain", settings={"backdrop": None}, workers=1)
    means = [
        json.loads((tmp_path / name / "meta/stats.json").read_text())["observation.images.front"]["mean"]
        for name in ("set", "plain")
    ]
    assert np.abs(np.subtract(*means)).max() > 0.1


@pytest.mark.parametrize(
    ("backdrop", "message"),
    [("missing.jpg", "Cannot read the backdrop"), ("wrist={photo}", "wrist"), (__file__, "Give a JPEG")],
)
def test_a_wrong_backdrop_is_refused(backdrop, message, photo):
    with pytest.raises(manipkit.UsageError, match=message):
        gym.make(PICK_PLACE, backdrop=backdrop.format(photo=photo))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "robot"), suite_pairs())
def test_the_fixed_camera_shows_the_named_objects(name, robot):
    task = catalog.make_task(catalog.find(name).env_id, {"robot": robot})
    assert np.mean(named_shares(task, range(50)) >= LEAST_SHARE) >= 0.96


@pytest.mark.slow
def test_two_arms_have_their_objects_in_view_and_find_room_for_all():
    task = catalog.make_task("manipkit/PickPlace-v0", {"robot": "so101-dual", "distractors": 3, "dr_scale": 0.3})
    assert np.mean(named_shares(task, range(100)) >= LEAST_SHARE) >= 0.99
