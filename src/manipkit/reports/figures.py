"""Draws each type of figure in a report, from plain arrays. Values that are not finite are left out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from manipkit.reports.side_by_side import JointPair
from manipkit.reports.workspace import Workspace

STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "manipkit",
    # A dataset's names are plain text. So nothing else may use LaTeX either, whatever the user's matplotlibrc says.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
}
"""The matplotlib settings under which the figures must be drawn and saved."""
WIDTH_INCHES = 3.8
"""The width of a figure that takes one column of the page."""

_HEIGHT_INCHES = 2.7
_GRID_WIDTH_INCHES = 11.4
_GRID_ROW_HEIGHT_INCHES = 2.3
_GRID_COLUMNS = 4

_SAMPLE_COLOR = "#2f6fb3"
_REFERENCE_COLOR = "#d9822b"
_UNSOLVED_COLOR = "#c23b3b"
_WORKING_COLOR = "#1d2430"
_UNVISITED_COLOR = "#edf0f4"
_VISITS_COLORS = ("#c4daf2", _SAMPLE_COLOR)
_WORKSPACE_INCHES = (7.0, 4.2)

_HISTOGRAM_BINS = 30
_MAX_SCATTER_POINTS = 1000
_MAX_CURVE_POINTS = 300
_MAX_BARS = 12
_MAX_LABEL_LENGTH = 40
# Whole numbers over a wider range than this are binned like any other numbers.
_MAX_INTEGER_RANGE = 1e6
# A larger value can only be damage, and is treated as not finite.
_MAX_MAGNITUDE = 1e30


def measure_histogram(values: np.ndarray, reference_values: np.ndarray | None, x_label: str) -> Figure:
    """Draw the histogram of a measure's (episodes,) values, under an outline of the reference's if there are any."""
    figure, axes = _new_figure(x_label, "share of episodes")
    _draw_histogram(axes, values, reference_values)
    return figure


def speed_histogram(speeds: np.ndarray) -> Figure:
    """Draw the histogram of (frames,) speeds, in the state's units per second."""
    figure, axes = _new_figure("change of state per second", "share of frames")
    _draw_histogram(axes, speeds)
    # In many datasets, most frames are at rest.
    _use_log_y_axis(axes)
    return figure


def action_histograms(actions: np.ndarray, names: list[str]) -> Figure:
    """Draw a grid with a histogram for each dimension of the action.

    Args:
        actions: (dimensions, frames) actions, in the dataset's units.
        names: The name of each dimension.
    """
    rows = math.ceil(len(names) / _GRID_COLUMNS)
    columns = min(len(names), _GRID_COLUMNS)
    fits_one_page_column = columns <= 2
    if fits_one_page_column:
        figure = Figure((WIDTH_INCHES, _HEIGHT_INCHES), layout="constrained")
    else:
        figure = Figure((_GRID_WIDTH_INCHES, _GRID_ROW_HEIGHT_INCHES * rows), layout="constrained")

    for dimension, (name, values) in enumerate(zip(names, actions, strict=True)):
        starts_row = dimension % _GRID_COLUMNS == 0
        y_label = "share of frames" if starts_row else ""
        axes = figure.add_subplot(rows, columns, dimension + 1, xlabel=_safe_label(name), ylabel=y_label)
        _draw_histogram(axes, values)
    return figure


def curves_over_time(curves: list[np.ndarray], y_label: str) -> Figure:
    """Draw the median of a quantity at each step, in a band from its 10th to its 90th percentile.

    Args:
        curves: The (steps,) values in each episode. An episode that has ended keeps its last value.
        y_label: The quantity's name.
    """
    last_step = max(len(curve) for curve in curves) - 1
    steps = np.unique(np.linspace(0, last_step, _MAX_CURVE_POINTS).astype(int))
    padded_curves = np.array([curve[np.minimum(steps, len(curve) - 1)] for curve in curves], float)
    low, median, high = np.quantile(_finite_or_nan(padded_curves), [0.1, 0.5, 0.9], axis=0)

    figure, axes = _new_figure("step", y_label)
    axes.fill_between(steps, low, high, color=_SAMPLE_COLOR, alpha=0.2, linewidth=0, label="10% to 90%")
    axes.plot(steps, median, color=_SAMPLE_COLOR, label="median")
    axes.legend()
    return figure


def workspace_map(workspace: Workspace, reference: Workspace | None) -> Figure:
    """Shade each cell of the workspace by the time that is spent in it, and mark where the hand works."""
    figure = Figure(_WORKSPACE_INCHES, layout="constrained")
    x_label, y_label = map(_safe_label, workspace.labels)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, aspect="equal" if workspace.is_table else "auto")
    inside = np.where(workspace.is_inside, 1, np.nan)
    axes.pcolormesh(*workspace.edges, inside.T, cmap=ListedColormap([_UNVISITED_COLOR]))
    counts = workspace.counts(workspace.visited)
    colors = LinearSegmentedColormap.from_list("visits", _VISITS_COLORS)
    axes.pcolormesh(*workspace.edges, counts.T, cmap=colors, norm=LogNorm(1, max(counts.max(), 2)))

    def mark(places: np.ndarray, color: str, label: str) -> None:
        shown = places[:: max(len(places) // _MAX_SCATTER_POINTS, 1)]
        axes.scatter(shown[:, 0], shown[:, 1], s=3, color=color, label=label, linewidths=0)

    if workspace.working is not None:
        mark(workspace.working, _WORKING_COLOR, "the hand at work")
    if reference is not None and reference.labels == workspace.labels:
        mark(reference.visited if reference.working is None else reference.working, _REFERENCE_COLOR, "reference")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper right", ncols=2, markerscale=3, handletextpad=0)
    return figure


def joint_paths(joints: Sequence[JointPair]) -> Figure:
    """Draw each joint's median path through an episode, in a band from the 10th to the 90th percentile."""
    columns = min(len(joints), _GRID_COLUMNS - 1 if len(joints) % _GRID_COLUMNS else _GRID_COLUMNS)
    rows = math.ceil(len(joints) / columns)
    figure = Figure((_GRID_WIDTH_INCHES, _GRID_ROW_HEIGHT_INCHES * rows), layout="constrained")
    sides = (("this dataset", _SAMPLE_COLOR), ("reference", _REFERENCE_COLOR))
    for place, joint in enumerate(joints):
        axes = figure.add_subplot(rows, columns, place + 1, title=_safe_label(joint.name))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        for paths, (label, color) in zip(joint.paths, sides, strict=True):
            progress = np.linspace(0, 1, paths.shape[1])
            low, median, high = np.quantile(_finite_or_nan(paths), [0.1, 0.5, 0.9], axis=0)
            axes.fill_between(progress, low, high, color=color, alpha=0.2, linewidth=0)
            axes.plot(progress, median, color=color, label=None if place else label)
    figure.supxlabel("share of the episode", fontsize="medium")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def scatter(x: np.ndarray, y: np.ndarray, x_label: str, y_label: str) -> Figure:
    """Draw the (episodes,) values of one measure against those of another, for the first episodes."""
    figure, axes = _new_figure(x_label, y_label)
    shown = slice(_MAX_SCATTER_POINTS)
    axes.scatter(_finite_or_nan(x[shown]), _finite_or_nan(y[shown]), s=12, color=_SAMPLE_COLOR)
    return figure


def start_poses(x: np.ndarray, y: np.ndarray, angle: np.ndarray | None, solved: np.ndarray) -> Figure:
    """Draw where the object starts in the first episodes, coloured by whether each episode was solved.

    Args:
        x: (episodes,) start positions along x, in the unit and the frame that the task reports.
        y: (episodes,) the same along y.
        angle: (episodes,) start angles in radians, from x towards y, or None if the task gives none.
        solved: (episodes,) 1 for an episode that was solved, and 0 for the others.
    """
    figure, axes = _new_figure("x", "y")
    shown_solved = solved[:_MAX_SCATTER_POINTS]

    def draw_group(episodes: np.ndarray, label: str, color: str) -> None:
        axes.scatter(x[episodes], y[episodes], s=8, color=color, label=label)
        if angle is None or len(episodes) == 0:
            return
        # Each angle is drawn as an arrow without a head.
        axes.quiver(
            x[episodes],
            y[episodes],
            np.cos(angle[episodes]),
            np.sin(angle[episodes]),
            angles="xy",
            color=color,
            width=0.004,
            scale=25,
            headlength=0,
            headaxislength=0,
        )

    draw_group(np.flatnonzero(shown_solved > 0), "solved", _SAMPLE_COLOR)
    draw_group(np.flatnonzero(shown_solved == 0), "unsolved", _UNSOLVED_COLOR)
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0, borderaxespad=0)
    return figure


def share_bars(counts: Mapping[str, int], x_label: str) -> Figure:
    """Draw a bar for each of the most frequent categories, with its share of the total count."""
    rarest_first = sorted(counts, key=lambda name: counts[name])
    names = rarest_first[-_MAX_BARS:]
    shares = np.array([counts[name] for name in names]) / sum(counts.values())

    figure, axes = _new_figure(x_label, "")
    bars = axes.barh([_safe_label(name) for name in names], shares, color=_SAMPLE_COLOR)
    axes.bar_label(bars, fmt="{:.1%}", padding=2)
    axes.margins(x=0.2)
    return figure


def _new_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH_INCHES, _HEIGHT_INCHES), layout="constrained")
    axes = figure.add_subplot(xlabel=_safe_label(x_label), ylabel=_safe_label(y_label))
    return figure, axes


def _draw_histogram(axes: Axes, values: np.ndarray, reference_values: np.ndarray | None = None) -> None:
    """Draw the share of the values in each bin. The reference's values, if any, use the same bins."""
    pooled = values if reference_values is None else np.concatenate([values, reference_values])
    pooled = _finite_or_nan(pooled)
    pooled = pooled[~np.isnan(pooled)]
    if len(pooled) == 0:
        axes.text(0.5, 0.5, "no values", ha="center", transform=axes.transAxes)
        return

    low = pooled.min()
    high = pooled.max()
    are_integers = (pooled % 1 == 0).all()
    if are_integers and high - low < _MAX_INTEGER_RANGE:
        edges = _integer_bin_edges(low, high)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    else:
        # The margin gives the bins a width even if all values are equal.
        margin = 1e-6 * (1 + abs(low))
        edges = np.linspace(low - margin, high + margin, _HISTOGRAM_BINS + 1)

    shares = _bin_shares(values, edges)
    axes.stairs(shares, edges, fill=True, color=_SAMPLE_COLOR, label="this dataset", linewidth=0)
    if reference_values is not None:
        reference_shares = _bin_shares(reference_values, edges)
        axes.stairs(reference_shares, edges, fill=False, color=_REFERENCE_COLOR, label="reference", linewidth=1.5)
        axes.legend()


def _integer_bin_edges(low: float, high: float) -> np.ndarray:
    """Place the edges between whole numbers, so that every bin spans equally many of them."""
    bin_width = math.ceil((high - low + 1) / _HISTOGRAM_BINS)
    bin_count = (high - low) // bin_width + 1
    return low - 0.5 + bin_width * np.arange(bin_count + 1)


def _bin_shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    counts, _ = np.histogram(_finite_or_nan(values), edges)
    return counts / len(values)


def _use_log_y_axis(axes: Axes) -> None:
    """Give the y axis a log scale with plain numbers, since matplotlib's labels for that scale are LaTeX."""
    axes.set_yscale("log")
    # With a decade or more in view, there is always a labelled tick.
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, high / 10), high)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _finite_or_nan(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < _MAX_MAGNITUDE, values, np.nan)


def _safe_label(text: str) -> str:
    """Shorten a dataset's text to a label, without the control characters that would break an SVG."""
    printable = "".join(character for character in text if character.isprintable())
    return printable[:_MAX_LABEL_LENGTH]
