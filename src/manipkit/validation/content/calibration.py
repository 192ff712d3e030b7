"""Finds joints whose readings follow their targets, but in the wrong place, with the wrong sign or from another zero.

Distances are shares of `Joints.scale`.
"""

import numpy as np

from manipkit.validation.content.joints import Joints, root_mean_square
from manipkit.validation.content.two_arms import TwoArms

_LEAST_ERROR = 0.1
# Another reading, or the mirrored one, must fit the target this many times as well as its own does.
_BETTER_FIT = 2.5
_MIRRORED_CORRELATION = -0.6
_SURELY_MIRRORED_CORRELATION = -0.85

# An offset is the least error on one side, in all but this share of an episode.
_SHARE_OF_EXCEPTIONS = 0.25
_LEAST_COMMON_OFFSET = 0.17
# A load bends a soft arm, and does so for a whole episode if the joint is waiting.
_LEAST_LONE_OFFSET = 0.25
_LEAST_OFFSET_OF_WAITING_JOINT = 0.8
# A hobby servo sags by about 4 degrees, however small its motions are. This is a share of the joints' large positions.
_SAG = 0.04
_LARGE_QUANTILE = 0.8
_LONE_SAG_FACTOR = 1.75
_OPENING_POINTS = 3
_MOST_SHARE_CLOSING = 0.85

# These are in deviations of a joint over all episodes.
_FAR_FROM_USUAL = 3
_NEAR_USUAL = 1.5
_FEWEST_EPISODES_TO_COMPARE = 3


def swapped_places(joints: Joints) -> np.ndarray:
    """Give the (joints, episodes) place of the reading that follows each target, or -1 if that is no other joint's."""
    places = np.full(joints.moves.shape, -1)
    is_off = joints.rms_error > _LEAST_ERROR * joints.scale
    episodes = np.flatnonzero(is_off.sum(axis=0) >= 2)
    targets = joints.target.points[:, episodes].transpose(1, 0, 2).astype(float)
    readings = joints.reading.points[:, episodes].transpose(1, 0, 2).astype(float)

    # This is (episodes, targets, readings).
    squared_errors = -2 / targets.shape[2] * targets @ readings.transpose(0, 2, 1)
    squared_errors += root_mean_square(targets)[:, :, None] ** 2 + root_mean_square(readings)[:, None] ** 2
    best = squared_errors.argmin(axis=2)
    own_errors = joints.rms_error[:, episodes].T
    fits_another = (_BETTER_FIT**2 * squared_errors.min(axis=2) < own_errors**2) & is_off[:, episodes].T
    # By chance one joint may move like another. In a swap, that other joint is out of its place too.
    is_swapped = fits_another & np.take_along_axis(fits_another, best, axis=1)
    is_swapped &= np.take_along_axis(best, best, axis=1) != best
    is_swapped &= (np.take_along_axis(best, best, axis=1) == np.arange(best.shape[1])) | (
        fits_another.sum(axis=1, keepdims=True) > 2
    )
    places[:, episodes] = np.where(is_swapped, best, -1).T
    return np.where(places >= 0, places, _swapped_in_both(joints))


def _swapped_in_both(joints: Joints) -> np.ndarray:
    """Find the episodes in which two joints lie in each other's usual range, and give their places as above."""
    means = joints.reading.moments.mean
    places = np.full(means.shape, -1)
    if means.shape[1] < _FEWEST_EPISODES_TO_COMPARE:
        return places
    # A median that is one of the values stays with one of two equal groups.
    usual = np.quantile(means, 0.5, axis=1, method="lower")
    spread = np.median(np.abs(means - usual[:, None]), axis=1) + np.median(joints.reading.moments.std, axis=1)
    spread = np.maximum(spread, _LEAST_ERROR * joints.scale[:, 0])
    distances = np.abs(means - usual[:, None]) / spread[:, None]
    twins = TwoArms(joints.pairs.names).twins

    for episode in np.flatnonzero(
        (distances > _FAR_FROM_USUAL).any(axis=0) & ((distances > _NEAR_USUAL).sum(axis=0) == 2)
    ):
        one, other = np.flatnonzero(distances[:, episode] > _NEAR_USUAL)
        crossed = np.abs(means[[other, one], episode] - usual[[one, other]]) / spread[[one, other]]
        if twins[one] != other and (crossed < _NEAR_USUAL / 2).all():  # Two arms may take turns.
            places[[one, other], episode] = other, one
    return places


def is_mirrored(joints: Joints) -> np.ndarray:
    """Find the (joints, episodes) readings that move against their targets."""
    is_against = (joints.correlation < _MIRRORED_CORRELATION) & joints.moves_as_far
    is_sure = is_against & joints.works & (joints.correlation < _SURELY_MIRRORED_CORRELATION)

    # The motion of a joint that hardly moves says little, but a wrong sign also puts it on the other side of zero.
    sums = root_mean_square(joints.target.points + joints.reading.points)
    is_opposite = (_BETTER_FIT * sums < joints.rms_error) & (joints.rms_error > _LEAST_ERROR * joints.scale)
    is_sure |= is_opposite & (joints.correlation < 0) & joints.moves

    is_usual = 2 * (is_sure | (is_against & joints.moves)).sum(axis=1) > np.maximum(joints.moves.sum(axis=1), 1)
    return (is_sure | (is_usual[:, None] & ((joints.correlation < 0) | is_opposite))) & ~joints.is_switched[:, None]


def offsets(joints: Joints) -> np.ndarray:
    """Give the (joints, episodes) amount by which a target stays above its reading, or 0 where that is ordinary."""
    errors = joints.errors
    points = errors.shape[2]
    medians = np.zeros(joints.moves.shape)
    lasting = np.zeros(joints.moves.shape)
    joint, episode = np.nonzero(np.abs(errors.mean(axis=2)) > _LEAST_COMMON_OFFSET / 4 * joints.scale)
    ordered = np.sort(errors[joint, episode], axis=1)
    medians[joint, episode] = ordered[:, points // 2]
    # Fingers that hold something are kept from their target, but seldom from start to end.
    exceptions = np.where(joints.is_gripper[joint], points // 20, int(_SHARE_OF_EXCEPTIONS * points))
    series = np.arange(len(joint))
    lasting[joint, episode] = np.maximum(ordered[series, exceptions], -ordered[series, points - 1 - exceptions]).clip(0)
    lasting /= joints.scale

    follows = (joints.correlation > -_MIRRORED_CORRELATION) & joints.moves_as_far
    is_position = ~joints.is_switched & (2 * (follows & joints.moves).sum(axis=1) >= joints.moves.sum(axis=1))
    is_offset = lasting > np.where(joints.works & follows, _LEAST_LONE_OFFSET, _LEAST_OFFSET_OF_WAITING_JOINT)
    is_offset &= follows | ~joints.is_gripper[:, None]

    usual = np.median(medians, axis=1, keepdims=True) / joints.scale
    is_common = (np.abs(usual) > _LEAST_COMMON_OFFSET) & (np.median(lasting, axis=1, keepdims=True) > np.abs(usual) / 2)
    is_common &= follows.mean(axis=1, keepdims=True) >= 0.5
    is_offset |= is_common & (medians * usual > 0)

    # A load, such as a stiff door, comes later. A wrong zero is there from the start.
    opening = (errors[..., :_OPENING_POINTS] * np.sign(medians)[..., None]).min(axis=2)
    extents = np.abs(joints.reading.points).max(axis=(1, 2))
    sag = _SAG * np.quantile(extents, _LARGE_QUANTILE, method="lower")
    is_from_start = opening > np.maximum(np.abs(medians) / 2, sag)
    is_usually_so = is_common & (is_from_start.mean(axis=1, keepdims=True) > 0.5)
    is_offset &= is_usually_so | (is_from_start & (opening > _LONE_SAG_FACTOR * sag))
    # A target that stays ahead of a reading that keeps moving towards it is only a lag.
    joint, episode = np.nonzero(is_offset)
    is_closing = np.diff(joints.reading.points[joint, episode]) * medians[joint, episode, None] > 0
    is_offset[joint, episode] = is_closing.mean(axis=1) < _MOST_SHARE_CLOSING
    return np.where(is_offset & is_position[:, None], medians, 0)
