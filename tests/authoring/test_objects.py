"""What objects say of themselves, against what MuJoCo says of them."""

import itertools

import mujoco
import numpy as np
import pytest
import trimesh

import manipkit
from manipkit import Ball, Bowl, Box, Cylinder, Marker, MjcfObject
from manipkit.world.world import World
from tests.authoring.tasks import TABLE_HEIGHT, TRIAL, OneCube, make_env, register_trial, scene_of

# Neither its origin nor its centre of mass is at the centre of its bounds.
HAMMER = """
<mujoco><worldbody><body name="claw_hammer" pos="0 0 0.015" euler="0 0 90"><freejoint/>
  <geom type="box" size="0.05 0.005 0.005" pos="0.05 0 0"/>
  <geom type="box" size="0.02 0.01 0.015" pos="0.11 0 0" euler="0 0 90"/>
</body></worldbody></mujoco>
"""
CHEST = """
<mujoco><worldbody><body name="chest">
  <geom type="box" size="0.05 0.05 0.02" pos="0 0 0.02"/>
  <body pos="0.05 0 0.05"><joint name="lid" axis="0 1 0"/>
    <geom type="box" size="0.05 0.05 0.004" pos="-0.05 0 0"/>
    <site name="knob" pos="-0.09 0.01 0.01" euler="10 20 30"/>
  </body>
</body></worldbody></mujoco>
"""
PRIMITIVES = {"block": Box((0.03, 0.05, 0.08)), "ball": Ball(0.025), "cylinder": Cylinder(0.02, 0.09)}


def brick(head="", geom='type="box" size="0.02 0.02 0.02"', name="brick"):
    body = f'<body name="{name}" pos="0 0 0.02"><freejoint/><geom name="{name}" {geom}/></body>'
    return MjcfObject(f"<mujoco>{head}<worldbody>{body}</worldbody></mujoco>")


def throw(env, thing, rng):
    """Give a free object any pose and velocity above the table, through MuJoCo's data, and return the state."""
    joint = env.data.joint(env.model.body(thing.name).jntadr[0])
    quaternion = rng.normal(size=4)
    joint.qpos = [*rng.uniform(-0.1, 0.1, 2), rng.uniform(0.85, 0.9), *quaternion / np.linalg.norm(quaternion)]
    joint.qvel = rng.normal(size=6)
    mujoco.mj_forward(env.model, env.data)
    return env.present_state()


def height_above_floor(env, thing):
    floor = env.model.geom("floor").id
    geoms = np.flatnonzero(env.model.geom_bodyid == env.model.body(thing.name).id)
    return min(mujoco.mj_geomDistance(env.model, env.data, floor, geom, 10, None) for geom in geoms)


def touching_geoms(env, thing):
    """Name the geoms that touch an object in MuJoCo's list of contacts."""
    body = env.model.body(thing.name).id
    names = set()
    for pair in env.data.contact.geom:
        for own, other in itertools.permutations(pair):
            if env.model.geom_bodyid[own] == body:
                names.add(env.model.geom(other).name)
    return names


@pytest.mark.parametrize("thing", [Box(), Bowl(), MjcfObject(HAMMER)], ids=["box", "bowl", "mjcf"])
def test_pose_and_twist_are_mujocos(thing):
    env = make_env(scene_of(Ball(), thing))
    env.reset(seed=0)
    _, thing = env.task.things
    state = throw(env, thing, np.random.default_rng(0))

    body = env.data.body(thing.name)
    in_world = np.empty(6)
    in_own_frame = np.empty(6)
    mujoco.mj_objectVelocity(env.model, env.data, mujoco.mjtObj.mjOBJ_XBODY, body.id, in_world, False)
    mujoco.mj_objectVelocity(env.model, env.data, mujoco.mjtObj.mjOBJ_XBODY, body.id, in_own_frame, True)
    np.testing.assert_allclose(thing.pose(state)[0], [*body.xpos, *body.xquat], atol=1e-12)
    np.testing.assert_allclose(thing.velocity(state)[0], in_world[3:], atol=1e-12)
    np.testing.assert_allclose(thing.angular_velocity(state)[0], in_own_frame[:3], atol=1e-12)


def test_fixed_objects_are_where_mujoco_has_them_and_stay_there():
    env = make_env(scene_of(Box(fixed=True), Marker(), MjcfObject(CHEST)))
    env.reset(seed=0)
    start_poses = [thing.pose(env.present_state())[0].copy() for thing in env.task.things]
    env.step(np.zeros(7))
    for thing, start_pose in zip(env.task.things, start_poses, strict=True):
        body = env.data.body(thing.name)
        np.testing.assert_allclose(start_pose, [*body.xpos, *body.xquat], atol=1e-12)
        assert thing.twist(env.present_state()).tolist() == [[0] * 6]


@pytest.mark.parametrize("name", PRIMITIVES)
def test_top_and_bottom_are_mujocos_however_a_shape_is_turned(name):
    env = make_env(scene_of(PRIMITIVES[name]))
    env.reset(seed=0)
    (thing,) = env.task.things
    rng = np.random.default_rng(0)
    for _ in range(20):
        state = throw(env, thing, rng)
        bottom = height_above_floor(env, thing)
        center = env.data.body(thing.name).xpos[2]
        assert thing.bottom(state)[0] == pytest.approx(bottom)
        assert thing.top(state)[0] == pytest.approx(2 * center - bottom)


def test_every_kind_of_object_starts_at_rest_on_the_table():
    env = make_env(scene_of(Bowl(), *PRIMITIVES.values()))
    env.reset(seed=0)
    starts = [thing.position(env.present_state()).copy() for thing in env.task.things]
    for thing in env.task.things:
        assert height_above_floor(env, thing) == pytest.approx(TABLE_HEIGHT, abs=1e-4)
    for _ in range(10):
        env.step(np.zeros(7))
    for thing, start in zip(env.task.things, starts, strict=True):
        # An object settles into the soft first millimetre of its contact.
        np.testing.assert_allclose(thing.position(env.present_state()), start, atol=7e-4)


def test_mass_friction_and_colour_reach_the_model():
    model = make_env(scene_of(Bowl(color=(0.1, 0.2, 0.3), mass=0.25, friction=0.3, name="dish")), dr_scale=None).model
    geoms = model.geom_bodyid == model.body("dish").id
    assert model.body("dish").mass[0] == pytest.approx(0.25)
    np.testing.assert_allclose(model.geom_friction[geoms, 0], 0.3)
    np.testing.assert_allclose(model.geom_rgba[geoms], [[0.1, 0.2, 0.3, 1]] * geoms.sum(), rtol=1e-6)


def test_one_shape_can_be_added_twice_and_to_two_scenes():
    cube = Box()
    twice = scene_of(cube, cube)()
    once = scene_of(Ball(), cube)()
    assert [thing.name for thing in twice.things] == ["red_cube", "red_cube2"]
    for task in (twice, once):
        setup = task.dynamics.nominal_setup()
        for number, thing in enumerate(task.things):
            thing.place(setup, (number, 0))
        assert [thing.position(setup)[0] for thing in task.things] == [0, 1]


def test_the_bounds_of_an_mjcf_object_hold_its_geoms_in_its_own_frame():
    env = make_env(scene_of(MjcfObject(HAMMER)))
    env.reset(seed=0)
    (hammer,) = env.task.things
    state = env.present_state()
    assert hammer.description(state[0]) == "claw hammer"
    np.testing.assert_allclose(hammer.bounds(state), [(0.06, 0, 0), (0.06, 0.02, 0.015)], atol=1e-12)
    assert hammer.radius(state) == pytest.approx(np.hypot(0.12, 0.02))
    assert hammer.top(state)[0] == pytest.approx(TABLE_HEIGHT + 0.03)

    rng = np.random.default_rng(0)
    for _ in range(10):
        state = throw(env, hammer, rng)
        assert 0 <= height_above_floor(env, hammer) - hammer.bottom(state)[0] + 1e-12 < 0.02


def test_a_yaw_turns_an_object_from_the_orientation_that_its_mjcf_gives():
    class Turned(scene_of(MjcfObject(HAMMER))):
        def reset(self, setup, rng):
            self.things[0].place(setup, (0.1, -0.2), yaw=np.pi / 2)

    env = make_env(Turned)
    env.reset(seed=0)
    body = env.data.body("claw_hammer")
    np.testing.assert_allclose(body.xpos, (0.1, -0.2, TABLE_HEIGHT + 0.015))
    np.testing.assert_allclose(body.xmat.reshape(3, 3), np.diag([-1, -1, 1]), atol=1e-12)


def test_joints_and_sites_are_mujocos():
    class Chest(scene_of(MjcfObject(CHEST))):
        def build(self, scene):
            super().build(scene)
            self.lid = self.things[0].joint("lid")
            self.knob = self.things[0].site("knob")

        def reset(self, setup, rng):
            super().reset(setup, rng)
            self.lid.place(setup, 0.9)

    env = make_env(Chest)
    env.reset(seed=0)
    assert env.data.joint("lid").qpos[0] == 0.9
    observation, *_ = env.step(np.zeros(7))
    mujoco.mj_kinematics(env.model, env.data)
    state = env.present_state()

    assert env.task.lid.position(state) == env.data.joint("lid").qpos == observation["lid_joint"]
    assert env.task.lid.velocity(state) == env.data.joint("lid").qvel < 0
    (pose,) = env.task.knob.pose(state)
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, pose[3:])
    np.testing.assert_allclose(pose[:3], env.data.site("knob").xpos, atol=1e-6)
    np.testing.assert_allclose(rotation, env.data.site("knob").xmat, atol=1e-6)


def test_grasps_and_contacts_agree_with_mujocos_contacts_throughout_an_episode():
    class Sensing(OneCube):
        def build(self, scene):
            super().build(scene)
            self.on_table = scene.contact(self.cube, "table")
            self.on_robot = scene.contact(self.cube, "robot")
            self.on_bowl = scene.contact(self.cube, self.bowl)

    env = make_env(Sensing)
    task = env.task
    expert = manipkit.expert_for(env)
    env.reset(seed=0)
    sensed = []
    listed = []
    for _ in range(100):
        env.step(expert())
        state = env.present_state()
        contacts = [contact.is_touching(state)[0] for contact in (task.on_table, task.on_robot, task.on_bowl)]
        sensed.append([*contacts, task.arm.is_grasping(state, task.cube)[0]])
        names = touching_geoms(env, task.cube)
        on_robot = any(name.startswith("tool/") for name in names)
        on_bowl = any(name.startswith("white_bowl") for name in names)
        listed.append(["table_top" in names, on_robot, on_bowl, names >= {"tool/left_pad", "tool/right_pad"}])
        assert not task.arm.is_grasping(state, task.bowl)[0]
    assert np.ptp(np.array(listed, int), axis=0).tolist() == [1, 1, 1, 1]
    np.testing.assert_array_equal(sensed, listed)


def test_a_choice_reads_in_each_world_as_the_object_that_was_picked():
    class Choosing(scene_of(Bowl(), Ball(color="blue"), MjcfObject(HAMMER))):
        def build(self, scene):
            super().build(scene)
            self.target = scene.choice("target", self.things)

    task = Choosing()
    world = World(task, 12)
    setups = world.reset_all(range(12))
    world.step(np.zeros((12, 7)))
    state = world.state
    picks = task.target.index(state)
    assert set(picks) == {0, 1, 2}
    for index, pick in enumerate(picks):
        option = task.things[pick]
        own_state = state[index : index + 1]
        for method in ("pose", "twist", "center", "top", "bottom", "floor_height", "radius"):
            value = getattr(task.target, method)(state)[index]
            np.testing.assert_array_equal(value, np.squeeze(getattr(option, method)(own_state)), method)
        for values, expected in zip(task.target.grasps(state), option.grasps(own_state), strict=True):
            np.testing.assert_array_equal(values[index], expected[0])
        setup = setups[index]
        assert task.target.top(setup) == option.top(setup)
        assert task.target.description(setup) == ["white bowl", "blue ball", "claw hammer"][pick]


def test_choices_are_even_and_independent_and_leave_the_layout_as_it_was():
    things = scene_of(Box(), Ball(), Cylinder())

    class Choosing(things):
        def build(self, scene):
            super().build(scene)
            scene.choice("first", self.things)
            scene.choice("second", self.things)

    setups = World(Choosing(), 180).reset_all(range(180))
    pair_counts = np.bincount(3 * setups["first"] + setups["second"], minlength=9)
    assert ((pair_counts - 20) ** 2 / 20).sum() < 26  # The 0.1% point of chi-squared with 8 degrees of freedom.
    np.testing.assert_array_equal(World(things(), 5).reset_all(range(5))["qpos"], setups["qpos"][:5])


def write_mesh_object(folder, name, extents):
    (folder / "meshes").mkdir(parents=True)
    trimesh.creation.box(extents).export(folder / "meshes/shape.stl")
    (folder / "object.xml").write_text(f"""
<mujoco>
  <compiler meshdir="meshes"/>
  <default><mesh scale="0.001 0.001 0.001"/></default>
  <asset><mesh name="{name}" file="shape.stl"/></asset>
  <worldbody><body name="{name}" pos="0 0 {extents[2] / 2000}">
    <freejoint/><geom type="mesh" mesh="{name}"/>
  </body></worldbody>
</mujoco>""")
    return folder / "object.xml"


def test_objects_from_files_keep_their_own_meshes_though_the_files_have_one_name(tmp_path):
    sizes_mm = {"soap": (30, 50, 20), "sponge": (70, 40, 10)}
    files = [write_mesh_object(tmp_path / name, name, size) for name, size in sizes_mm.items()]
    env = make_env(scene_of(*map(MjcfObject, files)), dr_scale=None)
    env.reset(seed=0)
    for thing, size in zip(env.task.things, sizes_mm.values(), strict=True):
        np.testing.assert_allclose(2000 * thing.bounds(env.present_state()).half_size, size, atol=1e-3)
        assert env.model.body(thing.name).mass[0] == pytest.approx(np.prod(size) * 1e-6)


def test_a_dataset_carries_an_objects_mesh_and_not_its_folder(tmp_path):
    file = write_mesh_object(tmp_path / "my-models", "soap", (30, 50, 20))
    register_trial(scene_of(MjcfObject(file)), seconds=0.1)
    root = tmp_path / "dataset"

    def policy(observation):
        return np.full((len(observation["soap_pos"]), 7), 0.2)

    manipkit.collect(TRIAL, root, episodes=1, size=16, policy=policy, workers=1)
    (file.parent / "meshes/shape.stl").unlink()

    assert manipkit.validate(root, replay=True, workers=1)["proof"] == "bit-exact"
    assert [path for path in root.rglob("*") if path.is_file() and b"my-models" in path.read_bytes()] == []


@pytest.mark.parametrize("main_class", ["", 'class="main"'])
def test_an_objects_defaults_apply_to_it_alone(main_class):
    defaults = f'<default {main_class}><geom margin="0.003" friction="0.123"/></default>'
    model = make_env(scene_of(brick(name="before"), brick(defaults), brick(name="after")), dr_scale=None).model
    own_geom = [model.geom("brick").id]
    assert np.flatnonzero(model.geom_margin == 0.003).tolist() == own_geom
    assert np.flatnonzero(model.geom_friction[:, 0] == 0.123).tolist() == own_geom


def test_an_objects_defaults_reach_its_materials():
    head = '<default><material rgba="0 1 0 1"/></default><asset><material name="paint"/></asset>'
    model = make_env(scene_of(brick(head, 'size="0.02" material="paint"'))).model
    assert model.material("paint").rgba.tolist() == [0, 1, 0, 1]
    assert model.material("floor").rgba.tolist() == make_env(scene_of(Box())).model.material("floor").rgba.tolist()


@pytest.mark.parametrize(
    "head", ['<option integrator="Euler" cone="pyramidal" gravity="0 0 0"/>', '<compiler boundmass="5"/>']
)
def test_an_objects_options_do_not_change_the_rest_of_the_scene(head):
    """Models from elsewhere often state these. Refusing them and ignoring them are both right."""
    usual = scene_of(Box(), brick())().dynamics.workcell.model
    try:
        model = scene_of(Box(), brick(head))().dynamics.workcell.model
    except manipkit.UsageError as error:
        assert head[1:].split()[0] in str(error)  # noqa: PT017
    else:
        assert model.opt == usual.opt
        assert model.body("red_cube").mass == usual.body("red_cube").mass
