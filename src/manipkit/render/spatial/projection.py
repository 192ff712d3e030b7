"""The pinhole camera's geometry: its axes, its rays, and the pixels that a shape may cover."""

import math
from typing import NamedTuple

from manipkit.geometry import space
from manipkit.runtime.jit import Record, float32, inline
from manipkit.runtime.lanes import Lanes

DEPTH = 2
"""The index of the depth in a point's view coordinates."""


class Axes(NamedTuple):
    """A camera's unit axes, as vectors in another frame."""

    right: space.Vector
    up: space.Vector
    forward: space.Vector


class Rays(NamedTuple):
    """The rays of a tile, in some frame. The one at (x, y) pixels from the corner is corner + x across + y down."""

    corner: space.Vector
    across: space.Vector
    down: space.Vector


class Bounds(NamedTuple):
    """A rectangle on the image plane, where x points right and y points up."""

    x_min: float
    x_max: float
    y_min: float
    y_max: float


class PixelRect(NamedTuple):
    """A rectangle of pixels. It includes its left column and its top row, and excludes both ends."""

    left: int
    right_end: int
    top: int
    bottom_end: int


EMPTY_BOUNDS = Bounds(math.inf, -math.inf, math.inf, -math.inf)


@inline
def axes_from_quat(quat: space.Quaternion) -> Axes:
    """Return the axes of a camera whose frame has this wxyz orientation."""
    right = space.rotate(quat, (1.0, 0.0, 0.0))
    up = space.rotate(quat, (0.0, 1.0, 0.0))
    return Axes(right, up, space.cross(up, right))


@inline
def axes_of(view: Record) -> Axes:
    """Return the camera's axes in the geom frame of a `GEOM_VIEW`, or in the world frame of a `CAMERA_VIEW`."""
    return Axes(space.vector(view.right), space.vector(view.up), space.vector(view.forward))


@inline
def to_view(axes: Axes, vector: space.Vector) -> space.Vector:
    """Convert a vector from the frame that `axes` are given in to view coordinates: right, up and forward."""
    return space.dot(vector, axes.right), space.dot(vector, axes.up), space.dot(vector, axes.forward)


@inline
def from_view(axes: Axes, vector: space.Vector) -> space.Vector:
    """Convert a vector from view coordinates to the frame that `axes` are given in."""
    right, up, forward = vector
    sideways = space.add(space.scale(axes.right, right), space.scale(axes.up, up))
    return space.add(sideways, space.scale(axes.forward, forward))


@inline
def move_tile(tile: Record, camera: Record, left: int, top: int) -> None:
    """Put a `TILE`'s top left corner at a pixel of the image of a `CAMERA_VIEW`."""
    tile.left = left
    tile.top = top
    tile.corner_ray[0] = (left - camera.center[0]) * camera.pixel_size[0]
    tile.corner_ray[1] = (camera.center[1] - top) * camera.pixel_size[1]


@inline
def view_ray(tile: Record, camera: Record, x: Lanes, y: Lanes) -> space.Vector:
    """Return, in view coordinates, the ray at (x, y) pixels from a tile's top left corner."""
    right = tile.corner_ray[0] + x * camera.pixel_size[0]
    up = tile.corner_ray[1] - y * camera.pixel_size[1]
    return right, up, float32(1)


@inline
def tile_rays(tile: Record, camera: Record, axes: Axes) -> Rays:
    """Return a tile's rays in the frame that the camera's `axes` are given in."""
    corner = from_view(axes, (tile.corner_ray[0], tile.corner_ray[1], float32(1)))
    return Rays(corner, space.scale(axes.right, camera.pixel_size[0]), space.scale(axes.up, -camera.pixel_size[1]))


@inline
def ray_at(rays: Rays, x: Lanes, y: Lanes) -> space.Vector:
    """Return the ray at (x, y) pixels from the tile's top left corner."""
    return space.add(space.add(rays.corner, space.scale(rays.across, x)), space.scale(rays.down, y))


@inline
def include_edge(bounds: Bounds, start: space.Vector, end: space.Vector, near: float) -> Bounds:
    """Widen `bounds` to hold the image of the part of a line segment that lies beyond the near plane.

    Args:
        bounds: The rectangle so far.
        start: One end of the segment, in view coordinates.
        end: Its other end.
        near: The depth of the near plane.
    """
    if start[DEPTH] < near and end[DEPTH] < near:
        return bounds
    for point, other_end in ((start, end), (end, start)):
        right, up, depth = point
        if depth < near:
            fraction = (near - depth) / (other_end[DEPTH] - depth)
            right, up, depth = space.add(point, space.scale(space.subtract(other_end, point), fraction))
        x = right / depth
        y = up / depth
        bounds = Bounds(min(bounds.x_min, x), max(bounds.x_max, x), min(bounds.y_min, y), max(bounds.y_max, y))
    return bounds


@inline
def touched_pixels(bounds: Bounds, camera: Record, width: int, height: int) -> PixelRect:
    """Return the pixels of a `CAMERA`'s image that overlap `bounds`."""
    left = camera.center[0] + camera.focal[0] * bounds.x_min
    right = camera.center[0] + camera.focal[0] * bounds.x_max
    top = camera.center[1] - camera.focal[1] * bounds.y_max
    bottom = camera.center[1] - camera.focal[1] * bounds.y_min
    return PixelRect(
        _clamp_to_image(left, width),
        _clamp_to_image(right + 1, width),
        _clamp_to_image(top, height),
        _clamp_to_image(bottom + 1, height),
    )


@inline
def _clamp_to_image(coordinate: float, pixel_count: int) -> int:
    return int(min(coordinate, pixel_count)) if coordinate > 0 else 0
