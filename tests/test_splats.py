import copy
import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import manipkit
from examples.splat_room import room, write
from manipkit.render.splats import compositor, ply
from manipkit.render.splats.scan import read_scan
from manipkit.runtime.threads import single_threaded
from manipkit.tabletop.task import _compile_once
from tests.helpers import assert_same_content, cli, psnr
from tests.splat_reference import composite

PUCK, LIFT = "manipkit/PushPuck-v0", "manipkit/LiftBottle-v0"
SMALL = {"width": 53, "height": 37, "add_segmentation": True}
ABOVE = {"eye": (0.2, 0.3, 1.6), "target": (0.2, 0.3, 0)}
RED = (1, 0, 0)


def blobs(centres, colour=RED, radius=0.05, logit=8.0):
    count = len(centres)
    harmonics = np.tile((np.array(colour) - 0.5) * 2 * np.pi**0.5, (count, 1))[..., None]
    shapes = np.full((count, 3), np.log(radius)), np.tile([1.0, 0, 0, 0], (count, 1))
    return np.array(centres, float), harmonics, np.full(count, logit), *shapes


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    write(path := tmp_path_factory.mktemp("scan") / "my room.ply", *room(3000))
    return path


@pytest.fixture
def saved(tmp_path):
    def save(splats, **options):
        write(path := tmp_path / "scan.ply", *splats, **options)
        return path

    return save


def seen(env_id=PUCK, cfgs=SMALL, **keywords):
    return gym.make(env_id, obs_mode="rgbd", camera_cfgs=cfgs, **keywords).reset(seed=0)[0]


def assert_as_the_reference(splats, path, cfgs=SMALL, pose=(0, 0, 0, 1, 0, 0, 0), scale=1):
    hidden = {"splat_hides": "floor", "splat": path, "splat_pose": pose}
    ours, bare = (
        seen(cfgs=cfgs, splat_scale=scale, **hidden),
        seen(cfgs=cfgs, **hidden | {"splat_pose": "99,0,0,1,0,0,0"}),
    )
    for name, image in ours["image"].items():
        rgb, depth, ids = (bare["image"][name][key] for key in ("rgb", "depth", "Segmentation"))
        limit = np.where(depth > 0, depth, np.inf)[..., 0]
        expected, surface = composite(splats, ours["camera_param"][name], rgb, limit, pose, scale)
        assert psnr(image["rgb"], expected) > 52
        assert np.isclose(image["depth"][..., 0], np.where(surface > 0, surface, depth[..., 0]), 0, 1e-4).mean() > 0.995
        assert (image["Segmentation"] == ids * (surface == 0)[..., None]).mean() > 0.998
    return ours, bare


def test_a_room_agrees_with_the_reference(scan):
    ours, bare = assert_as_the_reference(room(3000), scan, SMALL | {"overview": {}})
    assert psnr(ours["image"]["overview"]["rgb"], bare["image"]["overview"]["rgb"]) < 20


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(0, 3))
def test_random_splats_among_the_geoms_agree_in_any_frame(tmp_path_factory, seed, degree):
    rng, count = np.random.default_rng(seed), 300
    scale, pose = np.exp(rng.normal()), (0.1, 0, 0.8, *rng.normal(size=4).tolist())
    splats = (
        rng.normal(0, 0.3 / scale, (count, 3)),
        rng.normal(0, 0.7, (count, 3, (degree + 1) ** 2)),
        rng.normal(0, 3, count),
        rng.normal(np.log(0.01 / scale), 1.2, (count, 3)),
        rng.normal(size=(count, 4)),
    )
    write(path := tmp_path_factory.mktemp("random") / "scan.ply", *splats)
    assert_as_the_reference(splats, path, SMALL, pose, scale)


@pytest.mark.parametrize(
    ("place", "shows"),
    [((0.2, 0.3, 0.8), True), ((0.2, 0.3, 0.6), False), ((1, 1, -0.02), True), ((1, 1, -0.2), False)],
)
def test_the_table_and_the_floor_hide_splats_and_are_hidden_by_them(saved, place, shows):
    cfgs = SMALL | {"top": {"eye": (*place[:2], 1.6), "target": place, "fov": 0.3}}
    ours, bare = (seen(cfgs=cfgs, splat=each)["image"]["top"] for each in (saved(blobs([place])), None))
    if shows:
        assert ours["rgb"][18, 26].tolist() == pytest.approx([255, 0, 0], abs=4)
        assert (ours["depth"][18, 26, 0], ours["Segmentation"][18, 26].any()) == (pytest.approx(1.6 - place[2]), False)
    else:
        np.testing.assert_equal(ours, bare)


def test_a_translucent_geom_shows_the_splats_behind_it(saved):
    pictures = []
    for splat, alpha in (saved(blobs([(0.2, 0.3, 0.3)], radius=1)), 0.5), (None, 1):
        env = gym.make(PUCK, obs_mode="rgbd", camera_cfgs={"top": ABOVE}, splat=splat).unwrapped
        env.model.mat_rgba[env.model.material("table").id, 3] = alpha
        pictures.append(env.reset(seed=0)[0]["image"]["top"]["rgb"][64, 64].astype(float))
    assert pictures[0] == pytest.approx((pictures[1] + 255 * np.array(RED)) / 2, abs=3)


def test_a_fixed_camera_is_projected_once_and_shows_what_a_moving_one_would(scan, monkeypatch):
    def play():
        envs = gym.make_vec(PUCK, 3, obs_mode="rgbd", cameras=["base_camera"], splat=scan)
        envs.reset(seed=0)
        return [envs.step(np.ones(envs.action_space.shape))[0] for _ in range(4)]

    calls, project = [], compositor.project
    monkeypatch.setattr(compositor, "project", lambda *arguments: calls.append(1) or project(*arguments))
    kept = play()
    assert len(calls) == 1
    monkeypatch.setattr(compositor.ScanCompositor, "_make_room", lambda _: False)
    np.testing.assert_equal(play(), kept)


def test_only_the_views_that_do_not_fit_are_projected_again(scan, monkeypatch):
    calls, project = [], compositor.project
    monkeypatch.setattr(compositor, "project", lambda *arguments: calls.append(1) or project(*arguments))
    monkeypatch.setattr(compositor, "_CACHE_BYTES", 1_500_000)  # It is passed by the third view.
    envs = gym.make_vec(LIFT, 4, obs_mode="rgbd", cameras=["base_camera"], splat=scan)
    envs.reset(seed=0)
    envs.step(np.zeros(envs.action_space.shape))
    assert len(calls) == 4 + 1


@pytest.mark.parametrize("hidden", [None, "table*"])
def test_a_scanned_table_covers_nothing_that_lies_on_it(saved, hidden):
    rng = np.random.default_rng(0)
    splats = blobs(rng.uniform((-0.29, -0.45, 0.717), (0.41, 0.45, 0.723), (20_000, 3)), radius=0.006)
    splats[3][:, 2] = np.log(0.001)
    cfgs, goal = {"add_segmentation": True}, gym.make(PUCK).unwrapped.model.geom("goal").id + 1
    ours, bare = seen(cfgs=cfgs, splat=saved(splats), splat_hides=hidden)["image"], seen(cfgs=cfgs)["image"]
    for name, image in ours.items():
        assert (is_goal := bare[name]["Segmentation"][..., 0] == goal).any()
        assert psnr(image["rgb"][is_goal], bare[name]["rgb"][is_goal]) > 40
        assert ((image["rgb"][..., 1] < 10).mean() > 0.1) == bool(hidden)


def test_copies_keep_their_scan_and_a_changed_file_is_not_taken_for_it(saved):
    (env := gym.make(PUCK, obs_mode="rgbd", splat=saved(room(200)))).reset(seed=0)
    saved(room(100))
    np.testing.assert_equal(copy.deepcopy(env).reset(seed=1), env.reset(seed=1))
    # Another process would have neither the scan nor the compiled task.
    read_scan.cache_clear()
    _compile_once.cache_clear()
    with pytest.raises(manipkit.UsageError, match="was changed or removed"):
        copy.deepcopy(env)


def test_a_scan_that_lies_beneath_the_floor_is_named(scan):
    with pytest.warns(UserWarning, match="hidden beneath the floor"):
        seen(splat=scan, splat_pose=(0, 0, -1.5, 1, 0, 0, 0))


def test_threads_and_the_batch_change_no_pixel(saved):
    keywords = {"splat": saved(room(40_000, 1)), "dr_scale": 1}
    batch = gym.make_vec(LIFT, 2, **keywords).reset(seed=[4, 5])[0]["rgb"]
    with single_threaded():
        np.testing.assert_array_equal(gym.make(LIFT, **keywords).reset(seed=5)[0]["rgb"], batch[1])


def test_appearance_randomisation_lights_the_scan(saved):
    path, cfgs = saved(blobs([(0.2, 0.3, 1.4)] * 3, (0.5, 0.5, 0.5), 1)), {"top": ABOVE, "width": 8, "height": 8}
    colours = [
        gym.make_vec(LIFT, 8, splat=path, camera_cfgs=cfgs, dr_scale=scale).reset(seed=0)[0]["rgb_top"][:, 4, 4] / 127.5
        for scale in (0, 1)
    ]
    assert colours[0] == pytest.approx(1, abs=0.01)
    assert 0.7 * 0.9 <= colours[1].min() < 0.9 < 1.1 < colours[1].max() <= 1.3 * 1.1


def test_it_passes_review_and_changes_no_physics(scan):
    assert manipkit.review(PUCK, settings={"splat": scan, "obs_mode": "pointcloud", "camera_cfgs": SMALL})["ok"]
    np.testing.assert_equal(*(gym.make(PUCK, splat=each).reset(seed=0) for each in (scan, None)))


def test_a_dataset_carries_its_scan_and_an_export_adds_or_drops_one(scan, tmp_path):
    options, own = {"episodes": 6, "size": 32}, shutil.copy(scan, tmp_path / "own.ply")
    short = {"max_episode_steps": 8}
    manipkit.collect("push-puck", tmp_path / "scanned", settings=short | {"splat": own}, **options)
    manipkit.collect("push-puck", tmp_path / "bare", settings=short, **options)
    manipkit.export(tmp_path / "bare", tmp_path / "added", settings={"splat": own})
    own.unlink()
    manipkit.export(tmp_path / "scanned", tmp_path / "dropped", settings={"splat": None})
    assert_same_content(tmp_path / "added", tmp_path / "scanned")
    assert_same_content(tmp_path / "dropped", tmp_path / "bare")
    assert manipkit.validate(tmp_path / "scanned", replay=True)["ok"]
    (carried,) = (tmp_path / "scanned").rglob("*.ply")
    write(carried, *room(10))
    with pytest.raises(manipkit.UsageError, match="is missing or changed"):
        manipkit.export(tmp_path / "scanned", tmp_path / "again")
    assert len(pickle.dumps(gym.make_vec(PUCK, 1, splat=scan).unwrapped.task)) < scan.stat().st_size / 100


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_every_encoding_gives_the_same_picture(saved, encoding):
    np.testing.assert_equal(seen(splat=saved(room(200), encoding=encoding)), seen(splat=saved(room(200))))


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_rows_of_mixed_types_are_read_as_trimesh_wrote_them(tmp_path, encoding):
    columns = {"opacity": np.array([0.5, -2, 8]), "label": np.array([1, 2, 255], np.uint8)}
    mesh = trimesh.Trimesh(np.eye(3) / 4, [[0, 1, 2]], vertex_attributes=columns, process=False)
    mesh.export(tmp_path / "mesh.ply", encoding=encoding)
    rows = ply.read_rows(tmp_path / "mesh.ply", "vertex")
    assert rows[["x", "y", "z"]].tolist() == [tuple(vertex) for vertex in mesh.vertices]
    np.testing.assert_equal({name: rows[name] for name in columns}, columns)


@pytest.mark.parametrize(("encoding", "earlier_row"), [("ascii", b"7\n"), ("binary_big_endian", bytes(2))])
def test_comments_windows_line_ends_and_other_elements_change_nothing(saved, encoding, earlier_row):
    path = saved(room(5), encoding=encoding)
    expected = ply.read_rows(path, "vertex").copy()
    header, body = path.read_bytes().split(b"end_header\n")
    additions = "comment Café\nelement camera 1\nproperty int16 id\nelement vertex"
    header = header.replace(b"element vertex", additions.encode())
    header += b"element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    path.write_bytes(header.replace(b"\n", b"\r\n") + earlier_row + body)
    np.testing.assert_equal(ply.read_rows(path, "vertex"), expected)


def test_a_text_file_that_is_cut_short_or_holds_a_word_is_refused(saved):
    path = saved(room(5), encoding="ascii")
    content = path.read_bytes()
    path.write_bytes(content[:-100])
    with pytest.raises(manipkit.UsageError, match="cut short after 4 of its 5 vertex rows"):
        gym.make(PUCK, splat=path)
    path.write_bytes(content.replace(b"end_header\n", b"end_header\nword"))
    with pytest.raises(manipkit.UsageError, match="could not convert string 'word"):
        gym.make(PUCK, splat=path)


def test_splats_that_diverged_are_left_out(saved):
    splats = room(200)
    expected = seen(splat=saved([each[3:] for each in splats]))
    splats[0][0, 0], splats[3][1, 2], splats[4][2] = np.nan, 1000, 0
    with pytest.warns(UserWarning, match="3 splats of"):
        np.testing.assert_equal(seen(splat=saved(splats)), expected)


FACES = b"element face 2\nproperty list uchar int vertex_indices\nend_header"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b"end_header", FACES), "it is a mesh, with 2 faces"),
        (lambda data: data.replace(b"float opacity", b"float alpha"), "lacks the property opacity"),
        (lambda data: data.replace(b"property float f_rest_7\n", b""), "lacks the property f_rest_7"),
        (lambda data: data[:-300], "cut short after 2,998 of its 3,000 vertex rows"),
        (lambda data: data[:300], "cut short in its header"),
        (lambda data: data.replace(b"vertex 3000", b"vertex 10000001"), "past the limit of 10,000,000"),
        (lambda data: data.replace(b"vertex 3000", b"vertex 0"), "holds no splats"),
        (lambda data: b"\x1f\x8b" + data, "not a PLY file"),
        (lambda data: data.replace(b"end_header", b"element chunk 0\nend_header"), "it is compressed"),
        (lambda data: data.replace(b"float opacity", b"half opacity"), "has the line 'property half opacity'"),
        (lambda data: data.replace(b"end_header", b"property list uchar int near\nend_header"), "has a list property"),
        (lambda data: b"", "no PLY header"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(scan, tmp_path, damage, message):
    (path := tmp_path / "bad.ply").write_bytes(damage(scan.read_bytes()))
    with pytest.raises(manipkit.UsageError, match=message):
        gym.make(PUCK, splat=path)


def test_bad_settings_are_refused(scan, tmp_path):
    for key, value in ("splat_pose", (0,) * 7), ("splat_pose", (1, 2)), ("splat_scale", 0), ("splat_hides", "tabel*"):
        with pytest.raises(manipkit.UsageError, match=key):
            gym.make(PUCK, splat=scan, **{key: value})
    result = cli("collect", "push-puck", tmp_path / "out", "--set", "splat=nowhere.ply")
    assert (result.returncode, "nowhere.ply is not a file" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
