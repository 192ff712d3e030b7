"""Renders batches of Push-T images.

Most of an image never changes. So each image starts as a copy of a cached background, and only the *dirty* regions,
those around the moving parts, are drawn and resampled again.
"""

import functools
from typing import NamedTuple

import numpy as np

from manipkit.pusht.render import scene
from manipkit.pusht.render.raster import Canvas
from manipkit.pusht.render.resample import area_taps, bilinear_taps, image_region, resample
from manipkit.pusht.render.scene import EMPTY_REGION, Region
from manipkit.pusht.tee import ARENA_SIZE, WALL_FAR, WALL_NEAR, WALL_RADIUS
from manipkit.runtime.jit import inline, kernel, subroutine
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import Size

_IMAGES_PER_THREAD = 32
_WHOLE_CANVAS = Region(0, 0, ARENA_SIZE, ARENA_SIZE)
_MARKER_COLOR = (255, 0, 0)


class _Background(NamedTuple):
    """The scene without its moving parts, and the filter that resizes it to one image size."""

    pixels: np.ndarray
    """(512, 512) the canvas's palette indices."""
    image: np.ndarray
    """(height, width, 3) the resized canvas, in RGB."""
    column_taps: np.ndarray
    """(width, taps) the horizontal taps."""
    row_taps: np.ndarray
    """(height, taps) the vertical taps."""
    is_row_sampled: np.ndarray
    """(512,) whether any vertical tap reads each row of the canvas."""


def render(state: np.ndarray, size: Size, *, area: bool = False) -> np.ndarray:
    """Render an image of each world: its 512 x 512 drawing, resized to `size`.

    Args:
        state: (worlds,) `STATE` records. Only `pusher_pos`, `block_pose` and `goal_pose` are read.
        size: The images' width and height.
        area: Resize by area average, instead of by bilinear interpolation. This is for sides of at most 256 px.

    Returns:
        (worlds, height, width, 3) uint8 RGB images.
    """
    # A goal that all the worlds share belongs to the background.
    goal_poses = state["goal_pose"]
    goal_is_shared = len(state) == 1 or bool((goal_poses == goal_poses[0]).all())
    shared_goal = tuple(goal_poses[0].tolist()) if goal_is_shared else None
    background = _background(size, area, shared_goal)

    def render_rows(images: np.ndarray, states: np.ndarray) -> None:
        scratch = np.empty((ARENA_SIZE, ARENA_SIZE), np.uint8)  # Each thread needs a canvas of its own.
        _render(images, states, not goal_is_shared, scratch, *background)

    images = np.empty((len(state), size.height, size.width, 3), np.uint8)
    map_rows(render_rows, images, np.ascontiguousarray(state), min_rows_per_thread=_IMAGES_PER_THREAD)
    return images


def image_may_change(states: np.ndarray) -> np.ndarray:
    """Find the states of a sequence whose image can differ from the one before.

    Args:
        states: (steps,) consecutive `STATE` records of one world.

    Returns:
        A (steps,) mask, which is true for the first state.
    """
    pusher_pixel = np.rint(states["pusher_pos"])
    drawn = np.hstack([pusher_pixel, states["block_pose"], states["goal_pose"]])
    changed = (drawn[1:] != drawn[:-1]).any(axis=1)
    return np.r_[True, changed]


def mark_target(image: np.ndarray, target: np.ndarray) -> None:
    """Draw gym-pusht's red cross at the pusher's target.

    Args:
        image: (height, width, 3) an RGB image of the whole arena, which is drawn on in place.
        target: (2,) the target, in px in the world frame.
    """
    height, width = image.shape[:2]
    x = int(target[0] / ARENA_SIZE * width)
    y = int(target[1] / ARENA_SIZE * height)

    # gym-pusht's cross is 8 px wide and 1 px thick in a 96 px image, and grows with the image.
    side = min(width, height)
    arm_length = side // 12 // 2
    thickness = side // 96
    radius = (thickness + 1) // 2 if thickness > 1 else 0

    reach = arm_length + radius
    top = max(y - reach, 0)
    left = max(x - reach, 0)
    window = image[top : max(y + reach + 1, 0), left : max(x + reach + 1, 0)]

    # A pixel is painted if it lies within the radius of the nearer arm's centre line.
    dy = np.abs(np.arange(window.shape[0]) + top - y)[:, None]
    dx = np.abs(np.arange(window.shape[1]) + left - x)
    beside_arm = np.minimum(dx, dy)
    past_tip = (np.maximum(dx, dy) - arm_length).clip(0)
    window[beside_arm**2 + past_tip**2 <= radius**2] = _MARKER_COLOR


@functools.lru_cache(maxsize=16)
def _background(size: Size, area: bool, goal_pose: tuple[float, ...] | None) -> _Background:
    """Draw and resize the floor, the walls and, if its pose is given, the goal."""
    pixels = np.full((ARENA_SIZE, ARENA_SIZE), scene.FLOOR, np.uint8)
    goal_poses = np.empty((0, 3)) if goal_pose is None else np.array([goal_pose], float)
    scene.draw_background(pixels, np.ones(ARENA_SIZE, bool), goal_poses)

    make_taps = area_taps if area else bilinear_taps
    column_taps = make_taps(size.width)
    row_taps = make_taps(size.height)
    image = np.empty((size.height, size.width, 3), np.uint8)
    _resample_whole(pixels, image, column_taps, row_taps)

    is_row_sampled = np.zeros(ARENA_SIZE, bool)
    is_row_sampled[row_taps["line"]] = True
    return _Background(pixels, image, column_taps, row_taps, is_row_sampled)


@kernel
def _resample_whole(pixels: np.ndarray, image: np.ndarray, column_taps: np.ndarray, row_taps: np.ndarray) -> None:
    """Compute a whole image from the canvas. The arguments are `resample`'s."""
    resample(pixels, image, image_region(_WHOLE_CANVAS, column_taps, row_taps), column_taps, row_taps)


@kernel
def _render(
    images: np.ndarray,
    states: np.ndarray,
    draws_goal: bool,
    scratch: np.ndarray,
    background_pixels: np.ndarray,
    background_image: np.ndarray,
    column_taps: np.ndarray,
    row_taps: np.ndarray,
    is_row_sampled: np.ndarray,
) -> None:
    """Render each state by drawing its moving parts over the background.

    The last five arguments are the fields of a `_Background`, since numba is slow to take a NamedTuple from Python.

    Args:
        images: (worlds, height, width, 3) receives the uint8 RGB images.
        states: (worlds,) `STATE` records.
        draws_goal: Whether each world's goal must be drawn, because the background has none.
        scratch: (512, 512) a canvas to work on. Only what the dirty regions sample is ever valid.
        background_pixels: See `_Background.pixels`.
        background_image: See `_Background.image`.
        column_taps: See `_Background.column_taps`.
        row_taps: See `_Background.row_taps`.
        is_row_sampled: See `_Background.is_row_sampled`.
    """
    background = _Background(background_pixels, background_image, column_taps, row_taps, is_row_sampled)
    canvas = Canvas(scratch, is_row_sampled)
    for world in range(len(states)):
        state = states[world]
        image = images[world]

        block_region = image_region(scene.tee_region(state.block_pose), column_taps, row_taps)
        pusher_region = image_region(scene.pusher_region(state.pusher_pos), column_taps, row_taps)
        goal_region = EMPTY_REGION
        if draws_goal:
            goal_region = image_region(scene.tee_region(state.goal_pose), column_taps, row_taps)
        dirty_regions = (block_region, pusher_region, goal_region)

        for region in dirty_regions:
            _restore_background(scratch, background, region, walls_only=False)
        if draws_goal:
            scene.draw_goal(canvas, state.goal_pose)
        scene.draw_block(canvas, state.block_pose)
        scene.draw_pusher(canvas, state.pusher_pos)

        _copy_image(background_image, image)
        for region in dirty_regions:
            # The walls are drawn over everything else.
            _restore_background(scratch, background, region, walls_only=True)
            resample(scratch, image, region, column_taps, row_taps)


@subroutine
def _restore_background(scratch: np.ndarray, background: _Background, region: Region, walls_only: bool) -> None:
    """Copy to the scratch canvas the pixels of the background that a region of the image samples, or just its walls."""
    if region.left == region.right:
        return
    left = background.column_taps[region.left, 0].line
    right = background.column_taps[region.right - 1, -1].line + 1
    top = background.row_taps[region.top, 0].line
    bottom = background.row_taps[region.bottom - 1, -1].line + 1

    is_clear_of_walls = min(left, top) > WALL_NEAR + WALL_RADIUS and max(right, bottom) < WALL_FAR - WALL_RADIUS
    if walls_only and is_clear_of_walls:
        return

    for y in range(top, bottom):
        if background.is_row_sampled[y]:
            source = background.pixels[y, left:right]
            span = scratch[y, left:right]
            for x in range(len(span)):
                # Every pixel is written, changed or not, so that the loop has no branch and can be vectorised.
                span[x] = source[x] if source[x] == scene.WALL or not walls_only else span[x]


@inline
def _copy_image(source: np.ndarray, destination: np.ndarray) -> None:
    """Copy one contiguous image to another. Slice assignment would allocate, in case the two overlap."""
    source_bytes = source.reshape(source.size)
    destination_bytes = destination.reshape(source.size)
    for index in range(len(source_bytes)):
        destination_bytes[index] = source_bytes[index]
