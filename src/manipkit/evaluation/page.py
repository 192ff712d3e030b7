"""Fills in an evaluation's page. A page gets shared, so it shows no local path."""

import math
from typing import Any, NamedTuple

from manipkit.evaluation.conditions import Condition
from manipkit.evaluation.filming import FAILED, SOLVED, caption, outcome_of
from manipkit.evaluation.frames import Strip
from manipkit.evaluation.playing import Played, Results
from manipkit.evaluation.stages import Stage
from manipkit.files.local_paths import without_local_paths
from manipkit.reports.embedding import render_template

# Okabe and Ito's colours, which people with any colour vision can tell apart.
_COLORS = {
    Stage.NEVER_REACHED: "#0072b2",
    Stage.WRONG_OBJECT: "#cc79a7",
    Stage.MISSED_GRASP: "#e69f00",
    Stage.DROPPED: "#d55e00",
    Stage.MISPLACED: "#009e73",
    Stage.UNFINISHED: "#56b4e9",
    Stage.INVALID: "#000000",
    FAILED: "#d55e00",
}
_MAP_PX = 400
_MAX_DOTS = 2000
_MOST_GRID_LINES = 8


class _Dot(NamedTuple):
    x: float
    y: float
    outcome: str
    seed: int


class _Map(NamedTuple):
    """Where each episode's object started, in the pixels of an SVG."""

    width: float
    height: float
    dots: list[_Dot]
    columns: list[tuple[float, str]]
    """The place and the label of each vertical line of the grid."""
    rows: list[tuple[float, str]]
    base: tuple[float, float] | None


def render_page(result: dict[str, Any], results: Results) -> str:
    """Give the HTML for the report of one task, or of several."""
    reports = list(result["per_task"].values()) if "per_task" in result else [result]
    sections = [
        {"report": report, "map": _map(report, results[Condition(report["task"])]), "strips": _strips(report, results)}
        for report in reports
    ]
    return render_template(
        "manipkit.evaluation",
        result=result,
        sections=sections,
        setup=[without_local_paths(text) for text in result.get("setup", ())],
        left_out={name: without_local_paths(why) for name, why in result.get("left_out", {}).items()},
        without_local_paths=without_local_paths,
        colors=_COLORS,
        stages=list(Stage),
        solved=SOLVED,
    )


def _strips(report: dict[str, Any], results: Results) -> list[tuple[str, str | None, Strip]]:
    """Give the caption, the video's name and the frames of the baseline's episodes, and of those with a weak axis."""
    shown = []
    for condition, episodes in results.items():
        if condition.task == report["task"] and condition.axis in (None, *report.get("weak_axes", ())):
            for played in episodes:
                row = played.summary.row
                if played.film and played.film.strip:
                    title = caption(condition, row)
                    shown.append((_order(condition, row), title, played.film.video, played.film.strip))
    return [entry[1:] for entry in sorted(shown, key=lambda entry: entry[0])]


def _order(condition: Condition, row: dict[str, Any]) -> tuple[bool, bool, int]:
    """Failures come first, by their stage."""
    return row["solved"], condition.axis is not None, [*_COLORS, SOLVED].index(outcome_of(row))


def _map(report: dict[str, Any], baseline: list[Played]) -> _Map | None:
    """Show an arm's table from above, with the robot at the bottom, or any other task in its own coordinates."""
    points = [played.start for played in baseline[:_MAX_DOTS] if played.start is not None]
    if not points:
        return None
    rows = report["per_episode"][:_MAX_DOTS]
    is_arm = "failure_stages" in report
    if is_arm:
        points = [(-100 * left, -100 * ahead) for ahead, left in points]
    xs, ys = zip(*points, *([(0.0, 0.0)] if is_arm else []), strict=True)
    span = max(max(xs) - min(xs), max(ys) - min(ys)) or 1.0
    step = next(size for size in _round_sizes(span) if span / size <= _MOST_GRID_LINES)
    column_numbers = range(math.floor(min(xs) / step - 0.3), math.ceil(max(xs) / step + 0.3) + 1)
    row_numbers = range(math.floor(min(ys) / step - 0.3), math.ceil(max(ys) / step + 0.3) + 1)
    cell_px = _MAP_PX / (max(len(column_numbers), len(row_numbers)) - 1)

    def place(x: float, y: float) -> tuple[float, float]:
        return round((x / step - column_numbers[0]) * cell_px, 1), round((y / step - row_numbers[0]) * cell_px, 1)

    def label(number: int) -> str:
        return f"{(-number if is_arm else number) * step:g}"

    dots = [_Dot(*place(*point), outcome_of(row), row["seed"]) for point, row in zip(points, rows, strict=True)]
    return _Map(
        *place(column_numbers[-1] * step, row_numbers[-1] * step),
        dots=sorted(dots, key=lambda dot: dot.outcome != SOLVED),
        columns=[(place(number * step, 0)[0], label(number)) for number in column_numbers],
        rows=[(place(0, number * step)[1], label(number)) for number in row_numbers],
        base=place(0, 0) if is_arm else None,
    )


def _round_sizes(span: float) -> list[float]:
    power = 10 ** math.floor(math.log10(span / _MOST_GRID_LINES))
    return [power * factor for factor in (1, 2, 5, 10)]
