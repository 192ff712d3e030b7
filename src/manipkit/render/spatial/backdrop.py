"""A photo that a fixed camera shows behind the robot and the objects."""

import math

import numpy as np
from PIL import Image, ImageOps

from manipkit.render.spatial.scratch import CELL_COUNT, CELL_SIDE, CELLS_A_SIDE, TILE_SIDE
from manipkit.runtime.lanes import LANE_COUNT
from manipkit.schema.sizes import Size


class Backdrop:
    """A photo, which is scaled to cover a camera's image. What sticks out is cut off evenly at both sides."""

    def __init__(self, photo: Image.Image) -> None:
        self._photo = photo.convert("RGBA")
        self._by_size: dict[Size, np.ndarray] = {}

    def tiled(self, size: Size) -> np.ndarray:
        """Give the photo at this size, as the (rows of tiles, columns of tiles, cells, 16) colours of `Frame`."""
        if size not in self._by_size:
            columns, rows = (math.ceil(side / TILE_SIDE) for side in size)
            fitted = ImageOps.fit(self._photo, size, Image.Resampling.LANCZOS)
            pixels = np.asarray(fitted.crop((0, 0, columns * TILE_SIDE, rows * TILE_SIDE))).view("<i4")
            by_cell = pixels.reshape(rows, CELLS_A_SIDE, CELL_SIDE, columns, CELLS_A_SIDE, CELL_SIDE)
            by_tile = by_cell.transpose(0, 3, 1, 4, 2, 5)
            self._by_size[size] = by_tile.reshape(rows, columns, CELL_COUNT, LANE_COUNT).copy()
        return self._by_size[size]
