"""Converts a stream of RGB images to YUV 4:2:0, redoing only the pixels that changed since the last image.

YUV 4:2:0 has a luma (brightness) value for each pixel, and two chroma (colour) values for each block of 2 x 2 pixels.
"""

import numpy as np

from manipkit.runtime.jit import inline, kernel
from manipkit.schema.sizes import Size

_BLACK_LUMA = 16
_NEUTRAL_CHROMA = 128

# The BT.601 weights below are in fixed point, with 16 fractional bits. Chroma is computed from the sum of four pixels,
# so it is shifted by two bits more. Each offset includes a half, which makes the shift round to the nearest integer.
_LUMA_SHIFT = 16
_CHROMA_SHIFT = 18
_LUMA_OFFSET = int((_BLACK_LUMA + 0.5) * 2**_LUMA_SHIFT)
_CHROMA_OFFSET = int((_NEUTRAL_CHROMA + 0.5) * 2**_CHROMA_SHIFT)


class YuvConverter:
    """Converts one camera's images in turn, and counts their colours on the way.

    It uses BT.601 with limited range, which is what decoders assume of an untagged video.

    Attributes:
        planes: (height * 3 // 2, width) uint8, the latest image in the layout of `yuv420p`. It starts black, and is
            overwritten in place.
        histogram: (3, 256) how often each RGB channel has had each value, over all images so far.
    """

    def __init__(self, size: Size) -> None:
        width, height = size
        self.planes = np.empty((height * 3 // 2, width), np.uint8)
        self.histogram = np.zeros((3, 256), np.int64)

        self._luma = self.planes[:height]
        self._chroma = self.planes[height:].reshape(2, height // 2, width // 2)
        self._luma.fill(_BLACK_LUMA)
        self._chroma.fill(_NEUTRAL_CHROMA)

        self._latest_rgb = np.zeros((height, width, 3), np.uint8)
        self._latest_histogram = np.zeros((3, 256), np.int64)
        self._latest_histogram[:, 0] = width * height

    def update(self, rgb: np.ndarray) -> None:
        """Convert the next image into `planes`, and add its pixels to `histogram`.

        Args:
            rgb: (height, width, 3) uint8, C-contiguous.
        """
        _convert_changed_pixels(rgb, self._latest_rgb, self._luma, self._chroma, self._latest_histogram)
        self.histogram += self._latest_histogram


@kernel
def _convert_changed_pixels(
    new: np.ndarray, old: np.ndarray, luma: np.ndarray, chroma: np.ndarray, histogram: np.ndarray
) -> None:
    """Update `old`, `luma`, `chroma` and `histogram`, which all describe the old image, to the new image.

    Args:
        new: (height, width, 3) the new RGB image.
        old: (height, width, 3) the old RGB image.
        luma: (height, width) the Y plane.
        chroma: (2, height // 2, width // 2) the U and V planes.
        histogram: (3, 256) how often each channel has each value in the one image.
    """
    height, width = luma.shape
    new_bytes = new.reshape(height, width * 3)
    old_bytes = old.reshape(height, width * 3)
    for top in range(0, height, 2):
        upper_first, upper_last = _changed_span(new_bytes[top], old_bytes[top])
        lower_first, lower_last = _changed_span(new_bytes[top + 1], old_bytes[top + 1])
        # A pixel is 3 bytes wide, and a block of 2 x 2 pixels is 6.
        start_column = min(upper_first, lower_first) // 6 * 2
        stop_column = (max(upper_last, lower_last) + 3) // 3

        for left in range(start_column, stop_column, 2):
            red_sum = 0
            green_sum = 0
            blue_sum = 0
            for row in range(top, top + 2):
                for column in range(left, left + 2):
                    red = new[row, column, 0]
                    green = new[row, column, 1]
                    blue = new[row, column, 2]
                    red_sum += red
                    green_sum += green
                    blue_sum += blue
                    if red != old[row, column, 0] or green != old[row, column, 1] or blue != old[row, column, 2]:
                        luma[row, column] = _luma(red, green, blue)
                        _replace_pixel(new[row, column], old[row, column], histogram)
            chroma[0, top // 2, left // 2] = _chroma_u(red_sum, green_sum, blue_sum)
            chroma[1, top // 2, left // 2] = _chroma_v(red_sum, green_sum, blue_sum)


@inline
def _luma(red: int, green: int, blue: int) -> int:
    return (16829 * red + 33039 * green + 6416 * blue + _LUMA_OFFSET) >> _LUMA_SHIFT


@inline
def _chroma_u(red_sum: int, green_sum: int, blue_sum: int) -> int:
    return (-9714 * red_sum - 19070 * green_sum + 28784 * blue_sum + _CHROMA_OFFSET) >> _CHROMA_SHIFT


@inline
def _chroma_v(red_sum: int, green_sum: int, blue_sum: int) -> int:
    return (28784 * red_sum - 24103 * green_sum - 4681 * blue_sum + _CHROMA_OFFSET) >> _CHROMA_SHIFT


@inline
def _changed_span(new: np.ndarray, old: np.ndarray) -> tuple[int, int]:
    """Return the first and the last byte in which two rows differ. Equal rows give their length, and -1."""
    # Neither loop branches or ends early, so both vectorise.
    differing_bits = np.uint8(0)
    for i in range(len(new)):
        differing_bits = np.uint8(differing_bits | (new[i] ^ old[i]))

    first = np.int16(len(new))
    last = np.int16(-1)
    if differing_bits:
        for i in range(len(new)):
            first = min(first, np.int16(i if new[i] != old[i] else len(new)))
            last = max(last, np.int16(i if new[i] != old[i] else -1))
    return first, last  # type: ignore[return-value]


@inline
def _replace_pixel(new: np.ndarray, old: np.ndarray, histogram: np.ndarray) -> None:
    """Overwrite the (3,) pixel `old` with `new`, and move its counts in the histogram."""
    for channel in range(3):
        histogram[channel, old[channel]] -= 1
        histogram[channel, new[channel]] += 1
        old[channel] = new[channel]
