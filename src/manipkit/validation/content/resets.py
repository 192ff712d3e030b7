"""Finds places where the scene was reset inside an episode. All distances are in standard deviations of the state."""

import math

import numpy as np

from manipkit.validation.content.state_motion import MIN_TREND_FRAMES, StateMotion

# A step of the whole state is a jump if it is longer than this,
_MIN_JUMP = 1
# and more than this many times as long as the steps around it.
_JUMP_RATIO = 3

# One dimension takes part in a jump if it changes by more than this,
_MIN_DIMENSION_JUMP = 0.3
# and more than this many times as much as in the steps around it.
_DIMENSION_JUMP_RATIO = 2

# In a state with few dimensions, one that jumps is enough, if it also travels smoothly in the rest of the episode.
_FEW_DIMENSIONS = 3
_MAX_SMOOTH_STEP = 0.5
_MIN_SMOOTH_TRAVEL = 2

_QUATERNION_DIMENSIONS = 4
_SIGN_FLIP_TOLERANCE = 0.02


def check_resets(motion: StateMotion, is_velocity: np.ndarray) -> None:
    """Report each row where most of the state jumps at once, by far more than it does nearby or on average.

    The dimensions of the (width,) mask `is_velocity` are left out, since a new command may change them at once.
    """
    squared_steps = np.einsum("dt,dt->t", motion.steps, motion.steps)
    jump_rows = _find_jumps(motion, squared_steps)
    jump_rows = jump_rows[~_flips_a_quaternion(motion, jump_rows)]
    has_jumped = _dimensions_that_jump(motion, jump_rows)

    for jump, row in enumerate(jump_rows):
        if _is_reset(motion, row, has_jumped[:, jump], is_velocity):
            found = f"a jump of {math.sqrt(squared_steps[row]):.1f} standard deviations"
            motion.block.report("episode-reset", row, found, "a step like those around it", motion.name)


def _find_jumps(motion: StateMotion, squared_steps: np.ndarray) -> np.ndarray:
    """Find the rows whose step is much longer than both of its neighbours, and than its episode's average step."""
    block = motion.block
    larger_neighbor = np.maximum(squared_steps[:-2], squared_steps[2:])
    threshold = np.maximum(_JUMP_RATIO**2 * larger_neighbor, _MIN_JUMP**2)
    rows = 1 + np.flatnonzero(squared_steps[1:-1] > threshold)

    episodes = block.episode_of(rows)
    lengths = block.lengths[episodes]
    sum_of_other_steps = block.sum_per_episode(squared_steps[:-1])[episodes] - squared_steps[rows]
    is_unusual = squared_steps[rows] > _JUMP_RATIO**2 * (sum_of_other_steps / lengths)
    return rows[is_unusual & (lengths >= MIN_TREND_FRAMES)]


def _neighboring_steps(motion: StateMotion, rows: np.ndarray) -> np.ndarray:
    """Return the (width, rows) size of the step before or after each row's step, whichever is larger."""
    return np.maximum(np.abs(motion.steps[:, rows - 1]), np.abs(motion.steps[:, rows + 1]))


def _flips_a_quaternion(motion: StateMotion, rows: np.ndarray) -> np.ndarray:
    """Tell for each row whether four dimensions merely change sign, which leaves a quaternion's rotation the same."""
    before = motion.state[:, rows - 1]
    after = motion.state[:, rows]
    step_if_negated = np.abs(before + after) * motion.scale
    changes_sign = step_if_negated < _neighboring_steps(motion, rows) + _SIGN_FLIP_TOLERANCE
    return changes_sign.sum(axis=0) >= _QUATERNION_DIMENSIONS


def _dimensions_that_jump(motion: StateMotion, rows: np.ndarray) -> np.ndarray:
    """Return a (width, rows) mask of the dimensions that jump into each row."""
    step_sizes = np.abs(motion.steps[:, rows])
    is_large = step_sizes > _MIN_DIMENSION_JUMP
    is_sudden = step_sizes > _DIMENSION_JUMP_RATIO * _neighboring_steps(motion, rows)
    return is_large & is_sudden


def _is_reset(motion: StateMotion, row: int, has_jumped: np.ndarray, is_velocity: np.ndarray) -> bool:
    """Tell whether enough dimensions jump into `row`, given the (width,) mask of those that do."""
    block = motion.block
    episode = int(block.episode_of(np.array(row)))
    episode_rows = block.rows(episode)
    state = motion.state[:, episode_rows]

    # A dimension that only ever snaps between two values, as a gripper does, says nothing about a reset.
    is_at_an_extreme = (state == state.min(axis=1, keepdims=True)) | (state == state.max(axis=1, keepdims=True))
    is_two_valued = is_at_an_extreme.all(axis=1)
    is_evidence = ~is_two_valued & ~is_velocity & (motion.motion_scale > 0)

    moments = block.moments(motion.name)
    extent = (moments.max[:, episode] - moments.min[:, episode]) * motion.scale.ravel()
    varying_dimensions = (is_evidence & (extent > _MIN_DIMENSION_JUMP)).sum()
    has_jumped = has_jumped & is_evidence
    if has_jumped.sum() > max(varying_dimensions / 2, 1):
        return True
    if varying_dimensions > _FEW_DIMENSIONS:
        return False

    smooth_steps = motion.steps[:, episode_rows].clip(-_MAX_SMOOTH_STEP, _MAX_SMOOTH_STEP)
    travels_smoothly = np.abs(smooth_steps).sum(axis=1) > _MIN_SMOOTH_TRAVEL
    jumps_far = np.abs(motion.steps[:, row]) > _MIN_JUMP
    return bool((has_jumped & travels_smoothly & jumps_far).any())
