import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manipkit.pusht.engine.sim import STATE
from manipkit.pusht.render.renderer import render
from manipkit.schema.sizes import Size
from tests.helpers import inside_tee, outline

WHITE, GREEN, WALL = (255, 255, 255), (144, 238, 144), (211, 211, 211)
BLOCK, PUSHER = [(119, 136, 153), (143, 163, 184)], [(65, 105, 225), (78, 126, 255)]

coordinate = st.floats(-80, 600)
poses = st.tuples(coordinate, coordinate, st.floats(-7, 7))


def scene(pusher, block, goal=(256, 256, np.pi / 4)):
    state = np.zeros(1, STATE)
    state["pusher_pos"], state["block_pose"], state["goal_pose"] = pusher, block, goal
    return state


def colored(image, *colors):
    return np.any([(image == color).all(axis=2) for color in colors], axis=0)


def test_shapes_lie_where_the_geometry_says():
    block, goal = (150, 300, 1.0), (330, 120, -0.5)
    image = render(scene((400, 400), block, goal), Size(512, 512))[0]
    grid = np.add.outer(1j * np.arange(512), np.arange(512))
    for pose, colors in ((block, BLOCK), (goal, [GREEN])):
        edge = np.linspace(outline(pose), np.roll(outline(pose), 1), 120).ravel()
        wrong = grid[colored(image, *colors) != inside_tee(grid, pose)]
        assert np.abs(wrong[:, None] - edge).min(axis=1).max() < 3.5
    distance = np.abs(grid - (399.5 + 399.5j))
    assert colored(image, *PUSHER)[distance < 14.5].all()
    assert not colored(image, *PUSHER)[distance > 15.5].any()
    assert colored(image, WALL)[3:8, 20:490].all()
    assert colored(image, WHITE)[:3].all()


@given(poses, poses, st.integers(1, 700), st.integers(1, 700))
def test_any_size_is_the_bilinear_resize_of_the_full_image(pusher, block, width, height):
    state = scene(pusher[:2], block)
    expected = render(state, Size(512, 512))[0].astype(np.float32)
    for axis, size in ((0, height), (1, width)):
        position = np.clip((np.arange(size) + 0.5) * 512 / size - 0.5, 0, 511)
        share = np.expand_dims(position % 1, (1, 2) if axis == 0 else (0, 2))
        before, after = (expected.take(pick(position).astype(int), axis) for pick in (np.floor, np.ceil))
        expected = before * (1 - share) + after * share
    assert np.abs(render(state, Size(width, height))[0] - expected).max() <= 1


@given(poses, poses)
def test_the_area_image_is_the_exact_average(pusher, block):
    state = scene(pusher[:2], block)
    expected = render(state, Size(512, 512))[0].astype(np.float32)
    for _ in range(2):
        expected = expected.repeat(7, axis=0).reshape(224, 16, -1, 3).mean(axis=1).transpose(1, 0, 2)
    assert np.array_equal(render(state, Size(224, 224), area=True)[0], np.rint(expected))


@pytest.mark.parametrize("size", [Size(96, 96), Size(512, 512), Size(130, 70)])
def test_an_image_does_not_depend_on_its_batch(size):
    rng = np.random.default_rng(0)
    states = np.concatenate([scene(rng.uniform(0, 512, 2), *rng.uniform(0, 512, (2, 3))) for _ in range(70)])
    alone = [render(states[index : index + 1], size)[0] for index in range(70)]
    assert np.array_equal(render(states, size), alone)


def test_bodies_far_outside_leave_the_empty_arena():
    far, near = scene((-1e7, 1e7), (1e7, -1e7, 1)), scene((-50, -50), (800, 800, 0))
    assert np.array_equal(render(far, Size(96, 96)), render(near, Size(96, 96)))
