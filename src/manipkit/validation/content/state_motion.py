"""Measures how the robot's state moves from row to row, in standard deviations, so that its units do not matter."""

import numpy as np

from manipkit.validation.rows import RowBlock

MOVEMENT_THRESHOLD = 0.5
"""How far a dimension of the state must change to count as moving, in standard deviations."""

MIN_TREND_FRAMES = 8
"""The fewest frames in which the heuristics look for a trend."""

# A dimension is noise if its mean squared step is more than this share of its variance within episodes.
_NOISE_STEP_RATIO = 0.8


def steps_of(block: RowBlock, name: str) -> np.ndarray:
    """Give a feature's (width, rows + 1) steps as `StateMotion.steps` has them, but in the feature's own units."""
    values = block.values[name].astype(np.float32, copy=False)
    steps = np.zeros((len(values), block.total_rows + 1), np.float32)
    np.subtract(values[:, 1:], values[:, :-1], out=steps[:, 1:-1])
    steps[:, block.starts] = 0
    has_invalid_values = np.isnan(block.moments(name).mean).any()
    if has_invalid_values:
        np.nan_to_num(steps, copy=False)
    return steps


class StateMotion:
    """Holds the state of a block of episodes, and the steps between its rows.

    Attributes:
        block: The episodes.
        name: The name of the state's feature.
        state: (width, rows) float32 values, in the feature's units.
        scale: (width, 1) factors that turn those units into standard deviations. A constant dimension has 0.
        steps: (width, rows + 1) changes of the state, in standard deviations. Column t is the step into row t. It is 0
            where an episode starts, where a value is invalid, and in the last column, which pads the end.
        motion_scale: (width,) factors like `scale`, which are also 0 for the dimensions that are only noise.
    """

    def __init__(self, block: RowBlock, name: str, steps: np.ndarray) -> None:
        """Take over the result of `steps_of`, which is scaled in place."""
        self.block = block
        self.name = name
        self.state = block.values[name].astype(np.float32, copy=False)
        self.scale = block.inverse_std(name)
        self.steps = steps
        self.steps *= self.scale
        self.motion_scale = self._scale_without_noise()

    def _scale_without_noise(self) -> np.ndarray:
        # The flicker of an idle joint's encoder, or a force reading, spans its whole deviation at every step.
        scaled_std = self.block.moments(self.name).std * self.scale
        squared_deviations = np.nansum(scaled_std**2 * self.block.lengths, axis=1)
        squared_steps = np.einsum("dt,dt->d", self.steps, self.steps)
        is_noise = squared_steps > _NOISE_STEP_RATIO * squared_deviations

        scale = self.scale.ravel()
        if is_noise[scale > 0].all():
            return scale  # Nothing would be left to judge the motion by.
        return np.where(is_noise, 0, scale)
