"""Depth images as LeRobot stores them: 12-bit codes on a logarithmic scale, in a lossless video."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

CODE_COUNT = 4096
"""The number of distinct depth codes."""

# With a range of 10 m, this shift makes one code 0.7 mm at a depth of half a metre, and 2 mm at two metres.
_SHIFT_M = 0.5


@dataclass(frozen=True)
class DepthScale:
    """The mapping between depths in metres and their codes, `code = round(log(1 + depth / shift) / step)`.

    Code 0 is a depth of 0, which stands for the background.
    """

    farthest_m: float
    """The depth of the largest code."""

    @property
    def _log_step(self) -> float:
        return math.log1p(self.farthest_m / _SHIFT_M) / (CODE_COUNT - 1)

    def codes(self, depth: np.ndarray) -> np.ndarray:
        """Quantise a depth image.

        Args:
            depth: (height, width) depths in metres, from 0 to `farthest_m`.

        Returns:
            (height, width) uint16 codes.
        """
        log_depth = np.log1p(depth / _SHIFT_M)
        return np.rint(log_depth / self._log_step).astype(np.uint16)

    def levels(self) -> np.ndarray:
        """Return the (4096,) depth in metres that each code stands for."""
        log_depths = np.arange(CODE_COUNT) * self._log_step
        return np.expm1(log_depths) * _SHIFT_M

    def info(self) -> dict[str, Any]:
        """Return the keys of a camera's entry in `info.json` by which LeRobot turns codes back into metres."""
        return {
            "is_depth_map": True,
            "depth_unit": "m",
            "video.depth_min": 0.0,
            "video.depth_max": self.farthest_m,
            "video.shift": _SHIFT_M,
            "video.use_log": True,
        }
