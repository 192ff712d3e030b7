"""The dataset layouts, by the names that `--format` takes."""

import pkgutil

from manipkit.recording.layouts.base import Layout
from manipkit.runtime.errors import unknown_name_error

# The classes are named by string, so that only the layout in use is imported.
_LAYOUTS = {
    "lerobot": "manipkit.recording.layouts.lerobot:LeRobotLayout",
    "lewm": "manipkit.recording.layouts.lewm.layout:LeWMLayout",
}


def layout_type(name: str) -> type[Layout]:
    """Import and return the class of the layout with this name.

    Raises:
        UsageError: There is no such layout.
    """
    if name not in _LAYOUTS:
        raise unknown_name_error("format", name, _LAYOUTS)
    return pkgutil.resolve_name(_LAYOUTS[name])
