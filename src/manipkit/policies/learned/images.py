"""Shrinks a camera's images to the size that a network was trained on."""

from typing import Any

import numpy as np
from PIL import Image

_MOST_DISTORTION = 0.05


def fitted_images(images: Any, shape: tuple[int, ...]) -> Any:
    """Shrink one RGB image of bytes, or a batch, to a (height, width, 3) shape of the same proportions.

    Anything else is returned as it is.
    """
    if not isinstance(images, np.ndarray) or images.dtype != np.uint8 or images.ndim not in (3, 4):
        return images
    *batch, height, width, channels = images.shape
    wanted_height, wanted_width, wanted_channels = shape
    if not channels == wanted_channels == 3 or height <= wanted_height:
        return images
    if abs(width * wanted_height / (height * wanted_width) - 1) > _MOST_DISTORTION:
        return images
    shrunk = [shrink(image, wanted_width, wanted_height) for image in images.reshape(-1, height, width, channels)]
    return np.reshape(shrunk, (*batch, *shape))


def shrink(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize one (height, width, 3) image of bytes. Training and acting must do this alike."""
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BOX))
