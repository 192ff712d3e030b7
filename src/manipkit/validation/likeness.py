"""Whether two pictures are the same, compression aside."""

import numpy as np
from PIL import Image

SAME_PICTURE = 15  # Of `coarse_difference`. Our compression has been seen to reach 9.


def largest_difference(picture: np.ndarray, other: np.ndarray) -> int:
    return int((np.maximum(picture, other) - np.minimum(picture, other)).max())


def coarse_difference(picture: np.ndarray, other: np.ndarray) -> int:
    """The largest, over patches of at least 4 x 4 pixels. Colour counts less than brightness, as it does in a video."""
    size = [max(min(sides) // 4, 1) for sides in zip(picture.shape[1::-1], other.shape[1::-1], strict=True)]
    patches = [Image.fromarray(each).resize(size, Image.Resampling.BOX) for each in (picture, other)]
    colour, brightness = (
        largest_difference(*(np.asarray(each.convert(mode)) for each in patches)) for mode in ("RGB", "L")
    )
    return max(colour // 3, brightness)
