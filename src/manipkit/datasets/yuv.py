"""RGB to YUV 4:2:0 for a stream of frames, redoing only what changed since the last one."""

import numpy as np

from manipkit.runtime.jit import inline, kernel
from manipkit.schema.sizes import Size


class YuvConverter:
    """BT.601 with limited range, which is what decoders assume of an untagged video."""

    def __init__(self, size: Size) -> None:
        width, height = size
        self.planes = np.full((height * 3 // 2, width), 128, np.uint8)
        """The latest frame, in the layout of `yuv420p`."""
        self.planes[:height] = 16
        self.histogram = np.zeros((3, 256), np.int64)
        """How often each channel has had each value, over all frames."""
        self._rgb = np.zeros((height, width, 3), np.uint8)
        self._latest = np.zeros((3, 256), np.int64)
        self._latest[:, 0] = width * height
        self._luma = self.planes[:height]
        self._chroma = self.planes[height:].reshape(2, height // 2, width // 2)

    def update(self, rgb: np.ndarray) -> None:
        _update(rgb, self._rgb, self._luma, self._chroma, self._latest)
        self.histogram += self._latest


@kernel
def _update(new: np.ndarray, old: np.ndarray, luma: np.ndarray, chroma: np.ndarray, counts: np.ndarray) -> None:
    height, width = luma.shape
    new_rows, old_rows = new.reshape(height, width * 3), old.reshape(height, width * 3)
    for y in range(0, height, 2):
        first, last = _changed(new_rows[y], old_rows[y])
        first_below, last_below = _changed(new_rows[y + 1], old_rows[y + 1])
        for x in range(min(first, first_below) // 6 * 2, (max(last, last_below) + 3) // 3, 2):
            red = green = blue = 0
            for row in range(y, y + 2):
                for column in range(x, x + 2):
                    r, g, b = new[row, column, 0], new[row, column, 1], new[row, column, 2]
                    red, green, blue = red + r, green + g, blue + b
                    if r != old[row, column, 0] or g != old[row, column, 1] or b != old[row, column, 2]:
                        luma[row, column] = (16829 * r + 33039 * g + 6416 * b + (33 << 15)) >> 16
                        _recount(new[row, column], old[row, column], counts)
            chroma[0, y // 2, x // 2] = (-9714 * red - 19070 * green + 28784 * blue + (257 << 17)) >> 18
            chroma[1, y // 2, x // 2] = (28784 * red - 24103 * green - 4681 * blue + (257 << 17)) >> 18


@inline
def _changed(new: np.ndarray, old: np.ndarray) -> tuple[int, int]:
    """The first and last byte that differ, if any. Neither loop branches, so both vectorise."""
    differences = np.uint8(0)
    for i in range(len(new)):
        differences = np.uint8(differences | (new[i] ^ old[i]))
    first, last = np.int16(len(new)), np.int16(-1)
    if differences:
        for i in range(len(new)):
            first = min(first, np.int16(i if new[i] != old[i] else len(new)))
            last = max(last, np.int16(i if new[i] != old[i] else -1))
    return first, last  # type: ignore[return-value]


@inline
def _recount(new: np.ndarray, old: np.ndarray, counts: np.ndarray) -> None:
    for channel in range(3):
        counts[channel, old[channel]] -= 1
        counts[channel, new[channel]] += 1
        old[channel] = new[channel]
