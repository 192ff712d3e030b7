"""Parts from which a task draws its episodes. Each takes as many numbers at any scale, and none of them at scale 0."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from manipkit.geometry import poses
from manipkit.robots.cell import TABLE, TABLE_HALF_SIZE
from manipkit.runtime.errors import UsageError
from manipkit.world.arm.ranges import Pair, Ranges, Width, within
from manipkit.world.arm.rig import Rig

_EDGE_M, _OVERLAP_M = 0.05, 0.02
_TRIES = 256


def scaled(bounds: tuple[float, float], rng: np.random.Generator, scale: float) -> float:
    return (bounds[0] + bounds[1] + scale * rng.uniform(-1, 1) * (bounds[1] - bounds[0])) / 2


class Shift(Ranges):
    shift_m: Annotated[Width, Field(le=0.5)]
    yaw_deg: Annotated[Width, Field(le=180)]

    def move(self, pose: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        x, y, yaw = scale * rng.uniform(-1, 1, 3)
        half_turn = math.radians(self.yaw_deg) * yaw / 2
        pose[:2] += self.shift_m * x, self.shift_m * y
        pose[3:] = math.cos(half_turn), 0, 0, math.sin(half_turn)


class Joints(Ranges):
    joints_deg: list[Annotated[Width, Field(le=180)]]

    def move(self, rig: Rig, qpos: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        """An arm with more joints than are listed repeats the last."""
        widths = np.radians(self.joints_deg or [0])[
            np.minimum(np.arange(len(rig.home)), max(len(self.joints_deg) - 1, 0))
        ]
        qpos[rig.arm_qpos] = (rig.home + scale * widths * rng.uniform(-1, 1, len(widths))).clip(
            rig.chain.low, rig.chain.high
        )


class Spot(Ranges):
    """Where on the table an object stands: anywhere 5 cm from its edges that lies in a ring around the base."""

    reach_m: Annotated[Pair, within(0, 3)]
    whole_table: bool

    def _span(self, key: str, scale: float) -> tuple[Any, Any]:
        """Scale does not narrow the ring, and `whole_table` does away with it."""
        return (0, math.inf) if self.whole_table and key == "reach_m" else super()._span(key, 1)

    def check(self, rig: Rig, mocap: np.ndarray, table: Shift, base: Shift) -> None:
        """Refuse now, and not at some later reset, a ring that misses the table when the two are moved."""
        shifts = (table.shift_m + base.shift_m) * np.array([x + 1j * y for x in (-1, 0, 1) for y in (-1, 0, 1)])
        offset = complex(*(mocap[rig.base, :2] - mocap[rig.mocap(TABLE), :2]))
        bases = np.outer(offset + shifts, np.exp(1j * math.radians(table.yaw_deg) * np.linspace(-1, 1, 37)))
        away, half = np.abs(np.stack([bases.real, bases.imag], axis=2)), np.subtract(TABLE_HALF_SIZE, _EDGE_M)
        nearest, farthest = (np.linalg.norm(each, axis=2) for each in ((away - half).clip(0), away + half))
        (low, high), least, most = self.reach_m, nearest.max() + _OVERLAP_M, farthest.min() - _OVERLAP_M
        if not self.whole_table and (high < least or low > most or high - low < _OVERLAP_M):
            raise UsageError(
                f"spot.reach_m cannot be {[low, high]}: in some episodes no part of the table would lie within it. "
                f"Give a ring {_OVERLAP_M} m wide or more, that starts by {most:.2f} and ends past {least:.2f}."
            )

    def draw(
        self, rig: Rig, mocap: np.ndarray, nominal: tuple[float, float], rng: np.random.Generator, scale: float
    ) -> np.ndarray:
        """A point of the table's top, in the world. Scale draws it towards `nominal`, which is in the table's frame."""
        table, half = mocap[rig.mocap(TABLE)], np.subtract(TABLE_HALF_SIZE, _EDGE_M)
        base = poses.to_frame(table, mocap[rig.base, :3])[:2]
        for tries in _TRIES, _TRIES**2:
            points = rng.uniform(-half, half, (tries, 2))
            reach = np.hypot(*(points - base).T)
            if len(fit := points[((self.reach_m[0] <= reach) & (reach <= self.reach_m[1])) | self.whole_table]):
                return poses.from_frame(table, [*(nominal + scale * (fit[0] - nominal)), 0])
        raise UsageError(
            f"No part of the table lies within reach_m, {list(self.reach_m)}, of the base. Widen it, or move them less."
        )


class Material(Ranges):
    mass_kg: Annotated[Pair, within(0.005, 3)]
    friction: Annotated[Pair, within(0.05, 3)]
    softness_s: Annotated[Pair, within(0.01, 0.1)]
