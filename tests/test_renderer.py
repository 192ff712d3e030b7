"""The 3D renderer, against `mj_ray` and against formulas."""

import math

import mujoco
import numpy as np
import pytest

import manipkit
from benchmarks.meshes import knobbly_ball
from manipkit.geometry import poses
from manipkit.render.spatial.kinematics import KinematicTree
from manipkit.render.spatial.renderer import Style
from manipkit.runtime import buffers
from manipkit.schema.sizes import Size

KINDS = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh", "plane")


def posed(spec):
    model = spec.compile()
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return model, data


def from_above(worldbody, assets="", headlight='ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"', **options):
    """From 1 m up, 64 px span x and y from -1 to 1 at z = 0."""
    xml = f"""<mujoco><visual><headlight {headlight}/></visual><asset>{assets}</asset>
    <worldbody><camera pos="0 0 1" fovy="90"/>{worldbody}</worldbody></mujoco>"""
    model, data = posed(mujoco.MjSpec.from_string(xml))
    return manipkit.Renderer(model).render(data, 0, 64, 64, **options)


def random_scene(seed):
    rng, spec = np.random.default_rng(seed), mujoco.MjSpec()
    vertices, faces = knobbly_ball(300)
    spec.add_mesh(name="closed", uservert=4 * vertices.ravel(), userface=faces.ravel())
    spec.add_mesh(
        name="open",
        uservert=5 * vertices.ravel(),
        userface=faces[40:].ravel(),
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )
    for kind in KINDS[:-1] * 4 + KINDS[-1:] * 2:
        body = (
            spec.worldbody
            if kind == "plane"
            else spec.worldbody.add_body(pos=rng.uniform(-0.5, 0.5, 3), quat=rng.normal(size=4))
        )
        geom = body.add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"),
            pos=rng.uniform(-0.4, 0.4, 3),
            quat=rng.normal(size=4),
        )
        geom.size, geom.group = rng.uniform(0.01, 0.3, 3) * (4 if kind == "plane" else 1), rng.choice([0, 1, 2, 2, 3])
        geom.meshname, geom.rgba[3] = (
            (rng.choice(["closed", "open"]), 1) if kind == "mesh" else ("", rng.choice([1, 1, 1, 0.5, 0]))
        )
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -1))
    eye = rng.normal(size=3) * rng.choice([0.3, 1.5])
    pose = poses.look_at(eye, rng.uniform(-0.2, 0.2, 3), rng.normal(size=3))
    spec.worldbody.add_camera(pos=pose[:3], quat=pose[3:], fovy=rng.uniform(30, 110))
    return posed(spec)


def cast_rays(model, data, width, height, near, far):
    """Each starts on the near plane. Its direction has depth 1, so distances are depths."""
    ids, depth, found = np.zeros((height, width), int), np.zeros((height, width)), np.zeros(1, np.int32)
    focal, groups = height / 2 / math.tan(math.radians(model.cam_fovy[0]) / 2), np.uint8([1, 1, 1, 0, 0, 0])
    for row, column in np.ndindex(height, width):
        ray = data.cam_xmat[0].reshape(3, 3) @ [
            (column + 0.5 - width / 2) / focal,
            (height / 2 - row - 0.5) / focal,
            -1,
        ]
        distance = mujoco.mj_ray(model, data, data.cam_xpos[0] + near * ray, ray, groups, True, -1, found)
        if 0 <= distance < far - near:
            ids[row, column], depth[row, column] = found[0] + 1, near + distance
    return ids, depth


@pytest.mark.parametrize("seed", range(24))
def test_ids_and_depth_agree_with_mj_ray(seed):
    model, data = random_scene(seed)
    near, width, height = (0.01, 0.3)[seed % 2], 83, 61
    pictures = manipkit.Renderer(model).render(data, 0, width, height, near=near)
    ids, depth = cast_rays(model, data, width, height, near, 10)
    assert (pictures.ids == ids).mean() >= 0.999
    assert np.abs(pictures.depth - depth)[pictures.ids == ids].max() < 1e-4


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5])  # In scene 2, the camera is inside a geom and sees no edge.
def test_smooth_edges_change_neither_depth_nor_ids_and_are_close_to_a_larger_image(seed):
    model, data = random_scene(seed)
    model.geom_rgba[:, :3] = np.random.default_rng(seed).random((model.ngeom, 3))
    model.vis.headlight.ambient, model.vis.headlight.diffuse, model.vis.headlight.specular = np.eye(3)[:, [0, 0, 0]]
    renderer = manipkit.Renderer(model)
    plain = renderer.render(data, 0, 320, 240)
    smooth = renderer.render(data, 0, 320, 240, antialias=True)
    assert np.array_equal(plain.depth, smooth.depth)
    assert np.array_equal(plain.ids, smooth.ids)

    true = renderer.render(data, 0, 4 * 320, 4 * 240).rgb.reshape(240, 4, 320, 4, 3).mean(axis=(1, 3))
    plain_error, smooth_error = (np.sqrt(np.mean((images.rgb - true) ** 2)) for images in (plain, smooth))
    assert smooth_error < 0.6 * plain_error


@pytest.mark.parametrize("options", [{}, {"antialias": True}, {"shadows": True}], ids=str)
def test_an_image_that_follows_another_is_the_same_as_one_drawn_alone(options):
    model, data = random_scene(3)
    renderer = manipkit.Renderer(model)
    rng = np.random.default_rng(0)
    for _ in range(12):
        geom = rng.integers(model.ngeom)
        model.geom_pos[geom] += rng.normal(scale=0.1, size=3)
        model.geom_rgba[rng.integers(model.ngeom)] = [*rng.random(3), rng.choice([0, 0.5, 1])]
        model.geom_sameframe[geom] = 0
        mujoco.mj_forward(model, data)
        following = renderer.render(data, 0, 150, 100, **options)
        alone = manipkit.Renderer(model).render(data, 0, 150, 100, **options)
        assert all(map(np.array_equal, following, alone))


@pytest.mark.parametrize("principal", ["0 0", "40 -25"])
def test_a_calibrated_camera_projects_as_its_matrix_says(principal):
    xml = f"""<mujoco><worldbody><geom size=".03" pos=".2 .1 0"/>
    <camera pos="0 0 1" resolution="320 240" sensorsize=".0064 .0048" focalpixel="300 220"
            principalpixel="{principal}"/>
    </worldbody></mujoco>"""
    model, data = posed(mujoco.MjSpec.from_string(xml))
    scene = mujoco.MjvScene(model, 10)
    camera = mujoco.MjvCamera()
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
    mujoco.mjv_updateCamera(model, data, camera, scene)
    frustum = scene.camera[0]  # This is what MuJoCo gives OpenGL.
    x, y = np.multiply((0.2, 0.1), frustum.frustum_near)
    column = 320 * (0.5 + (x - frustum.frustum_center) / (2 * frustum.frustum_width))
    row = 240 * (frustum.frustum_top - y) / (frustum.frustum_top - frustum.frustum_bottom)

    ids = manipkit.Renderer(model).render(data, 0, 320, 240).ids
    assert np.argwhere(ids).mean(axis=0) + 0.5 == pytest.approx([row, column], abs=0.3)


@pytest.mark.parametrize("is_tracking", [False, True])
def test_a_free_camera_stands_where_mujoco_puts_it(is_tracking):
    model, data = posed(
        mujoco.MjSpec.from_string(
            '<mujoco><worldbody><body pos=".3 .1 .2"><geom size=".1"/></body></worldbody></mujoco>'
        )
    )
    camera = mujoco.MjvCamera()
    camera.azimuth, camera.elevation, camera.distance, camera.lookat = (
        40,
        -25,
        1.5,
        (0.3, 0.1, 0.2) if is_tracking else (0, 0, 0.3),
    )
    if is_tracking:
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
    scene = mujoco.MjvScene(model, 10)
    mujoco.mjv_updateCamera(model, data, camera, scene)
    eye = np.mean([each.pos for each in scene.camera], axis=0)
    forward, up = scene.camera[0].forward, scene.camera[0].up
    offset = data.geom_xpos[0] - eye
    focal = 100 / math.tan(math.radians(model.vis.global_.fovy / 2))
    expected = 100 + focal * np.array([-offset @ up, offset @ np.cross(forward, up)]) / (offset @ forward)

    renderer = manipkit.Renderer(model)
    assert np.argwhere(renderer.render(data, camera, 200, 200).ids).mean(axis=0) + 0.5 == pytest.approx(
        expected, abs=0.5
    )
    assert renderer.render(data, -1).ids[64, 64] == 1


def test_a_site_is_seen_but_is_not_solid():
    scene = '<geom type="plane" size="1 1 1" rgba="0 0 1 1"/><site pos="0 0 .2" size=".1" rgba="1 0 0 1"/>'
    hidden_site = '<site pos=".5 0 .2" size=".1" rgba="0 1 0 1" group="3"/>'
    shown, without = from_above(scene + hidden_site), from_above(scene, sites=False)
    assert shown.rgb[32, 32].tolist() == [255, 0, 0]
    assert not shown.rgb[..., 1].any()
    assert (without.rgb == [0, 0, 255]).all()
    assert np.array_equal(shown.depth, without.depth)
    assert (shown.ids == 1).all()


def test_a_translucent_mesh_blends_once():
    slab = " ".join(f"{x} {y} {z}" for x in (-0.4, 0.4) for y in (-0.3, 0.3) for z in (-0.05, 0.05))
    scene = '<geom type="plane" size="1 1 1" rgba="0 0 1 1"/><geom type="mesh" mesh="m" pos="0 0 .2" rgba="1 0 0 .25"/>'
    for antialias in (False, True):
        rgb, depth, ids = from_above(scene, f'<mesh name="m" vertex="{slab}"/>', antialias=antialias)
        assert rgb[24:40, 24:40] == pytest.approx(np.broadcast_to([64, 0, 191], (16, 16, 3)), abs=1)
        assert (ids[32, 32], depth[32, 32]) == (2, pytest.approx(0.75))


def test_a_dense_mesh_is_simplified_only_for_colour_and_by_less_than_a_pixel():
    spec = mujoco.MjSpec.from_string('<mujoco><worldbody><camera pos="0 0 .3"/></worldbody></mujoco>')
    vertices, faces = knobbly_ball(60_000)
    spec.add_mesh(name="ball", uservert=vertices.ravel(), userface=faces.ravel())
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="ball")
    model, data = posed(spec)
    renderer = manipkit.Renderer(model)
    exact = renderer.render(data, 0, 40, 40)
    ids, depth = cast_rays(model, data, 40, 40, 0.01, 10)
    assert np.array_equal(exact.ids, ids)
    assert exact.depth == pytest.approx(depth, abs=1e-5)

    style = Style(depth=False, ids=False)
    (simple,) = renderer.draw_data([data], 0, Size(40, 40), 0.01, 10, style, sites=False).rgb
    assert not np.array_equal(simple, exact.rgb)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(ids, 1), (3, 3))
    is_drawn = simple.any(axis=2)
    assert is_drawn[around.all(axis=(2, 3))].all()
    assert not is_drawn[~around.any(axis=(2, 3))].any()


def test_the_random_scenes_show_every_kind_of_geom_and_cut_meshes():
    kinds, cut = set(), 0
    for seed in range(24):
        model, data = random_scene(seed)
        pictures = manipkit.Renderer(model).render(data, 0, 83, 61, near=(0.01, 0.3)[seed % 2])
        shown = model.geom_type[pictures.ids - 1]
        kinds.update(shown[pictures.ids > 0].tolist())
        cut += ((shown == 7) & (pictures.ids > 0) & (pictures.depth < 0.31)).any()
    assert (len(kinds), cut > 0) == (len(KINDS), True)


def test_body_poses_agree_with_mujoco():
    xml = """<mujoco><worldbody><body mocap="true"><body pos=".1 .2 .3" euler="10 20 30"><geom size=".1"/>
    <joint type="slide" axis="1 1 0" ref=".2"/><joint pos=".1 0 0" axis="0 1 1" ref="15"/>
    <body pos="0 .3 0"><joint type="ball" pos="0 .1 0"/><geom size=".1"/></body></body></body>
    <body><freejoint/><geom size=".1"/></body></worldbody></mujoco>"""
    (model, data), rng = posed(mujoco.MjSpec.from_string(xml)), np.random.default_rng(0)
    data.qpos, data.mocap_pos, data.mocap_quat = (
        rng.normal(size=model.nq),
        rng.normal(size=(1, 3)),
        rng.normal(size=(1, 4)),
    )
    ours = KinematicTree(model).body_poses(data.qpos[None], poses.pose(data.mocap_pos, data.mocap_quat)[None])[0]
    mujoco.mj_kinematics(model, data)
    assert ours == pytest.approx(poses.pose(data.xpos, data.xquat), abs=1e-12)


def test_diffuse_light_follows_lamberts_law():
    light = '<light type="directional" dir="1 0 -1" diffuse=".8 .8 .8" specular="0 0 0"/>'
    rgb, depth, _ = from_above(f'{light}<geom size=".5" rgba="1 .5 .25 1"/>', headlight='active="0"')
    x, y = np.meshgrid(np.arange(-31.5, 32) / 32, np.arange(31.5, -32, -1) / 32)
    normal = np.stack([x * depth, y * depth, 1 - depth], axis=-1) / 0.5
    expected = 255 * 0.8 * (normal @ [-1, 0, 1] / math.sqrt(2)).clip(0)[..., None] * [1, 0.5, 0.25]
    assert np.abs(rgb - expected)[depth > 0].max() < 1


def test_a_spotlight_lights_its_cone_and_a_point_light_fades():
    floor, dark = '<geom type="plane" size="0 0 1" rgba="1 1 1 1"/>', 'active="0"'
    lamp = (
        '<light type="{}" pos="0 0 .5" cutoff="45" exponent="0" attenuation="0 0 4" diffuse="1 1 1" specular="0 0 0"/>'
    )
    spot, point = (from_above(floor + lamp.format(kind), headlight=dark).rgb[..., 0] for kind in ("spot", "point"))
    radius = np.hypot(*np.meshgrid(np.arange(-31.5, 32) / 32, np.arange(-31.5, 32) / 32))
    expected = 255 * 0.5 / np.hypot(radius, 0.5) ** 3 / 4
    assert np.abs(point - expected).max() < 1
    assert np.abs(spot - expected * (radius < 0.5)).max() < 1


@pytest.mark.parametrize("caster", ['type="box" size=".1 .1 .005"', 'type="mesh" mesh="slab"'])
def test_a_shadow_falls_where_the_light_is_blocked(caster):
    slab = " ".join(f"{x} {y} {z}" for x in (-0.1, 0.1) for y in (-0.1, 0.1) for z in (-0.005, 0.005))
    scene = f'<light type="directional" dir="1 0 -1"/><geom type="plane" size="0 0 1"/><geom {caster} pos="0 0 .5"/>'
    plain, shaded = (
        from_above(scene, f'<mesh name="slab" vertex="{slab}"/>', 'active="0"', shadows=on).rgb for on in (False, True)
    )
    rows, columns = np.nonzero(shaded[..., 0] < plain[..., 0] / 2)
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == pytest.approx([29, 34, 45, 50], abs=1)


@pytest.mark.parametrize("antialias", [False, True])
def test_a_renderer_draws_moving_shadows_as_a_fresh_one_does_and_can_turn_them_off(antialias):
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
    <light type="directional" dir=".5 .2 -1"/><light type="spot" pos="-1 1 2" dir=".4 -.4 -1"/>
    <camera pos="0 -2 1.6" xyaxes="1 0 0 0 .6 .8"/><geom type="plane" size="0 0 1"/>
    <body pos="0 0 .4"><freejoint/><geom type="box" size=".1 .05 .02"/><geom size=".04" pos="0 0 .1"/></body>
    </worldbody></mujoco>""")
    data = mujoco.MjData(model)
    renderer = manipkit.Renderer(model)
    rng = np.random.default_rng(0)
    for step in range(24):
        if step % 2:
            data.qpos[:] = [*rng.uniform((-0.8, -0.8, 0.1), 0.8), *rng.normal(size=4)]
        mujoco.mj_forward(model, data)
        options = {"width": 200, "height": 150, "shadows": step % 6 != 4, "antialias": antialias}
        assert np.array_equal(
            renderer.render(data, **options).rgb, manipkit.Renderer(model).render(data, **options).rgb
        )


def test_an_invisible_geom_leaves_no_trace_in_the_shadows():
    scene = '<light pos="1 0 2" dir="-.5 0 -1"/><geom type="plane" size="2 2 1"/><geom size=".1" pos=".2 0 .1"/>'
    hidden = '<geom size=".15" pos="-.5 .3 .8" rgba="0 0 1 0"/>'
    assert np.array_equal(from_above(scene + hidden, shadows=True).rgb, from_above(scene, shadows=True).rgb)


def test_an_endless_far_plane_leaves_the_background_empty_and_other_data_is_refused():
    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size=".1"/></worldbody></mujoco>')
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer = manipkit.Renderer(model)
    assert np.array_equal(renderer.render(data, -1, far=np.inf).depth, renderer.render(data, -1).depth)
    for wrong in [], model, mujoco.MjData(mujoco.MjModel.from_xml_string("<mujoco/>")):
        with pytest.raises(manipkit.UsageError, match="own model"):
            renderer.render(wrong, -1)


def test_textures_repeat_as_their_material_says_and_translucent_geoms_blend():
    assets = """<texture name="t" type="2d" builtin="checker" rgb1="1 0 0" rgb2="0 0 1" width="64" height="64"/>
    <material name="m" texture="t" texrepeat="2 2"/>"""
    floor = '<geom type="plane" size="1 1 1" material="m"/>'
    rgb = from_above(floor, assets).rgb
    squares = np.add.outer(np.arange(64) // 16, np.arange(64) // 16) % 2
    assert (rgb == np.array([[255, 0, 0], [0, 0, 255]])[squares]).all()
    tinted = from_above(f'{floor}<geom type="box" size="1 1 .01" pos="0 0 .1" rgba="0 1 0 .25"/>', assets)
    assert np.abs(tinted.rgb - (0.75 * rgb + [0, 63.75, 0])).max() <= 1
    assert (tinted.ids == 2).all()


def test_a_meshs_own_texture_coordinates_are_used():
    assets = """<texture name="t" type="2d" builtin="checker" rgb1="1 0 0" rgb2="0 0 1" width="64" height="64"/>
    <material name="m" texture="t"/>
    <mesh name="quad" vertex="-1 -1 0  1 -1 0  1 1 0  -1 1 0  0 0 -1" face="0 1 2  0 2 3  0 4 1  1 4 2  2 4 3  3 4 0"
          texcoord="0 0  1 0  1 .4  0 .4  0 0"/>"""
    rgb = from_above('<geom type="mesh" mesh="quad" material="m"/>', assets).rgb
    assert (rgb[:, :32] == [255, 0, 0]).all()
    assert (rgb[:, 32:] == [0, 0, 255]).all()


@pytest.mark.parametrize(
    ("worldbody", "assets", "message"),
    [
        (
            '<geom name="hills" type="hfield" hfield="h"/>',
            '<hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/>',
            "hfield geom 'hills'",
        ),
        (
            '<flexcomp name="cloth" type="grid" count="2 2 1" dim="2"><edge equality="true"/></flexcomp>',
            "",
            "flex 'cloth'",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(worldbody, assets, message):
    with pytest.raises(manipkit.UsageError, match=message):
        from_above(worldbody, assets)


def test_an_empty_and_unlit_scene_is_black():
    assert not any(channel.any() for channel in from_above("", headlight='active="0"', shadows=True))


def test_a_finish_that_cannot_be_drawn_is_named():
    with pytest.warns(UserWarning, match="'mirror' is drawn without its reflectance"):
        from_above('<geom size=".1" material="mirror"/>', '<material name="mirror" reflectance=".3"/>')


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    view = buffers.empty((1234, 321), np.float32)[5:, 3]
    address = view.ctypes.data - (5 * 321 + 3) * 4
    assert (other := buffers.empty((1234, 321), np.float32)).ctypes.data != address
    del view
    assert buffers.empty((1234, 321), np.float32).ctypes.data == address != other.ctypes.data
