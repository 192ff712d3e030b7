"""Depth as LeRobot stores it: 12-bit codes on a logarithmic scale, in a lossless video."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

CODES = 4096
_SHIFT_M = 0.5  # With a range of 10 m, a code is then 0.7 mm at half a metre, and 2 mm at two.


@dataclass(frozen=True)
class DepthScale:
    """Code 0 is a depth of 0, which stands for the background."""

    farthest_m: float

    @property
    def _step(self) -> float:
        return math.log1p(self.farthest_m / _SHIFT_M) / (CODES - 1)

    def codes(self, depth: np.ndarray) -> np.ndarray:
        return np.rint(np.log1p(depth / _SHIFT_M) / self._step).astype(np.uint16)

    def levels(self) -> np.ndarray:
        """The depth of each code."""
        return np.expm1(np.arange(CODES) * self._step) * _SHIFT_M

    def info(self) -> dict[str, Any]:
        scale = {"depth_min": 0.0, "depth_max": self.farthest_m, "shift": _SHIFT_M, "use_log": True}
        return {"is_depth_map": True, "depth_unit": "m", **{f"video.{key}": value for key, value in scale.items()}}
