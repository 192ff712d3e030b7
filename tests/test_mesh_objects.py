"""A user's own files as objects, written in the ways that people export them."""

import io
import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
import trimesh
from PIL import Image
from trimesh.visual.material import PBRMaterial, SimpleMaterial

import manipkit
from manipkit import UsageError
from manipkit.storage.tasks import setup_of_seed
from manipkit.tasks.catalog import make_task
from manipkit.world.rollout import rollout
from manipkit.world.task import judge

Y_UP = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
SIZE_M = np.array([0.04, 0.02, 0.03])


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("manipkit.scene.meshes.hulls.cache_folders", lambda: [tmp_path / "cache"])


def pick_place(file, **settings):
    return make_task("manipkit/PickPlace-v0", {"objects": file, "distractors": 1, **settings})


def size_of(task):
    return task.target.size(setup_of_seed(task, 0))


def write_bracket(path):
    """Write an L of two overlapping bars, in millimetres and far from the origin. Its centre lies in the air."""
    bars = [trimesh.creation.box(bounds=[(0, 0, 0), corner]) for corner in ((55, 14, 18), (14, 36, 18))]
    trimesh.util.concatenate(bars).apply_translation((300, 200, 50)).export(path)
    return path


def test_an_open_stl_in_millimetres_keeps_its_size_and_takes_a_colour(tmp_path):
    box = trimesh.creation.box(1000 * SIZE_M).subdivide()
    box.update_faces(np.arange(len(box.faces)) > 0)
    box.apply_transform(trimesh.transformations.rotation_matrix(np.radians(30), (0, 0, 1)))
    box.export(tmp_path / "Cube_v2.STL", file_type="stl")
    task = pick_place(tmp_path / "Cube_v2.STL")
    assert size_of(task) == pytest.approx(SIZE_M, abs=5e-4)

    setups = [setup_of_seed(task, seed) for seed in range(60)]
    (other,) = task.distractors
    assert len({task.target.description(setup) for setup in setups}) > 5
    for setup in setups:
        assert task.target.description(setup) != other.description(setup).replace("block", "cube")


def test_a_glb_of_two_parts_stands_up_and_is_named_by_its_main_colour(tmp_path):
    scene = trimesh.Scene()
    for color, height, z in (((10, 20, 200, 255), 0.025, 0.0125), ((200, 10, 10, 255), 0.005, 0.0275)):
        part = trimesh.creation.box((*SIZE_M[:2], height))
        part.visual = trimesh.visual.TextureVisuals(material=PBRMaterial(baseColorFactor=color))
        scene.add_geometry(part, transform=Y_UP @ trimesh.transformations.translation_matrix((0, 0, z)))
    scene.export(tmp_path / "TeaBox.glb")
    task = pick_place(tmp_path / "TeaBox.glb")
    assert size_of(task) == pytest.approx(SIZE_M, abs=1e-4)
    assert task.target.description(setup_of_seed(task, 0)) == "blue tea box"
    assert pickle.loads(pickle.dumps(task.target)).name == "target"


@pytest.mark.slow
def test_a_texture_is_drawn_the_right_way_up(tmp_path):
    box = trimesh.creation.box((4, 2, 3))
    pixels = np.full((16, 16, 3), (0, 200, 0), np.uint8)
    pixels[:8] = (250, 0, 250)
    material = SimpleMaterial(image=Image.fromarray(pixels))
    box.visual = trimesh.visual.TextureVisuals(uv=box.vertices[:, ::2] / (5, 4) + 0.5, material=material)
    box.export(tmp_path / "carton.obj")

    settings = {"objects": tmp_path / "carton.obj", "object_size": 0.05, "object_words": "juice", "dr_scale": 0}
    env = gym.make("manipkit/PickObject-v0", distractors=0, obs_mode="rgbd", cameras=["front"], **settings)
    observation, info = env.reset(seed=0)
    red, green, blue = observation["image"]["front"]["rgb"].astype(int).transpose(2, 0, 1)
    magenta_rows, _ = np.nonzero(np.minimum(red, blue) > green + 50)
    green_rows, _ = np.nonzero(green > np.maximum(red, blue) + 50)
    assert magenta_rows.mean() < green_rows.mean()
    assert "juice" in info["instruction"]


def test_a_task_can_add_a_mesh_itself(tmp_path):
    trimesh.creation.box(SIZE_M).export(tmp_path / "part.obj")
    scene = manipkit.Scene(manipkit.PANDA)
    scene.add(manipkit.MeshItem(tmp_path / "part.obj", size=0.2, fixed=True))
    (hull,) = (content for name, content in scene.source().assets.items() if "hull" in name)
    assert trimesh.load_mesh(io.BytesIO(hull), "obj").extents == pytest.approx(5 * SIZE_M)


@pytest.mark.slow
def test_units_are_obeyed_and_a_large_object_is_fitted_with_a_warning(tmp_path):
    trimesh.creation.box(100 * SIZE_M).export(tmp_path / "part.obj")
    assert size_of(pick_place(tmp_path / "part.obj", object_units="cm", object_up="y")) == pytest.approx(
        SIZE_M[[0, 2, 1]]
    )
    with pytest.warns(UserWarning, match="scaled to"):
        size = size_of(pick_place(tmp_path / "part.obj"))
    assert size / size[0] == pytest.approx(SIZE_M / SIZE_M[0], abs=1e-4)
    assert 0.02 < size[1] < 0.04


@pytest.mark.slow
def test_a_tall_mesh_is_stood_up_by_its_narrow_neck_and_refused_where_a_long_one_is_needed(tmp_path):
    hourglass = [(0, 0), (16, 0), (15, 8), (7, 20), (6, 45), (11, 52), (11, 62), (0, 68)]
    trimesh.creation.revolve(hourglass, sections=12).export(tmp_path / "pawn.stl")
    settings = {"objects": tmp_path / "pawn.stl", "style": "direct"}
    task = make_task("manipkit/StandUpright-v0", settings)
    assert all(len(episode) < 400 for episode in rollout(task, task.expert(), range(2), 400, "solved"))
    with pytest.raises(UsageError, match="wrong proportions for this task"):
        make_task("manipkit/HandOver-v0", settings)


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.stl", None, {}, "not a file"),
        ("a.stl", b"", {}, "no triangles|Cannot read"),
        ("a.stl", trimesh.creation.box().export(file_type="stl")[:300], {}, "no triangles|Cannot read"),
        ("a.glb", trimesh.creation.box().export(file_type="glb")[:300], {}, "Cannot read"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", {}, "Cannot read"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", {}, "not finite"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 3\n", {}, "is flat"),
        ("a.fbx", b"", {}, "not an OBJ, STL or GLB"),
        ("a.zip", b"", {}, "not an object that a dataset"),
        ("a.stl", trimesh.creation.box().export(file_type="stl"), {"object_units": "m"}, "Give other units"),
        ("a.stl", trimesh.creation.box().export(file_type="stl"), {"object_size": 0.1}, "no place on it"),
        ("a.stl", b"", {"object_size": 40}, "size cannot be 40"),
        ("a.stl", b"", {"object_size": 0.04, "object_units": "mm"}, "not both"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(tmp_path, name, content, settings, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        pick_place(tmp_path / name, **settings)


@pytest.mark.slow
def test_a_concave_part_is_cut_once_and_picked_by_its_long_bar(tmp_path, monkeypatch):
    file = write_bracket(tmp_path / "bracket.stl")
    first = pick_place(file, style="direct")
    monkeypatch.delattr("coacd.run_coacd")
    task = pick_place(file, style="direct")
    assert task.target.archive == first.target.archive

    episodes = rollout(task, task.expert(), range(4), task.horizon, "solved")
    for episode in episodes:
        assert judge(task, episode.states[-1:]).success.all()
        is_held = task.arm.is_grasping(episode.states, task.target, 5)
        assert np.median(task.arm.gripper.width(episode.states)[is_held]) == pytest.approx(0.014, abs=0.004)


@pytest.mark.slow
def test_a_dataset_proves_and_exports_after_the_file_is_deleted(tmp_path):
    file = tmp_path / "part.stl"
    trimesh.creation.box(1000 * SIZE_M).export(file)
    settings = {"objects": file, "style": "direct"}
    manipkit.collect("pick-place", tmp_path / "data", episodes=2, size=32, workers=1, settings=settings)
    file.unlink()

    manipkit.export(tmp_path / "data", tmp_path / "exported", size=48, workers=1)
    assert manipkit.validate(tmp_path / "data", replay=True, workers=1)["findings"] == []
    shutil.rmtree(tmp_path / "data")
    assert manipkit.validate(tmp_path / "exported", replay=True, workers=1)["findings"] == []
    (archive,) = (tmp_path / "exported/meta/manipkit").glob("objects-*.zip")
    assert size_of(pick_place(archive)) == pytest.approx(SIZE_M)
