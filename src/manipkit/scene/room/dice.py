"""Random draws that fade to fixed values as the scale of the randomisation falls to 0."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")
Color = tuple[float, float, float]


class Dice:
    """A seeded source of draws. Each draw takes as many random numbers at any scale."""

    def __init__(self, seed: int, scale: float) -> None:
        # A room takes hundreds of single draws, at which Python's generator is far faster than NumPy's.
        self._random = random.Random(seed).random
        self._scale = scale

    def between(self, low: float, high: float) -> float:
        """Draw from a range, whose middle is the value at the scale 0."""
        return low + (high - low) * (0.5 + self._scale * (self._random() - 0.5))

    def around_zero(self, width: float) -> float:
        """Draw from -width to width."""
        return self.between(-width, width)

    def one_of(self, options: Sequence[T], share: float = 1.0) -> T:
        """Pick any option in this share of the draws at the scale 1, and otherwise the first."""
        index = int(self._random() * len(options))
        return options[index if self._random() < self._scale * share else 0]

    def any_of(self, options: Sequence[T]) -> T:
        """Pick any option at any scale. This is for the variety within one room."""
        return options[int(self._random() * len(options))]

    def near(self, color: Color, width: float) -> Color:
        """Vary a colour's brightness by up to the share `width`, and each channel by a quarter of that."""
        brightness = 1 + self.around_zero(width)
        red, green, blue = (min(value * (brightness + self.around_zero(width / 4)), 1.0) for value in color)
        return red, green, blue
