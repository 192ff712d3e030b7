"""The dataset layouts, by name."""

import pkgutil

from manipkit.recording.layouts.base import Layout
from manipkit.runtime.errors import unknown

_LAYOUTS = {
    "lerobot": "manipkit.recording.layouts.lerobot:LeRobotLayout",
    "lewm": "manipkit.recording.layouts.lewm.layout:LeWMLayout",
}


def layout_type(name: str) -> type[Layout]:
    if name not in _LAYOUTS:
        raise unknown("format", name, _LAYOUTS)
    return pkgutil.resolve_name(_LAYOUTS[name])
