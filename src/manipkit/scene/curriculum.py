"""Widens the randomisation as a policy learns."""

import collections
from collections.abc import Iterable

LEVELS = (0.05, 0.15, 0.35, 0.65, 1.0)
"""The values that `dr_scale` takes in turn."""


class Curriculum:
    """Moves to the next `dr_scale` once a share `threshold` of the last `window` episodes at this one succeeded.

    Attributes:
        level: The index of the present scale in `LEVELS`.
    """

    def __init__(self, threshold: float = 0.7, window: int = 200, level: int = 0) -> None:
        self.level = level
        self._threshold = threshold
        self._recent_successes = collections.deque[bool](maxlen=window)

    @property
    def scale(self) -> float:
        """The `dr_scale` for new episodes."""
        return LEVELS[self.level]

    def update(self, successes: Iterable[bool], scales: Iterable[float]) -> float:
        """Count finished episodes, and return the scale for new ones.

        Args:
            successes: Whether each episode succeeded.
            scales: The scale at which each began. Those that began at another level are not counted.
        """
        recent = self._recent_successes
        for success, scale in zip(successes, scales, strict=True):
            if scale == self.scale:
                recent.append(bool(success))
        has_mastered_level = len(recent) == recent.maxlen and sum(recent) >= self._threshold * len(recent)
        if has_mastered_level and self.level + 1 < len(LEVELS):
            self.level += 1
            recent.clear()
        return self.scale
