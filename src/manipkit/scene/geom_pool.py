"""One set of geoms that can take the shape of any of several kinds.

All worlds of a batch share one model, and MuJoCo Warp cannot give a geom another type in each world. So a pool has as
many geoms of each type as the most demanding kind needs, and a world only resizes, moves and colours them. A spare geom
is shrunk to a point inside the item, where the bounding volumes keep it out of every test for collision.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manipkit.scene.kinds import Geom, Kind

_SPARE_SIZE_M = 1e-4
_SPARE_RGBA = (0.0, 0.0, 0.0, 0.0)
_DECIMALS = 9  # The tables are rounded, so that they are the same under any maths library.


class Slot(NamedTuple):
    """What a geom of the pool is in every world."""

    type: str
    is_solid: bool


class GeomPool:
    """The geoms of an item, and tables from which each world's values follow in a few array operations.

    Attributes:
        slots: The pool's geoms, of which those that collide come first.
    """

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self.slots: list[Slot] = []
        for kind in kinds:
            needed = [_slot_of(geom) for geom in kind.geoms(0, 0, 0)]
            for slot in dict.fromkeys(needed):
                self.slots += [slot] * (needed.count(slot) - self.slots.count(slot))
        self.slots.sort(key=lambda slot: not slot.is_solid)

        # Sizes and positions are linear in the item's size, so their values at four sizes give them at any.
        offsets = []
        slopes = []
        for kind in kinds:
            at_zero, *at_units = (self._sizes_and_positions(kind, size) for size in np.eye(4, 3, k=-1))
            offsets.append(at_zero)
            slopes.append(np.array(at_units) - at_zero)
        self._offsets = np.round(offsets, _DECIMALS)
        self._slopes = np.round(slopes, _DECIMALS)

        geoms = [self._fill(kind, np.zeros(3)) for kind in kinds]
        self._quats = np.round([[geom.quat for geom in row] for row in geoms], _DECIMALS)
        self._own_rgba = np.array([[geom.rgba or _SPARE_RGBA for geom in row] for row in geoms])
        self._takes_color = np.array([[[geom.rgba is None] for geom in row] for row in geoms])

    def values(self, kinds: np.ndarray, sizes: np.ndarray, rgba: np.ndarray) -> dict[str, np.ndarray]:
        """Give the geoms' values in each world.

        Args:
            kinds: (worlds,) indices among the pool's kinds.
            sizes: (worlds, 3) lengths, widths and heights in metres.
            rgba: (worlds, 4) colours.

        Returns:
            A (worlds, slots, ...) array for each field of the model that differs from world to world.
        """
        shapes = self._offsets[kinds] + (sizes[:, :, None, None] * self._slopes[kinds]).sum(axis=1)
        return {
            "geom_size": shapes[..., :3],
            "geom_pos": shapes[..., 3:],
            "geom_quat": self._quats[kinds],
            "geom_rgba": np.where(self._takes_color[kinds], rgba[:, None], self._own_rgba[kinds]),
        }

    def _sizes_and_positions(self, kind: Kind, size: np.ndarray) -> np.ndarray:
        return np.array([(*geom.size, *geom.pos) for geom in self._fill(kind, size)])

    def _fill(self, kind: Kind, size: np.ndarray) -> list[Geom]:
        """Give a geom for each slot: one of the kind's, or else a spare one in the middle of the kind's first."""
        unplaced = kind.geoms(*size)
        hiding_place = unplaced[0].pos
        geoms = []
        for slot in self.slots:
            geom = next((geom for geom in unplaced if _slot_of(geom) == slot), None)
            if geom is None:
                geom = Geom(slot.type, (_SPARE_SIZE_M,) * 3, hiding_place, is_solid=slot.is_solid, rgba=_SPARE_RGBA)
            else:
                unplaced.remove(geom)
            geoms.append(geom)
        return geoms


@functools.cache
def pool_of(kinds: tuple[Kind, ...]) -> GeomPool:
    """Give the pool of these kinds, which all items of the same kinds share."""
    return GeomPool(kinds)


def _slot_of(geom: Geom) -> Slot:
    return Slot(geom.type, geom.is_solid)
