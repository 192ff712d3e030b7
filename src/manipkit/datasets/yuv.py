"""Converts a stream of RGB images to YUV 4:2:0, redoing only the blocks that changed since the last image.

YUV 4:2:0 has a luma (brightness) value for each pixel, and two chroma (colour) values for each square of 2 x 2 pixels.
A *block* is a row of 16 such squares, one for each lane of `runtime.lanes`.
"""

import math

import numpy as np

from manipkit.runtime.jit import copy_bytes, inline, kernel
from manipkit.runtime.lanes import LANE_COUNT, Lanes, load_rgb, make_permutation, store_bytes
from manipkit.schema.sizes import Size

_BLACK_LUMA = 16
_NEUTRAL_CHROMA = 128

# The BT.601 weights below are in fixed point, with 16 fractional bits. Chroma is computed from the sum of four pixels,
# so it is shifted by two bits more. Each offset includes a half, which makes the shift round to the nearest integer.
_LUMA_SHIFT = 16
_CHROMA_SHIFT = 18
_LUMA_OFFSET = int((_BLACK_LUMA + 0.5) * 2**_LUMA_SHIFT)
_CHROMA_OFFSET = int((_NEUTRAL_CHROMA + 0.5) * 2**_CHROMA_SHIFT)

_BLOCK_WIDTH = 2 * LANE_COUNT
_BLOCK_BYTES = 3 * _BLOCK_WIDTH
# Neighbours often have the same colour. Counting them in different tallies saves each from waiting for the last.
_TALLIES = 2
_TALLY_BYTES = 3 * _TALLIES

_even_lanes = make_permutation(range(0, _BLOCK_WIDTH, 2))
_odd_lanes = make_permutation(range(1, _BLOCK_WIDTH, 2))


class YuvConverter:
    """Converts one camera's images in turn, and counts their colours on the way.

    It uses BT.601 with limited range, which is what decoders assume of an untagged video.

    Attributes:
        planes: (height * 3 // 2, width) uint8, the latest image in the layout of `yuv420p`. It starts black, and is
            overwritten in place.
    """

    def __init__(self, size: Size) -> None:
        width, height = size
        self._size = size
        blocks_a_row = math.ceil(width / _BLOCK_WIDTH)
        self._padded_width = blocks_a_row * _BLOCK_WIDTH
        self._padded_planes = _black_planes(self._padded_width, height)
        self.planes = self._padded_planes if self._padded_width == width else _black_planes(width, height)

        self._latest_rgb = np.zeros((height, 3 * self._padded_width), np.uint8)
        self._image_count = 0
        # A block's colours are counted only when they are replaced, once for each image that has had them.
        self._shown_since = np.zeros((height // 2, blocks_a_row), np.int64)
        self._tallies = np.zeros((_TALLY_BYTES, 256), np.int64)

    def update(self, rgb: np.ndarray) -> None:
        """Convert the next image, which is (height, width, 3) uint8 and C-contiguous, into `planes`."""
        width, height = self._size
        rows = rgb.reshape(height, 3 * width)
        if self._padded_width > width:
            rows = np.zeros_like(self._latest_rgb)
            rows[:, : 3 * width] = rgb.reshape(height, 3 * width)
        luma, chroma = _split(self._padded_planes)
        _convert_changed_blocks(
            rows, self._latest_rgb, luma, chroma, self._image_count, self._shown_since, self._tallies
        )
        self._image_count += 1
        if self._padded_width > width:
            for plane, padded_plane in zip(_split(self.planes), (luma, chroma), strict=True):
                plane[:] = padded_plane[..., : plane.shape[-1]]

    @property
    def histogram(self) -> np.ndarray:
        """(3, 256) how often each RGB channel has had each value, over all images so far."""
        tallies = self._tallies.copy()
        _count_all_blocks(self._latest_rgb, self._image_count - self._shown_since, tallies)
        histogram = tallies.reshape(_TALLIES, 3, 256).sum(axis=0)
        width, height = self._size
        histogram[:, 0] -= (self._padded_width - width) * height * self._image_count
        return histogram


def _black_planes(width: int, height: int) -> np.ndarray:
    planes = np.full((height * 3 // 2, width), _NEUTRAL_CHROMA, np.uint8)
    planes[:height] = _BLACK_LUMA
    return planes


def _split(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """View the (height, width) Y plane, and the (2, height // 2, width // 2) U and V planes."""
    height = len(planes) * 2 // 3
    return planes[:height], planes[height:].reshape(2, height // 2, -1)


@kernel
def _convert_changed_blocks(
    new: np.ndarray,
    old: np.ndarray,
    luma: np.ndarray,
    chroma: np.ndarray,
    image_number: int,
    shown_since: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Update `old`, `luma` and `chroma`, which all describe the old image, to the new image.

    Args:
        new: (height, 3 width) the new RGB image.
        old: (height, 3 width) the old RGB image.
        luma: (height, width) the Y plane.
        chroma: (2, height // 2, width // 2) the U and V planes.
        image_number: The number of images before the new one.
        shown_since: (height // 2, blocks of a row) the number of the image in which each block last changed.
        tallies: The counts to which the colours that are replaced are added.
    """
    row_count, block_count = shown_since.shape
    for row in range(row_count):
        for block in range(block_count):
            start = np.uint32(block * _BLOCK_BYTES)
            new_top = new[2 * row, start:]
            new_bottom = new[2 * row + 1, start:]
            old_top = old[2 * row, start:]
            old_bottom = old[2 * row + 1, start:]
            if not _differ(new_top, old_top) | _differ(new_bottom, old_bottom):
                continue
            _count_block(old, row, block, image_number - shown_since[row, block], tallies)
            shown_since[row, block] = image_number
            copy_bytes(old_top, new_top, _BLOCK_BYTES)
            copy_bytes(old_bottom, new_bottom, _BLOCK_BYTES)

            column = np.uint32(block * _BLOCK_WIDTH)
            top_red_blue, top_green = _convert_row(new_top, luma[2 * row, column:])
            bottom_red_blue, bottom_green = _convert_row(new_bottom, luma[2 * row + 1, column:])
            red = top_red_blue + bottom_red_blue & 0xFFFF
            green = top_green + bottom_green
            blue = top_red_blue + bottom_red_blue >> 16
            u = (-9714 * red - 19070 * green + 28784 * blue + _CHROMA_OFFSET) >> _CHROMA_SHIFT
            v = (28784 * red - 24103 * green - 4681 * blue + _CHROMA_OFFSET) >> _CHROMA_SHIFT
            store_bytes(u, 1, chroma[0, row, column // 2 :])
            store_bytes(v, 1, chroma[1, row, column // 2 :])


@inline
def _differ(new: np.ndarray, old: np.ndarray) -> bool:
    # The loop neither branches nor ends early, so it vectorises.
    differing_bits = np.uint8(0)
    for index in range(_BLOCK_BYTES):
        differing_bits = np.uint8(differing_bits | (new[index] ^ old[index]))
    return bool(differing_bits)


@inline
def _convert_row(rgb: np.ndarray, luma: np.ndarray) -> tuple[Lanes, Lanes]:
    """Write the luma of one row of a block. Give each pair of pixels' sums: red plus blue shifted by 16, and green."""
    left = load_rgb(rgb)
    right = load_rgb(rgb[3 * LANE_COUNT :])
    store_bytes(_luma(left), 1, luma)
    store_bytes(_luma(right), 1, luma[LANE_COUNT:])
    even = _even_lanes(left, right)
    odd = _odd_lanes(left, right)
    return (even & 0xFF00FF) + (odd & 0xFF00FF), (even >> 8 & 255) + (odd >> 8 & 255)


@inline
def _luma(pixels: Lanes) -> Lanes:
    return (16829 * (pixels & 255) + 33039 * (pixels >> 8 & 255) + 6416 * (pixels >> 16) + _LUMA_OFFSET) >> _LUMA_SHIFT


@inline
def _count_block(rgb: np.ndarray, row: int, block: int, times: int, tallies: np.ndarray) -> None:
    for image_row in range(2 * row, 2 * row + 2):
        values = rgb[np.uint32(image_row), np.uint32(block * _BLOCK_BYTES) :]
        for start in range(0, _BLOCK_BYTES, _TALLY_BYTES):
            for tally in range(_TALLY_BYTES):
                tallies[tally, values[np.uint32(start + tally)]] += times


@kernel
def _count_all_blocks(rgb: np.ndarray, times: np.ndarray, tallies: np.ndarray) -> None:
    """Count each block of a (height, 3 width) image as many times as (height // 2, blocks of a row) `times` says."""
    row_count, block_count = times.shape
    for row in range(row_count):
        for block in range(block_count):
            _count_block(rgb, row, block, times[row, block], tallies)
