"""Finds our own tasks and those of other packages, by reading `@register(...)` from their source.

Importing a task would import MuJoCo and the kernels, which takes seconds, and fails where MuJoCo is not installed.
"""

import ast
import importlib.util
import re
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from manipkit.registry.entries import Entry, add_entry, register
from manipkit.runtime.errors import UsageError

PLUGIN_GROUP = "manipkit.tasks"
"""The group of entry points in which a package names the modules that hold its tasks."""

_OWN_TASKS_FOLDER = Path(__file__).parents[1] / "tasks"
# Parsing whole files would add milliseconds for each task to every `import manipkit`.
_REGISTERED_CLASS = re.compile(
    r"^@(?P<call>(?:manipkit\.)?register\(.*?)^(?:@[^\n]*\n)*class\s+(?P<name>\w+)[^:]*:(?:\s*#[^\n]*)*"
    r"""\s*(?:r?(?P<quotes>"{3}|'{3})(?P<docstring>.*?)(?P=quotes))?""",
    re.MULTILINE | re.DOTALL,
)


def discover_tasks() -> None:
    """Register our own tasks, and then those of every installed package. `import manipkit` calls this."""
    for path in sorted(_OWN_TASKS_FOLDER.glob("*.py")):
        for entry in _entries_in_source(path.read_text("utf-8"), f"manipkit.tasks.{path.stem}"):
            add_entry(entry)
    for entry_point in sorted(metadata.entry_points(group=PLUGIN_GROUP)):
        try:
            for entry in _entries_of_plugin(entry_point):
                add_entry(entry)
        except Exception as error:  # One package's mistake must not stop `import manipkit`.
            message = f"The task {entry_point.name} of {entry_point.value} is left out: {error!r}"
            warnings.warn(message, stacklevel=1)


def _entries_of_plugin(entry_point: metadata.EntryPoint) -> list[Entry]:
    """Read an entry point, which names a module with registered classes, or a dict that describes one task."""
    spec: Any = importlib.util.find_spec(entry_point.module)
    if spec is None:
        raise UsageError(f"There is no module {entry_point.module}.")
    entries = list(_entries_in_source(spec.loader.get_source(spec.name) or "", spec.name))
    if entries:
        return entries
    if entry_point.attr is None:
        raise UsageError(f"The module {spec.name} has no class under @register(...).")
    return [Entry(name=entry_point.name, **entry_point.load())]


def _entries_in_source(source: str, module: str) -> Iterator[Entry]:
    for match in _REGISTERED_CLASS.finditer(source):
        call: Any = ast.parse(match["call"], mode="eval").body
        try:
            arguments = [ast.literal_eval(argument) for argument in call.args]
            keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        except ValueError:
            raise UsageError(f"The arguments of @register on {match['name']} must be plain text and numbers.") from None
        yield register(*arguments, **keywords).entry(f"{module}:{match['name']}", match["docstring"])
