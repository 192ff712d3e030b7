"""The HTML fragments of the panel, from the Jinja macros in `macros.html`.

Every value passes through Jinja's escaping, so the text in a dataset is never read as HTML.
"""

from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2

_SOURCE = resources.files("manipkit.viewer").joinpath("macros.html").read_text("utf-8")
_macros: Any = jinja2.Template(_SOURCE, autoescape=True, undefined=jinja2.StrictUndefined).module


class LegendEntry(NamedTuple):
    """One line of a plot, as its legend shows it."""

    color: str
    label: str
    value: float
    """The line's value at the cursor."""


def style() -> str:
    """Return the style sheet that the other fragments need."""
    return sendable(_macros.style())


def text(element_id: str, content: str) -> str:
    """Return a paragraph of text."""
    return sendable(_macros.text(element_id, content))


def table(element_id: str, values: Mapping[str, object]) -> str:
    """Return a table with a row for each name and value. Floats are shown with four decimals."""
    cells = {name: f"{value:z.4f}" if isinstance(value, float) else value for name, value in values.items()}
    return sendable(_macros.table(element_id, cells))


def plot(id_prefix: str, title: str, lines: Iterable[tuple[str, str]], low: float, high: float) -> str:
    """Return a line chart.

    Args:
        id_prefix: The start of the element's id.
        title: The heading.
        lines: Each line's colour and SVG path. Both coordinates run from 0 to 1000, with y pointing down.
        low: The value at the bottom of the chart.
        high: The value at the top of the chart.
    """
    return sendable(_macros.plot(id_prefix, title, lines, low, high))


def legend(id_prefix: str, entries: Iterable[LegendEntry], cursor: float) -> str:
    """Return a chart's legend, which also moves the cursor of every chart to `cursor`, from 0 at the left to 1."""
    return sendable(_macros.legend(id_prefix, entries, cursor))


def plans(narrative: str, plan_rows: Sequence[Mapping[str, Any]]) -> str:
    """Return an episode's narrative, and a numbered list of the expert's plans."""
    return sendable(_macros.plans(narrative, plan_rows))


def finding(row: Mapping[str, Any]) -> str:
    """Return one finding of a validation report, with its advice."""
    return sendable(_macros.finding(row))


def sendable(content: str) -> str:
    """Return text that viser can send: exactly a `str`, with no lone surrogate from a damaged file."""
    return content.encode(errors="replace").decode()
