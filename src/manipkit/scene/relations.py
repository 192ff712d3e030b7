"""How objects lie towards one another. Each function takes a batch of states, and gives a value for each world."""

import math

import numpy as np

from manipkit.geometry import poses
from manipkit.scene.objects import Object

# An object that rests on another may seem this far above or below it, since bounds are boxes.
_RESTING_TOLERANCE_M = 0.008


def distance(state: np.ndarray, first: Object, second: Object) -> np.ndarray:
    """Give the distance between the origins of two objects, in metres."""
    return np.linalg.norm(first.position(state) - second.position(state), axis=-1)


def horizontal_distance(state: np.ndarray, first: Object, second: Object) -> np.ndarray:
    """Give the distance between the centres of two objects as seen from above, in metres."""
    return np.linalg.norm((first.center(state) - second.center(state))[..., :2], axis=-1)


def at_rest(state: np.ndarray, thing: Object, max_speed: float = 0.02, max_spin: float = 0.5) -> np.ndarray:
    """Mark the worlds in which an object moves slower than `max_speed` m/s, and turns slower than `max_spin` rad/s."""
    is_slow = np.linalg.norm(thing.velocity(state), axis=-1) < max_speed
    return is_slow & (np.linalg.norm(thing.angular_velocity(state), axis=-1) < max_spin)


def inside(state: np.ndarray, thing: Object, container: Object) -> np.ndarray:
    """Mark the worlds in which an object is within an upright container's outline, and reaches below the rim."""
    # Most of the time the object is nowhere near, and this is far cheaper to see than the rest.
    is_near = horizontal_distance(state, thing, container) < 2 * container.radius(state)
    if not is_near.any():
        return is_near

    bottom = thing.bottom(state)
    rim = container.top(state)
    floor = container.floor_height(state)
    # A small plate is shallower than the tolerance.
    is_below_rim = bottom < rim - np.minimum(_RESTING_TOLERANCE_M, (rim - floor) / 2)
    is_above_floor = bottom > floor - _RESTING_TOLERANCE_M
    # Without this margin, an object could count that stands outside, under a rim that leans outwards.
    margin = thing.bounds(state).half_size.min(axis=-1)
    return _is_over(state, thing, container, margin) & is_below_rim & is_above_floor & is_upright(state, container)


def on_top_of(state: np.ndarray, thing: Object, support: Object) -> np.ndarray:
    """Mark the worlds in which an object's centre is over a support, and the object's bottom at the support's top."""
    is_at_top = np.abs(thing.bottom(state) - support.top(state)) < _RESTING_TOLERANCE_M
    return _is_over(state, thing, support, margin=0.0) & is_at_top


def is_upright(state: np.ndarray, thing: Object, max_tilt: float = 0.3) -> np.ndarray:
    """Mark the worlds in which an object's z axis is within `max_tilt` radians of the vertical."""
    return poses.rotate(thing.orientation(state), (0.0, 0.0, 1.0))[..., 2] > math.cos(max_tilt)


def _is_over(state: np.ndarray, thing: Object, other: Object, margin: float | np.ndarray) -> np.ndarray:
    """Mark the worlds in which an object's centre is `margin` metres inside another's outline, seen from above."""
    offset = thing.center(state) - other.center(state)
    offset[..., 2] = 0
    local_offset = poses.rotate(poses.inverse(other.orientation(state)), offset)
    # The box bounds the outline of a square object, and the distance along the offset bounds that of a round one.
    room_in_box = other.bounds(state).half_size - np.abs(local_offset)
    is_in_box = (room_in_box[..., :2].min(axis=-1) >= margin) & (room_in_box[..., 2] >= 0)
    length = np.linalg.norm(offset, axis=-1)
    direction = local_offset / np.maximum(length, 1e-9)[..., None]
    is_near_center = length < 1e-9
    return is_in_box & (is_near_center | (other.half_extent(state, direction) - length >= margin))
