"""Batches of Push-T pictures. Each is a cached backdrop with the moving parts drawn again."""

import functools
from typing import NamedTuple

import numpy as np

from manipkit.pusht.render import scene
from manipkit.pusht.render.raster import Canvas
from manipkit.pusht.render.resample import affected, area_taps, bilinear_taps, resample
from manipkit.pusht.render.scene import Region
from manipkit.pusht.tee import ARENA, WALL_FAR, WALL_NEAR, WALL_RADIUS
from manipkit.runtime.jit import inline, kernel, subroutine
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import Size

_PICTURES_PER_THREAD = 32


class _Backdrop(NamedTuple):
    canvas: np.ndarray
    picture: np.ndarray
    columns: np.ndarray
    rows: np.ndarray
    sampled: np.ndarray


def render(state: np.ndarray, size: Size, *, area: bool = False) -> np.ndarray:
    """RGB pictures (worlds, height, width, 3) of `pusher_pos`, `block_pose` and `goal_pose`.

    They are the 512 px picture resized bilinearly or, with `area`, by area average.
    """
    goals = state["goal_pose"]
    shared_goal = len(state) == 1 or bool((goals == goals[0]).all())
    backdrop = _backdrop(size, area, tuple(goals[0].tolist()) if shared_goal else None)

    def draw(pictures: np.ndarray, state: np.ndarray) -> None:
        _draw(pictures, state, not shared_goal, np.empty((ARENA, ARENA), np.uint8), *backdrop)

    pictures = np.empty((len(state), size.height, size.width, 3), np.uint8)
    map_rows(draw, pictures, np.ascontiguousarray(state), grain=_PICTURES_PER_THREAD)
    return pictures


def changes(states: np.ndarray) -> np.ndarray:
    """For each state of a sequence, whether its picture can differ from the one before."""
    drawn = np.hstack([np.rint(states["pusher_pos"]), states["block_pose"], states["goal_pose"]])
    return np.r_[True, (drawn[1:] != drawn[:-1]).any(axis=1)]


def mark_target(picture: np.ndarray, target: np.ndarray) -> None:
    """Draw gym-pusht's red cross at a target given in arena pixels."""
    height, width = picture.shape[:2]
    x, y = int(target[0] / ARENA * width), int(target[1] / ARENA * height)
    arm, thickness = min(width, height) // 12 // 2, min(width, height) // 96
    radius = (thickness + 1) // 2 if thickness > 1 else 0
    top, left = max(y - arm - radius, 0), max(x - arm - radius, 0)
    window = picture[top : max(y + arm + radius + 1, 0), left : max(x + arm + radius + 1, 0)]
    dy = np.abs(np.arange(window.shape[0]) + top - y)[:, None]
    dx = np.abs(np.arange(window.shape[1]) + left - x)
    across, beyond = np.minimum(dx, dy), (np.maximum(dx, dy) - arm).clip(0)
    window[across**2 + beyond**2 <= radius**2] = (255, 0, 0)


@functools.lru_cache(maxsize=16)
def _backdrop(size: Size, area: bool, goal_pose: tuple[float, ...] | None) -> _Backdrop:
    canvas = np.full((ARENA, ARENA), scene.FLOOR, np.uint8)
    scene.draw_backdrop(canvas, np.ones(ARENA, bool), np.array(goal_pose or (), float).reshape(-1, 3))
    make_taps = area_taps if area else bilinear_taps
    columns, rows = make_taps(size.width), make_taps(size.height)
    picture = np.empty((size.height, size.width, 3), np.uint8)
    _resample_all(canvas, picture, columns, rows)
    sampled = np.zeros(ARENA, bool)
    sampled[rows["line"]] = True
    return _Backdrop(canvas, picture, columns, rows, sampled)


@kernel
def _resample_all(canvas: np.ndarray, picture: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
    resample(canvas, picture, affected((0, 0, ARENA, ARENA), columns, rows), columns, rows)


@kernel
def _draw(
    pictures: np.ndarray,
    states: np.ndarray,
    with_goal: bool,
    scratch: np.ndarray,
    empty_canvas: np.ndarray,
    empty_picture: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    sampled: np.ndarray,
) -> None:
    backdrop, canvas = (
        _Backdrop(empty_canvas, empty_picture, columns, rows, sampled),
        Canvas(scratch, sampled),
    )
    for world in range(len(states)):
        state, picture = states[world], pictures[world]
        parts = (
            affected(scene.tee_region(state.block_pose), columns, rows),
            affected(scene.pusher_region(state.pusher_pos), columns, rows),
            affected(scene.tee_region(state.goal_pose), columns, rows) if with_goal else (0, 0, 0, 0),
        )
        for part in parts:
            _restore(scratch, backdrop, part, False)
        if with_goal:
            scene.draw_goal(canvas, state.goal_pose)
        scene.draw_block(canvas, state.block_pose)
        scene.draw_pusher(canvas, state.pusher_pos)
        _copy(empty_picture, picture)
        for part in parts:
            _restore(scratch, backdrop, part, True)
            resample(scratch, picture, part, columns, rows)


@subroutine
def _restore(scratch: np.ndarray, backdrop: _Backdrop, part: Region, walls_only: bool) -> None:
    """Copy the backdrop that a part of the picture samples. The walls are drawn over all else."""
    if part[2] == 0:
        return
    left, right = backdrop.columns[part[0], 0].line, backdrop.columns[part[2] - 1, -1].line + 1
    top, bottom = backdrop.rows[part[1], 0].line, backdrop.rows[part[3] - 1, -1].line + 1
    if walls_only and min(left, top) > WALL_NEAR + WALL_RADIUS and max(right, bottom) < WALL_FAR - WALL_RADIUS:
        return
    for y in range(top, bottom):
        if backdrop.sampled[y]:
            source, row = backdrop.canvas[y, left:right], scratch[y, left:right]
            for x in range(len(row)):
                row[x] = source[x] if source[x] == scene.WALL or not walls_only else row[x]


@inline
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Slice assignment would allocate, in case the two overlap."""
    old, new = source.reshape(source.size), destination.reshape(source.size)
    for i in range(len(old)):
        new[i] = old[i]
