"""The pinhole camera's geometry: its axes, its rays, and the pixels that a shape may cover."""

import math
from typing import NamedTuple

from manipkit.geometry import space
from manipkit.runtime.jit import Record, inline

DEPTH = 2
"""The index of the depth in a point's view coordinates."""


class Axes(NamedTuple):
    """A camera's unit axes, as vectors in another frame."""

    right: space.Vector
    up: space.Vector
    forward: space.Vector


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
def axes_in_geom(view: Record) -> Axes:
    """Return the camera's axes in the geom frame of a `GEOM_VIEW`."""
    return Axes(space.vector(view.right), space.vector(view.up), space.vector(view.forward))


@inline
def to_view(axes: Axes, vector: space.Vector) -> space.Vector:
    """Convert a vector from the frame that `axes` are given in to view coordinates: right, up and forward."""
    return space.dot(vector, axes.right), space.dot(vector, axes.up), space.dot(vector, axes.forward)


@inline
def lane_ray(tile: Record, lane: int, axes: Axes) -> space.Vector:
    """Return a lane's ray, ray_x right + ray_y up + forward, in the frame that `axes` are given in."""
    sideways = space.add(space.scale(axes.right, tile.ray_x[lane]), space.scale(axes.up, tile.ray_y[lane]))
    return space.add(sideways, axes.forward)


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
def covered_pixels(bounds: Bounds, focal: float, width: int, height: int) -> PixelRect:
    """Return the pixels of an image whose centres lie within `bounds`. `focal` is the focal length in pixels."""
    left = width / 2 + focal * bounds.x_min
    right = width / 2 + focal * bounds.x_max
    top = height / 2 - focal * bounds.y_max
    bottom = height / 2 - focal * bounds.y_min
    # Centres lie at half-integers. A margin of 0.001 pixels keeps rounding from losing one that is on the boundary.
    return PixelRect(
        _clamp_to_image(left + 0.499, width),
        _clamp_to_image(right + 0.501, width),
        _clamp_to_image(top + 0.499, height),
        _clamp_to_image(bottom + 0.501, height),
    )


@inline
def is_empty(pixels: PixelRect) -> bool:
    """Test whether a rectangle holds no pixel."""
    return pixels.left >= pixels.right_end or pixels.top >= pixels.bottom_end


@inline
def _clamp_to_image(coordinate: float, pixel_count: int) -> int:
    return int(min(coordinate, pixel_count)) if coordinate > 0 else 0
