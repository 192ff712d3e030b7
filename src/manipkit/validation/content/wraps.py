"""Finds readings that wrap around, as an encoder's does when its joint passes the seam between its two ends."""

import math

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.rows import RowBlock

# A full turn in radians, in degrees, from -100 to 100, and in the steps of a 12-bit encoder.
_FULL_TURNS = np.array([math.tau, 360, 200, 4096])
_TURN_TOLERANCE = 0.08
# A wrap crosses nearly all of its episode's range in one step, while the steps around it are small.
_LEAST_SHARE_OF_RANGE = 0.8
_MOST_NEIGHBOR_SHARE = 0.25
_MOST_MEAN_STEP = 0.1
# An unfamiliar period is believed only if the joint travels this share of it between the jumps.
_LEAST_TRAVEL = 0.5


def may_wrap(block: RowBlock, name: str) -> bool:
    """Tell cheaply whether a feature spans a full turn in some episode."""
    moments = block.moments(name)
    return bool(_is_full_turn(moments.max - moments.min).any())


def find_wraps(block: RowBlock, name: str, steps: np.ndarray, is_joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the steps in which a value of a feature wraps.

    Args:
        block: The episodes.
        name: The feature.
        steps: (width, rows + 1) the change into each row, which is 0 at an episode's start and in the last column.
        is_joint: (width,) which values are known to be positions, which cannot jump.

    Returns:
        The (wraps,) place in the feature and the (wraps,) row of each wrap.
    """
    moments = block.moments(name)
    largest = np.maximum(np.maximum.reduceat(steps, block.starts, 1), -np.minimum.reduceat(steps, block.starts, 1))
    ranges = moments.max - moments.min
    is_suspect = (largest > _LEAST_SHARE_OF_RANGE * ranges) & (ranges > 0)
    is_suspect &= is_joint[:, None] | _is_full_turn(largest)
    if not is_suspect.any():
        return np.zeros(0, int), np.zeros(0, int)

    thresholds = np.where(is_suspect, _LEAST_SHARE_OF_RANGE * ranges, np.inf).astype(np.float32)
    sizes = np.abs(steps[:, :-1])
    is_jump = sizes > block.repeat_per_row(thresholds)
    travel = block.sum_per_episode(np.where(is_jump, 0, sizes))
    places, rows = np.nonzero(is_jump)
    episodes = block.episode_of(rows)

    jumps = steps[places, rows]
    neighbors = np.stack([steps[places, rows - 1], steps[places, rows + 1]]) / jumps
    is_calm = (np.abs(neighbors) < _MOST_NEIGHBOR_SHARE).all(axis=0)
    # A joint that rests on the seam jumps to and fro.
    is_familiar = _is_full_turn(np.abs(jumps)) & (is_calm | (np.abs(neighbors.sum(axis=0) + 1) < _TURN_TOLERANCE))
    is_familiar &= travel[places, episodes] > 0  # A switch between two values has no travel.
    # A joint goes on the way that it went, which is against the jump.
    goes_on = is_calm & (neighbors < 0).all(axis=0) & (travel[places, episodes] > _LEAST_TRAVEL * np.abs(jumps))
    is_alone = is_jump[:, rows].sum(axis=0) == 1
    is_smooth = travel[places, episodes] / block.lengths[episodes] < _MOST_MEAN_STEP * np.abs(jumps)
    is_wrap = is_smooth & (is_familiar | (goes_on & is_alone & is_joint[places]))
    return places[is_wrap], rows[is_wrap]


def report_wraps(block: RowBlock, name: str, names: list[str], places: np.ndarray, rows: np.ndarray) -> None:
    """Report the result of `find_wraps` as one fault for each of the values with these `names`."""
    for place in np.unique(places).tolist():
        own_rows = rows[places == place]
        row = own_rows[0]
        before, after = block.values[name][place, row - 1 : row + 1]
        episodes = block.episode_indices[block.episode_of(own_rows)]
        found = f"{names[place]} jumping from {before:.4g} to {after:.4g}"
        fault = Fault("joint-wraps", found, "a small step", None, episodes[0], block.frames[row], name, len(own_rows))
        fault.episodes = episodes
        fault.dimensions = [names[place]]
        block.findings.add_fault(fault)


def _is_full_turn(sizes: np.ndarray) -> np.ndarray:
    return (np.abs(sizes[..., None] / _FULL_TURNS - 1) < _TURN_TOLERANCE).any(axis=-1)
