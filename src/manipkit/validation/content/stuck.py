"""Finds readings that stand still while their targets move: at a joint's limit, in one joint, or in the whole state.

Distances are shares of a scale of `Joints`. Each function that finds something gives a (joints, episodes) mask.
"""

import numpy as np

from manipkit.validation.content.joints import Joints
from manipkit.validation.content.pairing import is_named_as_velocity
from manipkit.validation.content.two_arms import TwoArms

# A reading that varies by less than this share of its target's deviation only flickers.
_FLICKER = 0.03
_LEAST_COMMANDED_MOTION = 0.3
_LEAST_STALL_S = 1.0
_LONGEST_RESPONSE_S = 0.4
_FAR_FROM_TARGET = 0.5
_LEAST_ROOM = 0.15

_NEAR_EXTREME = 0.01
_BEYOND_LIMIT = 0.25
_LEAST_SHARE_BEYOND_LIMIT = 0.12
# In one episode, something may have been in the way. A limit shows in several, or for long.
_LEAST_SHARE_OF_EPISODES = 0.25
_LONG_SHARE_BEYOND_LIMIT = 0.4
_LEAST_SHARE_SATURATED = 0.35
_WORKING_SPEED_PER_S = 0.25


def is_constant(joints: Joints) -> np.ndarray:
    """Find the readings that stay the same for a whole episode, while their targets clearly move."""
    target = joints.target.moments
    usual_ranges = np.median(target.max - target.min, axis=1, keepdims=True)
    never_moves = (joints.reading.moments.std == 0).all(axis=1, keepdims=True) & (usual_ranges > 0.1 * joints.scale)
    is_commanded = target.max - target.min > _LEAST_COMMANDED_MOTION * joints.scale
    # A switch between open and closed is not in the reading's unit.
    deviations = joints.reading.moments.std
    expected = np.where(joints.is_switched[:, None], deviations.max(axis=1, keepdims=True), target.std)
    is_still = deviations <= _FLICKER * expected
    # Fingers that hold something from start to end are pressed on one side only.
    is_holding = joints.is_gripper[:, None] & (joints.reading.moments.std > 0) & _is_one_sided(joints.errors)
    return is_still & (is_commanded | never_moves) & ~is_holding


def stalls(joints: Joints) -> tuple[np.ndarray, np.ndarray]:
    """Find the readings that stop for a part of an episode, in a way that no obstacle explains.

    Returns:
        A mask of them, and a mask of those among them that no limit of the joint explains either.
    """
    scale = joints.own_scale
    is_unchanged = joints.reading.points[..., 1:] == joints.reading.points[..., :-1]
    is_suspect = is_unchanged.any(axis=2) & (np.abs(joints.errors).max(axis=2) > _LEAST_COMMANDED_MOTION * scale)
    joint, episode = np.nonzero(is_suspect)
    errors = joints.errors[joint, episode] / scale[joint]
    in_stall, is_long = _worst_stalls(joints, is_unchanged[joint, episode], errors, episode)

    # An obstacle stops a joint on one side only, and lets it go before the episode ends.
    frames = joints.sketch.frames[episode]
    last_frames = np.where(in_stall, frames, 0).max(axis=1, keepdims=True)
    had_time_to_answer = frames <= last_frames - _LONGEST_RESPONSE_S * joints.sketch.fps
    # Fingers may hold something until the episode ends, just as they are told to let go.
    lasts_to_end = in_stall[:, -1] & ~joints.is_gripper[joint]
    is_unanswered = in_stall & (had_time_to_answer | lasts_to_end[:, None])
    highest = np.where(is_unanswered, errors, -np.inf).max(axis=1)
    lowest = np.where(is_unanswered, errors, np.inf).min(axis=1)
    is_passed = np.minimum(highest, -lowest) > _LEAST_COMMANDED_MOTION / 2 * (joints.scale / scale)[joint, 0]
    never_ends = lasts_to_end & (highest - lowest > _FAR_FROM_TARGET)
    ends_far = never_ends & (np.abs(errors[:, -1]) > _FAR_FROM_TARGET)

    # A limit lies at the same place in every episode, and no reading gets beyond it.
    moments = joints.reading.moments
    stalled_at = joints.reading.points[joint, episode, in_stall.argmax(axis=1)]
    room = np.minimum(moments.max.max(axis=1)[joint] - stalled_at, stalled_at - moments.min.min(axis=1)[joint])
    is_short_of_limit = (never_ends | is_passed) & (room > _LEAST_ROOM * scale[joint, 0])

    found = np.zeros((2, *is_suspect.shape), bool)
    found[:, joint, episode] = is_long & np.stack([is_passed | ends_far | is_short_of_limit, is_short_of_limit])
    return found[0], found[1]


def all_stall(joints: Joints) -> np.ndarray:
    """Find the (episodes,) in which no reading changes for a second or more, while the arm's targets move away."""
    is_unchanged = (joints.reading.points[..., 1:] == joints.reading.points[..., :-1]).all(axis=0)
    episodes = np.flatnonzero(is_unchanged.any(axis=1))
    errors = np.abs(joints.errors[:, episodes]) / joints.scale[..., None]
    largest_errors = errors[~joints.is_gripper].max(axis=0, initial=0)
    in_stall, is_long = _worst_stalls(joints, is_unchanged[episodes], largest_errors, episodes)
    growth = largest_errors - np.where(in_stall, largest_errors, np.inf).min(axis=1, keepdims=True)
    # A command that changes in one step is far from the state for a moment, until the robot responds.
    far_frames = (in_stall & (growth > _FAR_FROM_TARGET)).mean(axis=1) * joints.sketch.lengths[episodes]

    found = np.zeros(len(is_unchanged), bool)
    found[episodes] = is_long & (far_frames >= _LONGEST_RESPONSE_S * joints.sketch.fps)
    return found


def share_at_limit(joints: Joints) -> np.ndarray:
    """Give the (joints, episodes) share of the time that a joint spends at a limit, or 0 where that is ordinary."""
    shares = np.maximum(_share_held_back(joints), _share_saturated(joints))
    shares[joints.is_gripper] = 0
    return shares


def _share_held_back(joints: Joints) -> np.ndarray:
    """Measure how long a reading stays at its extreme while its target lies well beyond that."""
    reading = joints.reading
    scale = joints.own_scale[..., None]
    shares = np.zeros(joints.moves.shape)
    for side, extremes in ((1, reading.moments.max), (-1, reading.moments.min)):
        overshoots = side * ((joints.target.moments.max if side > 0 else joints.target.moments.min) - extremes)
        joint, episode = np.nonzero(overshoots > _BEYOND_LIMIT * joints.own_scale)
        distances = np.abs(reading.points[joint, episode] - extremes[joint, episode, None])
        is_at_extreme = distances <= _NEAR_EXTREME * scale[joint, 0]
        errors = side * joints.errors[joint, episode] / scale[joint, 0]
        # With an offset, the target lies as far beyond the reading wherever that is.
        free_errors = np.where(is_at_extreme, 0, errors).sum(axis=1) / np.maximum((~is_at_extreme).sum(axis=1), 1)
        is_beyond = (errors > _BEYOND_LIMIT + free_errors.clip(0)[:, None]) & (errors > 2 * free_errors[:, None])
        # A reading that never moves is at a limit only if that is where it stops in the other episodes too.
        overall = (side * extremes).max(axis=1)
        is_limit = ~is_at_extreme.all(axis=1) | (
            (overall[joint] - side * extremes[joint, episode] <= _NEAR_EXTREME * scale[joint, 0, 0])
            & joints.moves_as_far[joint].any(axis=1)
        )
        shares[joint, episode] += (is_at_extreme & is_beyond).mean(axis=1) * is_limit

    is_held = shares >= _LEAST_SHARE_BEYOND_LIMIT
    is_common = is_held.sum(axis=1, keepdims=True) >= max(_LEAST_SHARE_OF_EPISODES * is_held.shape[1], 2)
    return np.where((is_held & is_common) | (shares >= _LONG_SHARE_BEYOND_LIMIT), shares, 0)


def _share_saturated(joints: Joints) -> np.ndarray:
    """Measure how long a target is cut off at the end of its range while the rest of its arm works."""
    target = joints.target
    low = target.moments.min.min(axis=1).astype(np.float32)[:, None, None]
    high = target.moments.max.max(axis=1).astype(np.float32)[:, None, None]
    is_cut_off = ((target.points == low) | (target.points == high))[..., 1:]
    shares = np.zeros(joints.moves.shape)
    is_suspect = (is_cut_off.mean(axis=(1, 2)) > _LEAST_SHARE_SATURATED / 3) & (joints.works.mean(axis=1) > 0.5)
    # A velocity is at the end of its range whenever it is zero.
    suspects = np.flatnonzero(is_suspect & ~joints.is_gripper & ~is_named_as_velocity(joints.pairs.names))
    if len(suspects) == 0:
        return shares

    seconds = np.maximum(np.diff(joints.sketch.frames), 1) / joints.sketch.fps
    is_fast = np.abs(np.diff(target.points)) > _WORKING_SPEED_PER_S * joints.scale[..., None] * seconds
    arms = TwoArms(joints.pairs.names)
    for joint in suspects:
        is_working = is_fast[arms.seen_by(joints.pairs.names[joint]) & ~joints.is_gripper].any(axis=0)
        counts = (is_cut_off[joint] & is_working).sum(axis=1)
        if counts.sum() > _LEAST_SHARE_SATURATED * is_working.sum():
            shares[joint] = counts / np.maximum(is_working.sum(axis=1), 1)
    return shares


def _worst_stalls(
    joints: Joints, is_unchanged: np.ndarray, errors: np.ndarray, episodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the run of unchanged readings in which each of some series has its largest error.

    Args:
        joints: The joints.
        is_unchanged: (series, points - 1) whether each reading equals the one before.
        errors: (series, points) the error at each point.
        episodes: (series,) the episode of each series.

    Returns:
        A (series, points) mask of the runs, and a (series,) mask of those that last long enough to be stalls.
    """
    runs = np.pad((~is_unchanged).cumsum(axis=1), ((0, 0), (1, 0)))
    is_repeat = np.pad(is_unchanged, ((0, 0), (1, 0)))
    worst_points = np.where(is_repeat, np.abs(errors), -1).argmax(axis=1)
    in_run = runs == np.take_along_axis(runs, worst_points[:, None], axis=1)
    frames = joints.sketch.frames[episodes]
    spans = np.where(in_run, frames, 0).max(axis=1) - np.where(in_run, frames, np.inf).min(axis=1)
    return in_run, spans >= _LEAST_STALL_S * joints.sketch.fps


def _is_one_sided(errors: np.ndarray) -> np.ndarray:
    return errors.min(axis=-1) * errors.max(axis=-1) >= 0
