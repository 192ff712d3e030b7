"""Draws a spot on the table that lies in a ring around the robot's base, wherever the two have been moved."""

import itertools
import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import poses
from manipkit.robots.robot import STAND
from manipkit.runtime.errors import UsageError
from manipkit.scene.fitting import reach_scales
from manipkit.scene.randomization import PoseRanges
from manipkit.scene.ranges import Pair, Ranges, within
from manipkit.scene.scene import Scene

_EDGE_MARGIN_M = 0.05
_MIN_OVERLAP_M = 0.02
_CANDIDATE_COUNTS = (256, 256**2)
_CHECKED_YAWS = 37


class RingRanges(Ranges):
    """Where on the table an object may stand: 5 cm from the edges or more, and in a ring around the base.

    The figures are for the UR5e. Another robot has a ring that suits its reach, around its first arm, and a smaller
    robot uses only the part of the table that `Scene.fit` makes of the whole.
    """

    reach_m: Annotated[Pair, within(0, 3)]
    """The ring's inner and outer radius."""
    whole_table: bool
    """Whether to ignore the ring, so that the object may be out of reach."""

    def check(self, scene: Scene, table: PoseRanges, base: PoseRanges) -> None:
        """Refuse now, and not at some later reset, a ring that misses the table once the two have been moved."""
        if self.whole_table:
            return
        low, high = _usable_area(scene)
        from_center = np.abs(_extreme_base_positions(scene, table, base) - (low + high) / 2)
        half_size = (high - low) / 2
        near_scale, far_scale = reach_scales(scene.robot)
        must_reach = np.linalg.norm((from_center - half_size).clip(0), axis=2).max() / far_scale + _MIN_OVERLAP_M
        must_start_by = np.linalg.norm(from_center + half_size, axis=2).min() / near_scale - _MIN_OVERLAP_M
        inner, outer = self.reach_m
        if outer < must_reach or inner > must_start_by or outer - inner < _MIN_OVERLAP_M:
            raise UsageError(
                f"spot.reach_m cannot be {[inner, outer]}: in some episodes no part of the table would lie within it. "
                f"Give a ring {_MIN_OVERLAP_M} m wide or more, that starts by {must_start_by:.2f} and ends past "
                f"{must_reach:.2f}."
            )

    def draw(
        self, scene: Scene, setup: np.ndarray, nominal: tuple[float, float], rng: np.random.Generator, scale: float
    ) -> np.ndarray:
        """Draw a (3,) point of the table top in the world. A scale below 1 draws the point towards `nominal`.

        `nominal` is x and y in the table's frame, for the UR5e.
        """
        table_pose = scene.table_pose(setup)
        first_arm = next(iter(scene.arms.values()))
        base_xy = poses.to_frame(table_pose, first_arm.base_pose(setup)[:3])[:2]
        low, high = _usable_area(scene)
        inner, outer = (0, math.inf) if self.whole_table else np.multiply(self.reach_m, reach_scales(scene.robot))
        middle = _fit_on_table(scene, nominal)
        for count in _CANDIDATE_COUNTS:
            candidates = rng.uniform(low, high, (count, 2))
            reach = np.hypot(*(candidates - base_xy).T)
            is_in_ring = (inner <= reach) & (reach <= outer)
            if is_in_ring.any():
                x, y = middle + scale * (candidates[is_in_ring.argmax()] - middle)
                return poses.from_frame(table_pose, [x, y, 0])
        raise UsageError(
            f"No part of the table lies within reach_m, {list(self.reach_m)}, of the base. Widen it, or move them less."
        )

    def _span(self, key: str, scale: float) -> tuple[Any, Any]:
        """Give a key's span. The scale does not narrow the ring, and `whole_table` removes the ring."""
        if self.whole_table and key == "reach_m":
            return 0, math.inf
        return super()._span(key, 1)


def _extreme_base_positions(scene: Scene, table: PoseRanges, base: PoseRanges) -> np.ndarray:
    """Give the first arm's (shifts, yaws, 2) x and y in the table's frame, at the extreme shifts and over all yaws."""
    directions = np.array(list(itertools.product((-1, 0, 1), repeat=2)))
    if scene.robot.is_clamped:  # The base moves with the table.
        table = PoseRanges(shift_m=0, yaw_deg=0)
    nominal_offset = scene.fit(STAND[:2]) - scene.arena.table_center
    x, y = (nominal_offset + scene.robot.scale * (table.shift_m + base.shift_m) * directions).T
    yaws = math.radians(table.yaw_deg) * np.linspace(-1, 1, _CHECKED_YAWS)
    turned_x = np.outer(x, np.cos(yaws)) - np.outer(y, np.sin(yaws))
    turned_y = np.outer(x, np.sin(yaws)) + np.outer(y, np.cos(yaws))
    return np.stack([turned_x, turned_y], axis=2)


def _usable_area(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Give the lowest and the highest x and y at which an object may stand, in the table's frame."""
    half_size = np.subtract(scene.arena.table_half_size, _EDGE_MARGIN_M)
    low = _fit_on_table(scene, -half_size)
    high = _fit_on_table(scene, half_size)
    return low.clip(-half_size, half_size), high.clip(-half_size, half_size)


def _fit_on_table(scene: Scene, position: ArrayLike) -> np.ndarray:
    """Do what `Scene.fit` does, for an x and y in the table's frame."""
    center = scene.arena.table_center
    return scene.fit(center) - center + np.multiply(scene.robot.scale, position)
