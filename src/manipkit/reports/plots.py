"""The report's figures, each drawn only if the data has what it shows."""

import base64
import collections
import io
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from manipkit.reports.acceptance import outcome_measures
from manipkit.reports.digest import Digest, dimension_names
from manipkit.reports.reference import Pairing
from manipkit.world.task import Arrays

_OWN, _REFERENCE = "#2f6fb3", "#d9822b"
_MOST_POINTS = 1000
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "manipkit",
    # A dataset's names are text. So nothing else may use LaTeX either, whatever the user's matplotlibrc says.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
}


@dataclass(frozen=True)
class Plot:
    title: str
    source: str
    wide: bool


def plots(digest: Digest, pairing: Pairing | None) -> list[Plot]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # Of missing glyphs and empty axes.
        return [
            Plot(title, _data_url(figure), figure.get_figwidth() > 5) for title, figure in _figures(digest, pairing)
        ]


def _figures(digest: Digest, pairing: Pairing | None) -> Iterator[tuple[str, Figure]]:
    own = digest.measures | (outcome_measures(digest.outcomes, ()) if digest.outcomes else {})
    reference = pairing.reference if pairing else {}

    def histogram(name: str, label: str) -> Figure:
        figure, axes = _figure(label, "share of episodes")
        _histogram(axes, own[name], reference.get(name))
        return figure

    for name, curves in digest.curves.items():
        yield f"{name.replace('_', ' ').capitalize()} over time", _curves(curves, name)
        if f"final_{name}" in own:
            yield f"Final {name}", histogram(f"final_{name}", f"{name} when solved, or at the end")
    if "solved_step" in own:
        yield "Steps to solve", histogram("solved_step", "steps")
    else:
        yield "Episode length", histogram("length", "frames")
    if "start_x" in own:
        yield "Start poses", _start_poses(own)
    elif len(starts := [name for name in own if name.startswith("start ")]) >= 2:
        figure, axes = _figure(*starts[:2])
        x, y = (_finite_or_nan(own[name][:_MOST_POINTS]) for name in starts[:2])
        axes.scatter(x, y, s=12, color=_OWN)
        yield "Start states", figure
    if digest.phases:
        yield "Phase shares", _shares(digest.phases, "share of frames")
    if releases := collections.Counter(reason for row in digest.outcomes for reason in row["releases"]):
        yield "Release reasons", _shares(releases, "share of bouts")
        yield "Bouts", histogram("bouts", "bouts in an episode")
    if "speed" in digest.samples:
        figure, axes = _figure("change of state per second", "share of frames")
        _histogram(axes, digest.samples["speed"][0])
        _use_log_shares(axes)  # Most frames of many datasets are at rest.
        yield "Speed", figure
    if action := digest.dataset.action:
        yield "Actions", _actions(digest.samples["action"], dimension_names(digest.dataset, action))


def _figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((3.8, 2.7), layout="constrained")
    return figure, figure.add_subplot(xlabel=_printable(x_label), ylabel=_printable(y_label))


def _use_log_shares(axes: Axes) -> None:
    """Give the y axis a log scale with plain numbers, since matplotlib's own labels for it are LaTeX."""
    axes.set_yscale("log")
    # With a decade or more in view, there is always a labelled tick.
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, high / 10), high)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _histogram(axes: Axes, own: np.ndarray, reference: np.ndarray | None = None) -> None:
    sides = [
        (own, "this dataset", _OWN, True),
        *([] if reference is None else [(reference, "reference", _REFERENCE, False)]),
    ]
    pooled = _finite_or_nan(np.concatenate([side[0] for side in sides]))
    pooled = pooled[~np.isnan(pooled)]
    if not len(pooled):
        axes.text(0.5, 0.5, "none", ha="center", transform=axes.transAxes)
        return
    low, high = pooled.min(), pooled.max()
    if (pooled % 1 == 0).all() and high - low < 1e6:
        width = math.ceil((high - low + 1) / 30)
        edges = low - 0.5 + width * np.arange((high - low) // width + 2)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    else:
        margin = 1e-6 * (1 + abs(low))
        edges = np.linspace(low - margin, high + margin, 31)
    for values, label, colour, filled in sides:
        shares = np.histogram(_finite_or_nan(values), edges)[0] / len(values)
        axes.stairs(shares, edges, fill=filled, color=colour, label=label, linewidth=1.5 * (not filled))
    if reference is not None:
        axes.legend()


def _curves(curves: list[np.ndarray], name: str) -> Figure:
    """An episode that has ended keeps its last value."""
    steps = np.unique(np.linspace(0, max(map(len, curves)) - 1, 300).astype(int))
    held = _finite_or_nan(np.array([curve[np.minimum(steps, len(curve) - 1)] for curve in curves], float))
    low, middle, high = np.quantile(held, [0.1, 0.5, 0.9], axis=0)
    figure, axes = _figure("step", name.replace("_", " "))
    axes.fill_between(steps, low, high, color=_OWN, alpha=0.2, linewidth=0, label="10% to 90%")
    axes.plot(steps, middle, color=_OWN, label="median")
    axes.legend()
    return figure


def _start_poses(measures: Arrays) -> Figure:
    figure, axes = _figure("x", "y")
    x, y, solved = (measures[name][:_MOST_POINTS] for name in ("start_x", "start_y", "solved"))
    for chosen, label, colour in ((solved > 0, "solved", _OWN), (solved == 0, "unsolved", "#c23b3b")):
        axes.scatter(x[chosen], y[chosen], s=8, color=colour, label=label)
        if "start_angle" in measures and chosen.any():
            angle = measures["start_angle"][:_MOST_POINTS][chosen]
            arrows = x[chosen], y[chosen], np.cos(angle), np.sin(angle)
            axes.quiver(*arrows, angles="xy", color=colour, width=0.004, scale=25, headlength=0, headaxislength=0)
    axes.set_aspect("equal")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0, borderaxespad=0)
    return figure


def _shares(counts: Mapping[str, int], label: str) -> Figure:
    figure, axes = _figure(label, "")
    names = sorted(counts, key=counts.__getitem__)[-12:]
    shares = np.array([counts[name] for name in names]) / sum(counts.values())
    axes.bar_label(axes.barh([_printable(name) for name in names], shares, color=_OWN), fmt="{:.1%}", padding=2)
    axes.margins(x=0.2)
    return figure


def _actions(actions: np.ndarray, names: list[str]) -> Figure:
    rows, columns = -(-len(names) // 4), min(len(names), 4)
    figure = Figure((3.8, 2.7) if columns <= 2 else (11.4, 2.3 * rows), layout="constrained")
    for place, (name, values) in enumerate(zip(names, actions, strict=True), 1):
        y_label = "share of frames" if (place - 1) % 4 == 0 else ""
        _histogram(figure.add_subplot(rows, columns, place, xlabel=_printable(name), ylabel=y_label), values)
    return figure


def _finite_or_nan(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < 1e30, values, np.nan)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:40]


def _data_url(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
