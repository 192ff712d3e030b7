"""Colours for display: false-colour depth and segmentation images, and the colours of the 3D scene."""

import numpy as np
from matplotlib import colormaps


def _palette(colormap: str, size: int) -> np.ndarray:
    """Return a matplotlib colour map as (size, 3) RGB bytes."""
    return colormaps[colormap](np.arange(size), bytes=True)[:, :3]


_DEPTH_PALETTE = _palette("turbo", 256)
_ID_PALETTE = _palette("tab20", 20)
_ID_STRIDE = 7  # Neighbours in that palette are shades of one hue, so consecutive ids skip through it.
_GAMMA = 2.2


def colorize_depth(depth: np.ndarray, max_depth: float) -> np.ndarray:
    """Colour a depth image from red for near to blue for far.

    Args:
        depth: (..., height, width) depths. Pixels that are 0 or NaN saw nothing, and become black.
        max_depth: The depth that gets the last colour, in the same unit.

    Returns:
        (..., height, width, 3) RGB bytes.
    """
    nearness = 1 - np.nan_to_num(depth) / max_depth
    palette_indices = (255 * nearness).clip(0, 255).astype(int)
    return _black_unless(depth > 0, _DEPTH_PALETTE[palette_indices])


def colorize_ids(ids: np.ndarray) -> np.ndarray:
    """Turn (..., height, width) segmentation ids into (..., height, width, 3) RGB bytes. The id 0 becomes black."""
    palette_indices = ids * _ID_STRIDE % len(_ID_PALETTE)
    return _black_unless(ids > 0, _ID_PALETTE[palette_indices])


def srgb_to_linear(colors: np.ndarray) -> np.ndarray:
    """Convert colours from 0 to 1 that were chosen on a screen, which the page's bright lights would wash out."""
    return colors**_GAMMA


def _black_unless(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], image, 0)
