"""A feature over an episode, with a cursor at the frame on show."""

import numpy as np
from matplotlib import colormaps, colors

from manipkit.datasets.reader.dataset import Dataset
from manipkit.viewer import markup
from manipkit.viewer.page import Page

_COLOURS = [colors.to_hex(colormaps["tab20"](shade + 2 * hue)) for shade in (0, 1) for hue in range(10)]
_SIDE, _MOST_POINTS = 1000, 1000


class Plot:
    def __init__(self, page: Page, dataset: Dataset, role: str, name: str) -> None:
        self._role, self.name, self._labels = role, name, dataset.info.features[name].dimension_names(len(_COLOURS))
        self._chart, self._legend = page.gui.add_html(""), page.gui.add_html("")

    def draw(self, values: np.ndarray | None) -> None:
        """Of shape (frames, dimensions). What is not finite leaves a gap."""
        self._values = np.full((1, 1), np.nan) if values is None else values[:, : len(_COLOURS)]
        finite = self._values[np.isfinite(self._values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
        with np.errstate(all="ignore"):
            heights = _SIDE * (high - self._values) / (high - low or 1)
        lines = zip(_COLOURS, map(_path, heights.T), strict=False)
        self._chart.content = markup.plain(markup.parts.plot(self._role, self.name, lines, low, high))

    def show(self, frame: int, length: int) -> None:
        entries = zip(_COLOURS, self._labels, self._values[min(frame, len(self._values) - 1)], strict=False)
        self._legend.content = markup.plain(markup.parts.legend(self._role, entries, frame / max(length - 1, 1)))


def _path(heights: np.ndarray) -> str:
    """A long line keeps the extremes and the gaps of each stretch, so that no spike is lost."""
    stretches = np.array_split(np.arange(len(heights)), min(len(heights), _MOST_POINTS))
    frames = sorted({each[pick(heights[each])] for each in stretches for pick in (np.argmin, np.argmax)})
    words, pen = [], "M"
    for frame in frames:
        if is_finite := np.isfinite(heights[frame]):
            words.append(f"{pen}{_SIDE * frame / max(len(heights) - 1, 1):.0f} {heights[frame]:.0f}")
        pen = "L" if is_finite else "M"
    return "".join(words)
