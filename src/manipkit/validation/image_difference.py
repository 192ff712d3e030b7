"""Measures how much two images differ, in ways that tolerate video compression."""

import numpy as np
from PIL import Image

MAX_COMPRESSION_DIFFERENCE = 15
"""The largest `patch_difference` at which two images count as the same. manipkit's own videos have reached 9."""

_PATCH_SIDE_PX = 4
# Video keeps colour less exactly than brightness, so a difference in colour is divided by this.
_COLOR_DISCOUNT = 3


def absolute_difference(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the absolute difference of two uint8 images of one shape, as uint8 and without wrapping around."""
    return np.maximum(image, other) - np.minimum(image, other)


def max_difference(image: np.ndarray, other: np.ndarray) -> int:
    """Return the largest difference between two uint8 images of one shape, from 0 to 255."""
    return int(absolute_difference(image, other).max())


def patch_difference(image: np.ndarray, other: np.ndarray) -> int:
    """Return the largest difference between two images once each is averaged over patches, from 0 to 255.

    A patch is 4 x 4 pixels of the smaller image. Colour counts for less than brightness.

    Args:
        image: A (height, width, 3) uint8 RGB image.
        other: Another, which may have a different size.
    """
    height, width = np.minimum(image.shape[:2], other.shape[:2]).tolist()
    grid = (max(width // _PATCH_SIDE_PX, 1), max(height // _PATCH_SIDE_PX, 1))
    patches = Image.fromarray(image).resize(grid, Image.Resampling.BOX)
    other_patches = Image.fromarray(other).resize(grid, Image.Resampling.BOX)

    color = max_difference(np.asarray(patches.convert("RGB")), np.asarray(other_patches.convert("RGB")))
    brightness = max_difference(np.asarray(patches.convert("L")), np.asarray(other_patches.convert("L")))
    return max(color // _COLOR_DISCOUNT, brightness)


def images_match(image: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether two (height, width, 3) uint8 RGB images show the same thing, apart from size and compression."""
    return patch_difference(image, other) <= MAX_COMPRESSION_DIFFERENCE


def blurred_difference(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Give the mean difference in each square of four pixels, in which errors of compression partly cancel."""
    differences = image.astype(np.float32) - other
    for axis in (0, 1):
        if differences.shape[axis] > 1:
            rows = np.moveaxis(differences, axis, 0)
            differences = np.moveaxis((rows[:-1:2] + rows[1::2]) / 2, 0, axis)
    return differences
