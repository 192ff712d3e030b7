"""Properties of `scatter`, and the relations between objects against plain geometry."""

import functools
import itertools
import math

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manipkit import (
    Ball,
    Bowl,
    Box,
    Cylinder,
    Marker,
    Region,
    TabletopSettings,
    at_rest,
    distance,
    horizontal_distance,
    inside,
    is_upright,
    on_top_of,
    scatter,
)
from manipkit.runtime.seeding import Streams
from manipkit.world.world import World
from tests.authoring.tasks import TABLE_HEIGHT, scene_of

REGION = Region(x=(0.35, 0.75), y=(-0.3, 0.25))
SEEDS = st.integers(0, 2**32)
YAWS = st.floats(-math.pi, math.pi)
OFFSETS = st.floats(-0.09, 0.09)


@functools.cache
def task_at(scale=1.0):
    things = [Bowl(0.07, 0.04), Box((0.1, 0.04, 0.03)), Cylinder(0.03, 0.05), Box(0.02), Ball(0.015)]
    return scene_of(*things)(TabletopSettings(dr_scale=scale))


@functools.cache
def resting_state():
    world = World(task_at(), 1)
    world.reset_all([0])
    return world.state


def setup_of(task, seed):
    return task.sample(Streams(np.random.default_rng(seed)), {})


def in_mujoco(task, setup):
    model = task.dynamics.workcell.model
    data = mujoco.MjData(model)
    data.qpos = setup["qpos"]
    data.mocap_pos = setup["mocap"][:, :3]
    data.mocap_quat = setup["mocap"][:, 3:]
    mujoco.mj_kinematics(model, data)
    return model, data


def clearance(model, data, first, second):
    pairs = itertools.product(first.geom_ids, second.geom_ids)
    return min(mujoco.mj_geomDistance(model, data, *pair, 1, None) for pair in pairs)


def turned(x, y, yaw):
    point = complex(x, y) * np.exp(1j * yaw)
    return point.real, point.imag


@given(seed=SEEDS, gap=st.floats(0, 0.06), scale=st.sampled_from([0.0, 0.15, 1.0, None]))
def test_scattered_objects_are_in_the_region_on_the_table_and_apart(seed, gap, scale):
    task = task_at(scale)
    setup = setup_of(task, seed)
    scatter(setup, task.things, REGION, np.random.default_rng(seed), gap=gap)
    model, data = in_mujoco(task, setup)

    base = data.body("mount")
    for thing in task.things:
        x, y, _ = (data.body(thing.name).xpos - base.xpos) @ base.xmat.reshape(3, 3)
        assert 0.35 <= x <= 0.75
        assert -0.3 <= y <= 0.25
        assert thing.bottom(setup) == pytest.approx(TABLE_HEIGHT)
    for first, second in itertools.combinations(task.things, 2):
        assert clearance(model, data, first, second) > gap - 0.002  # The bowl's wall is a polygon.


@given(seed=SEEDS, scale=st.sampled_from([0.0, 0.15, 1.0]))
def test_scatter_keeps_clear_of_what_is_placed_already_and_leaves_it_there(seed, scale):
    task = task_at(scale)
    bowl, *others = task.things
    setup = setup_of(task, seed)
    bowl.place(setup, (0.05, -0.05))
    scatter(setup, others, REGION, np.random.default_rng(seed), gap=0.03, avoid=[bowl])
    model, data = in_mujoco(task, setup)
    assert data.body(bowl.name).xpos[:2].tolist() == [0.05, -0.05]
    assert min(clearance(model, data, bowl, other) for other in others) > 0.028


def test_one_object_is_scattered_evenly_over_the_region_and_the_yaws():
    task = task_at(None)
    block = task.things[1]
    setup = setup_of(task, 0)
    rng = np.random.default_rng(0)
    shares = []
    for _ in range(300):
        scatter(setup, [block], REGION, rng, max_yaw=0.5)
        x, y, _ = block.position(setup) - task.robot.mount
        w, _, _, z = block.orientation(setup)
        shares.append([(x - 0.35) / 0.4, (y + 0.3) / 0.55, 2 * math.atan2(z, w) + 0.5])
    # The 0.1% point of Kolmogorov's statistic for 300 draws is 0.11.
    assert np.abs(np.sort(shares, axis=0) - np.linspace(0, 1, 300)[:, None]).max() < 0.11


def test_a_smaller_scale_narrows_the_layouts_in_proportion():
    def spread(scale):
        task = task_at(scale)
        return np.std([task.things[0].position(setup_of(task, seed))[:2] for seed in range(20)], axis=0)

    np.testing.assert_allclose(spread(0.15) / spread(1.0), 0.15, rtol=0.2)


@given(x=OFFSETS, y=OFFSETS, yaw=YAWS, own_yaw=YAWS)
def test_on_top_of_a_block_means_over_its_rectangle(x, y, yaw, own_yaw):
    _, block, _, cube, _ = task_at().things
    state = resting_state().copy()
    block.place(state[0], (0, 0), yaw)
    cube.place(state[0], (*turned(x, y, yaw), TABLE_HEIGHT + 0.04), own_yaw)
    overhang = max(abs(x) - 0.05, abs(y) - 0.02)
    assert on_top_of(state, cube, block)[0] == (overhang < 0) or abs(overhang) < 1e-9
    assert not on_top_of(state, block, cube)[0]


@given(radius=st.floats(0, 0.05), angle=YAWS, lift=st.sampled_from([-0.02, 0, 0.02]))
def test_on_top_of_a_cylinder_means_over_its_circle_and_at_its_top(radius, angle, lift):
    _, _, cylinder, _, ball = task_at().things
    state = resting_state().copy()
    cylinder.place(state[0], (0, 0))
    ball.place(state[0], (*turned(radius, 0, angle), TABLE_HEIGHT + 0.065 + lift))
    assert on_top_of(state, ball, cylinder)[0] == (radius < 0.03 and lift == 0) or abs(radius - 0.03) < 1e-9


@given(x=OFFSETS, y=OFFSETS, z=st.floats(0, 0.1), yaw=YAWS)
def test_distances_are_euclids(x, y, z, yaw):
    bowl, _, _, cube, _ = task_at().things
    state = resting_state().copy()
    bowl.place(state[0], (0.1, 0.1, 0.8), yaw)
    cube.place(state[0], (0.1 + x, 0.1 + y, 0.8 + z))
    assert distance(state, cube, bowl)[0] == pytest.approx(math.hypot(x, y, z), abs=1e-12)
    assert horizontal_distance(state, cube, bowl)[0] == pytest.approx(math.hypot(x, y), abs=1e-12)


@given(tilt=st.floats(0, math.pi), heading=YAWS)
def test_upright_depends_on_the_tilt_alone(tilt, heading):
    cylinder = task_at().things[2]
    state = resting_state().copy()
    mujoco.mju_axisAngle2Quat(cylinder.orientation(state)[0], [*turned(1, 0, heading), 0], tilt)
    assert is_upright(state, cylinder)[0] == (tilt < 0.3) or abs(tilt - 0.3) < 1e-9


@pytest.mark.parametrize(
    ("twist", "expected"),
    [([0.01, 0.01, 0.01, 0.2, 0.2, 0.2], True), ([0.015, 0, -0.015, 0, 0, 0], False), ([0, 0, 0, 0.4, 0.4, 0], False)],
)
def test_at_rest_bounds_the_speed_and_the_spin(twist, expected):
    ball = task_at().things[4]
    state = resting_state().copy()
    ball.twist(state)[0] = twist
    assert at_rest(state, ball)[0] == expected


def test_nothing_is_inside_a_bowl_that_it_is_over_or_under_or_that_is_upside_down():
    bowl, _, _, cube, _ = task_at().things
    state = np.repeat(resting_state(), 4)
    for world, height in zip(state, (0.015, 0.06, -0.04, 0.015), strict=True):
        bowl.place(world, (0, 0, 0.82))
        cube.place(world, (0, 0, 0.8 + height))
    bowl.orientation(state)[3] = (0, 1, 0, 0)
    assert inside(state, cube, bowl).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "thing", [Box(0.01), Box(0.04), Ball(0.015), Cylinder(0.01, 0.06)], ids=lambda t: t.description()
)
def test_a_dropped_object_is_inside_if_it_comes_to_rest_on_the_bowl_and_off_the_table(thing):
    class Dropping(scene_of(Bowl(fixed=True), thing)):
        def build(self, scene):
            super().build(scene)
            self.on_table = scene.contact(self.things[1], "table")

        def reset(self, setup, rng):
            bowl, dropped = self.things
            bowl.place(setup, (0.2, 0.2))
            offset = turned(rng.uniform(0, 0.11), 0, rng.uniform(0, math.tau))
            dropped.place(setup, (*np.add(offset, 0.2), TABLE_HEIGHT + 0.075), yaw=rng.uniform(0, math.tau))

    task = Dropping()
    bowl, dropped = task.things
    world = World(task, 12)
    world.reset_all(range(12))
    has_touched_table = np.zeros(12, bool)
    for _ in range(15):
        world.step(np.zeros((12, 7)))
        has_touched_table |= task.on_table.is_touching(world.state)
    state = world.state
    heights = dropped.position(state)[:, 2] - TABLE_HEIGHT
    is_on_rim = heights > 0.04
    is_in = ~has_touched_table & (heights > 0) & ~is_on_rim
    assert 0 < is_in.sum() < 12
    np.testing.assert_array_equal(inside(state, dropped, bowl), is_in)


def test_an_object_that_stands_on_the_table_over_a_marker_is_on_top_of_it():
    task = scene_of(Marker(0.04), Box())()
    marker, cube = task.things
    world = World(task, 2)
    world.reset_all([0, 1])
    for state, offset in zip(world.state, (0.039, 0.041), strict=True):
        cube.place(state, marker.position(state)[:2] + turned(offset, 0, 0.7))
    assert on_top_of(world.state, cube, marker).tolist() == [True, False]
