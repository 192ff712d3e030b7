"""Plots a feature over an episode, with a cursor at the frame on show."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from manipkit.datasets.reader.dataset import Dataset
from manipkit.viewer import markup
from manipkit.viewer.page import Page

# This palette alternates a dark and a light shade of each hue. The dark shades are used first.
_PALETTE = [to_hex(colormaps["tab20"](index)) for index in range(20)]
_COLORS = _PALETTE[0::2] + _PALETTE[1::2]
_MAX_DIMENSIONS = len(_COLORS)
_SVG_SIDE = 1000
_MAX_BINS = 1000


class FeaturePlot:
    """A line chart of the first 20 dimensions of a feature, and a legend with their values at the current frame.

    Attributes:
        feature: The feature's name in the dataset.
    """

    def __init__(self, page: Page, dataset: Dataset, role: str, feature: str) -> None:
        """Add an empty chart to the panel. `role` is `state` or `action`, and names the chart's HTML elements."""
        self.feature = feature
        self._role = role
        self._labels = dataset.info.features[feature].dimension_names(_MAX_DIMENSIONS)
        self._chart = page.gui.add_html("")
        self._legend = page.gui.add_html("")

    def show_episode(self, values: np.ndarray | None) -> None:
        """Draw the lines of an episode.

        Args:
            values: (frames, dimensions) values, or None if they could not be read. A value that is not finite leaves
                a gap in its line.
        """
        if values is None:
            values = np.full((1, 1), np.nan)
        self._values = values[:, :_MAX_DIMENSIONS]

        low, high = _finite_range(self._values)
        span = high - low if high > low else 1
        with np.errstate(all="ignore"):
            svg_y = _SVG_SIDE * (high - self._values) / span
        paths = [_svg_path(line) for line in svg_y.T]
        lines = zip(_COLORS, paths, strict=False)
        self._chart.content = markup.plot(self._role, self.feature, lines, low, high)

    def show_frame(self, frame: int, episode_length: int) -> None:
        """Move the cursor to a frame, and show that frame's values in the legend."""
        values = self._values[min(frame, len(self._values) - 1)]
        entries = map(markup.LegendEntry, _COLORS, self._labels, values)
        cursor = frame / max(episode_length - 1, 1)
        self._legend.content = markup.legend(self._role, entries, cursor)


def _finite_range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return 0, 0
    return float(finite.min()), float(finite.max())


def _svg_path(svg_y: np.ndarray) -> str:
    """Write the SVG path through a (frames,) array of y coordinates, broken wherever one is not finite."""
    last_frame = max(len(svg_y) - 1, 1)
    commands = []
    is_pen_down = False
    for frame in _frames_to_draw(svg_y):
        y = svg_y[frame]
        if not np.isfinite(y):
            is_pen_down = False
            continue
        x = _SVG_SIDE * frame / last_frame
        command = "L" if is_pen_down else "M"
        commands.append(f"{command}{x:.0f} {y:.0f}")
        is_pen_down = True
    return "".join(commands)


def _frames_to_draw(values: np.ndarray) -> list[int]:
    """Thin out a long line to the extremes of each bin, so that no spike is lost. NaN is an extreme, so gaps stay."""
    bins = np.array_split(np.arange(len(values)), min(len(values), _MAX_BINS))
    frames = set()
    for bin_frames in bins:
        bin_values = values[bin_frames]
        frames.add(bin_frames[bin_values.argmin()])
        frames.add(bin_frames[bin_values.argmax()])
    return sorted(frames)
