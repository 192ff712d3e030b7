import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manipkit.runtime.threads import single_threaded
from tests.helpers import inside_tee, outline

GOAL = (256, 256, np.pi / 4)
near_goal = st.tuples(st.floats(150, 360), st.floats(150, 360), st.floats(-7, 7))


def placed(pusher, block, **settings):
    env = gym.make("manipkit/PushT-v0", **settings).unwrapped
    env.reset(options={"reset_to_state": [*pusher, *block]})
    return env


def push(env, start, end, steps=30):
    for target in [*np.linspace(start, end, steps), *[end] * 10]:
        info = env.step(target)[-1]
    return info


def test_the_pusher_follows_the_pd_law_and_passes_through_walls():
    env, position, velocity = placed((30, 30), (400, 350, 0)), np.array([30.0, 30.0]), np.zeros(2)
    for target in np.random.default_rng(0).uniform(-100, 200, (30, 2)):
        for _ in range(10):
            velocity += (100 * (target - position) - 20 * velocity) * 0.01
            position += velocity * 0.01
        info = env.step(target)[-1]
        np.testing.assert_allclose([info["pos_agent"], info["vel_agent"]], [position, velocity], atol=1e-9)


@given(near_goal)
def test_coverage_equals_a_count_of_grid_points(pose):
    grid = np.add.outer(np.arange(140, 320, 0.25) + 0.03, 1j * (np.arange(200, 370, 0.25) + 0.11))
    goal = inside_tee(grid, GOAL)
    expected = (goal & inside_tee(grid, pose)).sum() / goal.sum()
    assert placed((0, 0), pose).world.state["coverage"][0] == pytest.approx(expected, abs=4e-3)


@pytest.mark.parametrize(
    ("pose", "area"),
    [
        ((200, 200, 0), 6300),
        ((210, 200, 0), 110 * 30 + 20 * 90),
        ((200, 210, 0), 2400 + 300 + 2400),
        ((0, 0, 0), 0),
    ],
)
def test_coverage_is_exact_where_edges_coincide(pose, area):
    env = placed((0, 0), pose, goal_pose=(200, 200, 0))
    assert env.world.state["coverage"][0] == pytest.approx(area / 6300, abs=1e-12)


@given(near_goal, st.tuples(st.floats(0, 512), st.floats(0, 512)))
def test_the_gap_is_the_distance_to_the_outline(pose, pusher):
    corners, gap = outline(pose), placed(pusher, pose).world.state["gap_px"][0]
    distance = np.abs(np.linspace(corners, np.roll(corners, 1), 3000) - complex(*pusher)).min()
    if inside_tee(complex(*pusher), pose):
        assert gap <= -15 + 1e-9
    else:
        assert gap == pytest.approx(distance - 15, abs=0.03)


def test_a_push_through_the_centre_of_gravity_does_not_turn_the_block():
    info = push(placed((256, 150), (256, 200, 0)), (256, 150), (256, 285))
    np.testing.assert_allclose(info["block_pose"], [256, 300, 0], atol=0.11)


def test_a_push_off_centre_turns_the_block_as_its_moment_says():
    pose = push(placed((296, 180), (256, 200, 0)), (296, 180), (296, 186))["block_pose"]
    centre = complex(*pose[:2]) + 45j * np.exp(1j * pose[2])
    assert pose[2] / (centre.imag - 245) == pytest.approx(40 / 3000, rel=0.02)


def test_friction_drags_the_block_along_its_cone():
    def slope(friction):
        env = placed((256, 185), (256, 200, 0), contact_friction=friction, block_cog=(0, 0))
        x, y, _ = push(env, (256, 185), (266, 187))["block_pose"]
        return (x - 256) / (y - 200)

    assert slope(0) == pytest.approx(0, abs=0.01)
    assert slope(0.5) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("quarter", range(4))
def test_each_wall_stops_a_sliding_block(quarter):
    def turned(x, y):
        point = 255.5 * (1 + 1j) + (complex(x, y) - 255.5 * (1 + 1j)) * 1j**quarter
        return point.real, point.imag

    env = placed(turned(255.5, 230), (*turned(255.5, 250), quarter * np.pi / 2), damping=1)
    push(env, turned(255.5, 230), turned(255.5, 260), steps=4)
    corners = np.array([outline(env.step(turned(255.5, 100))[-1]["block_pose"]) for _ in range(50)])
    assert ((corners - 255.5 * (1 + 1j)) / 1j**quarter).imag.max() + 255.5 == pytest.approx(504, abs=1)


@pytest.mark.parametrize("friction", [0.0, 0.5])
def test_a_world_is_bit_identical_alone_and_in_a_threaded_batch(friction):
    actions = np.random.default_rng(1).uniform(0, 512, (60, 1100, 2))
    batch = gym.make_vec("manipkit/PushT-v0", 1100, contact_friction=friction, autoreset_mode="Disabled")
    batch.reset(seed=0)
    together = [batch.step(action)[0] for action in actions][-1]
    for slot in (0, 549, 550, 1099):
        env = gym.make("manipkit/PushT-v0", contact_friction=friction)
        env.reset(seed=slot)
        assert np.array_equal([env.step(action[slot])[0] for action in actions][-1], together[slot])
    with single_threaded():
        batch.reset(seed=0)
        assert np.array_equal([batch.step(action)[0] for action in actions][-1], together)


def test_coverage_follows_a_goal_that_is_moved():
    sim = placed((50, 50), (300, 200, 0)).world.sim
    for shift, expected in (0, 1), (150, 0):
        sim.move_goal(0, (300 - shift, 200, 0))
        assert sim.state["coverage"][0] == pytest.approx(expected)


def test_restoring_a_snapshot_repeats_the_future_even_in_contact():
    env = gym.make_vec("manipkit/PushT-v0", 64, contact_friction=0.5, autoreset_mode="Disabled")
    actions = np.random.default_rng(2).uniform(100, 400, (40, 64, 2))
    env.reset(seed=0)
    assert [env.step(action)[-1] for action in actions[:20]][-1]["n_contacts"].any()
    snapshot = env.world.sim.snapshot()
    first = [env.step(action)[0] for action in actions[20:]]
    env.world.sim.restore(snapshot)
    assert np.array_equal([env.step(action)[0] for action in actions[20:]], first)
