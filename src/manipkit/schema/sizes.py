"""Picture sizes."""

import re
from typing import NamedTuple

from manipkit.runtime.errors import UsageError

LARGEST = 4096


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def video_size(value: int | str | tuple[int, int]) -> Size:
    """Read N, "N", "WxH" or (W, H) as a size that H.264 can hold."""
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"(\d{1,9})(?:\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d{1,9}))?", text.strip())
    if not match:
        raise UsageError(f"The size {text!r} is not N or WxH. Give one such as 96 or 320x240.")
    size = Size(int(match[1]), int(match[2] or match[1]))
    if any(side % 2 or not 16 <= side <= LARGEST for side in size):
        raise UsageError(f"The size {text} cannot be a video. Give even sides from 16 to {LARGEST}.")
    return size
