"""Chooses a report's plots. Each is drawn only if the dataset has what it shows."""

import base64
import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from manipkit.reports import figures
from manipkit.reports.measures import START_STATE_PREFIX, outcome_measures
from manipkit.reports.reference import PairedMeasures
from manipkit.reports.row_digest import MAX_PLOTTED_DIMENSIONS
from manipkit.reports.summary import DatasetSummary

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Plot:
    """One figure, ready for the page."""

    title: str
    url: str
    """The figure as an SVG in a `data:` URL."""
    is_wide: bool
    """Whether the figure takes the whole width of the page."""


def draw_plots(summary: DatasetSummary, paired: PairedMeasures | None) -> list[Plot]:
    """Draw the plots of a dataset. With `paired`, the histograms of measures also show the reference."""
    with _drawing():
        return [_plot(title, figure) for title, figure in _titled_figures(summary, paired)]


def draw_plot(title: str, make_figure: Callable[[], Figure]) -> Plot:
    """Draw one figure."""
    with _drawing():
        return _plot(title, make_figure())


@contextlib.contextmanager
def _drawing() -> Iterator[None]:
    # Matplotlib would warn of missing glyphs and empty axes.
    with mpl.rc_context(figures.STYLE), warnings.catch_warnings(action="ignore"):
        yield


def _plot(title: str, figure: Figure) -> Plot:
    return Plot(title, _svg_data_url(figure), is_wide=figure.get_figwidth() > figures.WIDTH_INCHES)


def _titled_figures(summary: DatasetSummary, paired: PairedMeasures | None) -> Iterator[tuple[str, Figure]]:
    measures = {"length": summary.dataset.episodes.length} | summary.rows.measures
    if summary.outcomes:
        measures |= outcome_measures(summary.outcomes)
    reference_measures = paired.reference if paired else {}

    def histogram(measure: str, x_label: str) -> Figure:
        return figures.measure_histogram(measures[measure], reference_measures.get(measure), x_label)

    for name, curves in summary.curves.items():
        if all(np.abs(curve).max() < _ROUNDING for curve in curves):
            continue
        label = name.replace("_", " ")
        yield f"{label.capitalize()} over time", figures.curves_over_time(curves, label)
        if f"final_{name}" in measures:
            yield f"Final {label}", histogram(f"final_{name}", "when solved, or at the end")

    if "solved_step" in measures:
        yield "Steps to solve", histogram("solved_step", "steps")
    else:
        yield "Episode length", histogram("length", "frames")

    start_measures = [name for name in measures if name.startswith(START_STATE_PREFIX)]
    if "start_x" in measures:
        start_poses = figures.start_poses(
            x=measures["start_x"], y=measures["start_y"], angle=measures.get("start_angle"), solved=measures["solved"]
        )
        yield "Start poses", start_poses
    elif len(start_measures) >= 2:
        x_name, y_name = start_measures[:2]
        yield "Start states", figures.scatter(measures[x_name], measures[y_name], x_name, y_name)

    if summary.phase_counts:
        yield "Phase shares", figures.share_bars(summary.phase_counts, "share of frames")
    release_reasons = summary.count_release_reasons()
    if release_reasons:
        yield "Release reasons", figures.share_bars(release_reasons, "share of bouts")
        yield "Bouts (the expert's pushes)", histogram("bouts", "bouts in an episode")

    speeds = summary.rows.sampled_speeds
    if speeds is not None:
        yield "Speed", figures.speed_histogram(speeds)
    actions = summary.rows.sampled_actions
    action_feature = summary.dataset.action
    if action_feature and actions is not None:
        names = summary.dataset.info.features[action_feature].dimension_names(MAX_PLOTTED_DIMENSIONS)
        yield "Actions", figures.action_histograms(actions, names)


def _svg_data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    # Without a date, the same dataset always gives the same page.
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
