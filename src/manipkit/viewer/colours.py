"""Colours for people: of depths, of ids, and of the scene."""

import numpy as np
from matplotlib import colormaps

_DEPTHS, _IDS = (
    colormaps[name](np.arange(count), bytes=True)[:, :3] for name, count in (("turbo", 256), ("tab20", 20))
)


def of_depth(depth: np.ndarray, farthest: float) -> np.ndarray:
    """Near is red and far is blue. Nothing is black."""
    return _DEPTHS[(255 * (1 - np.nan_to_num(depth) / farthest)).clip(0, 255).astype(int)] * (depth > 0)[..., None]


def of_ids(ids: np.ndarray) -> np.ndarray:
    return _IDS[ids * 7 % len(_IDS)] * (ids > 0)[..., None]


def lit(colours: np.ndarray) -> np.ndarray:
    """The page's bright lights would wash out colours that were chosen as they look on a screen."""
    return colours**2.2
