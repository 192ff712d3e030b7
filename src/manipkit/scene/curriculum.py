"""Widens the randomisation as a policy learns."""

import collections
from collections.abc import Iterable

LEVELS = (0.05, 0.15, 0.35, 0.65, 1.0)


class Curriculum:
    """Moves to the next scale once `threshold` of the last `window` episodes at this one succeeded."""

    def __init__(self, threshold: float = 0.7, window: int = 200, level: int = 0) -> None:
        self.level, self._threshold = level, threshold
        self._recent = collections.deque[bool](maxlen=window)

    @property
    def scale(self) -> float:
        return LEVELS[self.level]

    def update(self, successes: Iterable[bool], scales: Iterable[float]) -> float:
        """Takes finished episodes, with the scale at which each began, and returns the scale for new ones."""
        self._recent.extend(
            bool(success) for success, scale in zip(successes, scales, strict=True) if scale == self.scale
        )
        is_full = len(self._recent) == self._recent.maxlen
        if is_full and sum(self._recent) >= self._threshold * len(self._recent) and self.level + 1 < len(LEVELS):
            self.level += 1
            self._recent.clear()
        return self.scale
