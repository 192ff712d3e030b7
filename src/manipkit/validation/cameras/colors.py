"""Compares a camera's stated statistics with its decoded frames. All colours are RGB, on a scale of 0 to 1."""

from typing import NamedTuple

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.stats import Stats
from manipkit.runtime.findings import Fault
from manipkit.validation.cameras.summaries import ColorMoments
from manipkit.validation.stated_stats import StatedStats

# This allows for compression, and for the writer having sampled frames.
_TOLERANCE = 0.04
# Red and blue count as swapped if the mean is off by this much, and swapping them divides the error by this much.
_MIN_SWAP_ERROR = 0.02
_SWAP_IMPROVEMENT = 3
# Images that vary more than this cannot have a stated deviation of 0.
_MAX_STD_STATED_AS_ZERO = 0.01
_STANDARD_ERRORS = 3
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


class _Color(NamedTuple):
    """Holds the (3,) mean and standard deviation of the colour channels."""

    mean: np.ndarray
    std: np.ndarray


def episode_faults(
    camera: str, colors: dict[int, ColorMoments], episode_indices: np.ndarray, stated: StatedStats
) -> list[Fault]:
    """Compare each episode's stated statistics with its frames.

    Args:
        camera: The name of the camera's feature.
        colors: The decoded colour of some episodes, by their table row.
        episode_indices: (table rows,) the index of each episode.
        stated: The dataset's statistics.
    """
    stats = stated.per_episode.get(camera)
    if stats is None or len(stats["mean"]) != 3:
        return []
    faults = []
    for table_row, color in colors.items():
        decoded = _from_moments(color.mean, color.mean_square)
        fault = _compare(_stated_color(stats, table_row), decoded, float(color.uncertainty.max()))
        if fault is not None:
            fault.code = stated.per_episode_code(fault.code)
            fault.file = stated.per_episode_file
            fault.episode = episode_indices[table_row]
            fault.feature = camera
            faults.append(fault)
    return faults


def overall_fault(
    camera: str, colors: dict[int, ColorMoments], lengths: np.ndarray, stated: StatedStats
) -> Fault | None:
    """Compare a camera's overall statistics with its frames, unless an episode has shown red and blue swapped.

    Args:
        camera: The name of the camera's feature.
        colors: The decoded colour of some episodes, by their table row.
        lengths: (table rows,) the number of frames in each episode.
        stated: The dataset's statistics.
    """
    is_swapped = any(fault.code == "camera-colours" and fault.feature == camera for fault in stated.pending_faults)
    if camera not in stated.overall or is_swapped:
        return None

    sampled_lengths = lengths[list(colors)]
    weights = sampled_lengths / sampled_lengths.sum()
    # Each of these is (3, episodes).
    means, mean_squares, uncertainties = np.array(list(colors.values())).transpose(1, 2, 0)
    decoded = _from_moments(means @ weights, mean_squares @ weights)
    # The episodes' sampling errors are independent, so they add in quadrature.
    uncertainty = np.linalg.norm(uncertainties * weights, axis=1).max()
    # A few episodes may happen to differ from the rest.
    unseen_share = 1 - len(colors) / len(lengths)
    uncertainty += _STANDARD_ERRORS * means.std(axis=1).max() * np.sqrt(unseen_share / len(colors))

    fault = _compare(_stated_color(stated.overall[camera], column=0), decoded, uncertainty)
    if fault is not None:
        fault.file = lerobot.STATS_PATH
    return fault


def _stated_color(stats: Stats, column: int) -> _Color:
    return _Color(stats["mean"][:, column], stats["std"][:, column])


def _from_moments(mean: np.ndarray, mean_square: np.ndarray) -> _Color:
    return _Color(mean, np.sqrt(np.maximum(mean_square - mean**2, 0)))


def _compare(stated: _Color, decoded: _Color, uncertainty: float) -> Fault | None:
    mean_error = np.abs(stated.mean - decoded.mean).max()
    swapped_mean_error = np.abs(stated.mean[::-1] - decoded.mean).max()
    if mean_error > _MIN_SWAP_ERROR + uncertainty and swapped_mean_error < mean_error / _SWAP_IMPROVEMENT:
        found = f"a mean colour of {decoded.mean.round(3)}"
        return Fault("camera-colours", found, f"the stated {stated.mean.round(3)}")
    if mean_error > _TOLERANCE + uncertainty:
        return Fault("stats-image", f"mean {stated.mean.round(3)}", f"about {decoded.mean.round(3)}")

    # Video keeps colour at half the resolution. Where colour changes from pixel to pixel, every channel then varies as
    # much as the brightness does: a channel that varied more is evened out, and one that varied less gains variance.
    lowest_std = stated.std.min()
    highest_std = np.maximum(stated.std, _LUMA_WEIGHTS @ stated.std)
    std_error = np.maximum(decoded.std - highest_std, lowest_std - decoded.std).max()
    is_wrongly_zero = (stated.std <= 0).all() and (decoded.std > _MAX_STD_STATED_AS_ZERO).any()
    if std_error > _TOLERANCE + uncertainty or is_wrongly_zero:
        return Fault("stats-image", f"std {stated.std.round(3)}", f"about {decoded.std.round(3)}")
    return None
