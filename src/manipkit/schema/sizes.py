"""Image sizes, and the ways in which users write them."""

import re
from typing import NamedTuple

from manipkit.runtime.errors import UsageError

MAX_IMAGE_SIDE = 4096
"""The greatest width or height of an image, in pixels."""

_MIN_VIDEO_SIDE = 16
_SIZE_PATTERN = r"(?P<width>\d{1,9})(?:\s*[xX\N{MULTIPLICATION SIGN}]\s*(?P<height>\d{1,9}))?"


class Size(NamedTuple):
    """The size of an image in pixels. Note that an image's array has its height first."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def video_size(value: int | str | tuple[int, int]) -> Size:
    """Parse an image size, and check that an H.264 video can have that size.

    Args:
        value: `96` or `"96"` for a square, and otherwise `"320x240"` or `(320, 240)`, with the width first.

    Raises:
        UsageError: If the value is not a size, or a side is odd or out of range.
    """
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(_SIZE_PATTERN, text.strip())
    if not match:
        raise UsageError(f"The size {text!r} is not N or WxH. Give one such as 96 or 320x240.")

    width = int(match["width"])
    height = int(match["height"]) if match["height"] else width
    if not (_is_video_side(width) and _is_video_side(height)):
        raise UsageError(
            f"A video cannot have the size {text}. Give even sides from {_MIN_VIDEO_SIDE} to {MAX_IMAGE_SIDE} pixels."
        )
    return Size(width, height)


def _is_video_side(pixels: int) -> bool:
    return pixels % 2 == 0 and _MIN_VIDEO_SIDE <= pixels <= MAX_IMAGE_SIDE
