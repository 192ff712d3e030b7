"""HTML for the panel. Every value passes through Jinja's escaping, so text stays text."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

_SOURCE = resources.files("manipkit.viewer").joinpath("parts.html").read_text("utf-8")
parts: Any = jinja2.Template(_SOURCE, autoescape=True, undefined=jinja2.StrictUndefined).module


def readout(name: str, values: Mapping[str, object]) -> str:
    shown = {key: f"{value:z.4f}" if isinstance(value, float) else value for key, value in values.items()}
    return plain(parts.readout(name, shown))


def plain(markup: str) -> str:
    """As the exact type that viser sends, with no lone surrogate from a damaged file."""
    return markup.encode(errors="replace").decode()
