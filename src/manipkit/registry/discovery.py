"""Finds our own tasks and those of other packages, by reading `@register(...)` from their source.

Importing a task would import MuJoCo and the kernels, which takes seconds, and fails where MuJoCo is not installed.
"""

import ast
import importlib.util
import re
import warnings
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from manipkit.registry.entries import Entry, Registration, add_entry, register
from manipkit.runtime.errors import UsageError

PLUGIN_GROUP = "manipkit.tasks"
"""The group of entry points in which a package names the modules that hold the package's tasks."""

_OWN_TASKS_FOLDER = Path(__file__).parents[1] / "tasks"
# Our own files have a known format, so only each registered class's header, up to the end of its docstring, is parsed.
# Parsing them whole would add milliseconds for each task to every `import manipkit`.
_OWN_CLASS_HEADER = re.compile(r'^@register\(.*?""".*?"""$', re.MULTILINE | re.DOTALL)


def discover_tasks() -> None:
    """Register our own tasks, and then those of every installed package. `import manipkit` calls this."""
    for path in sorted(_OWN_TASKS_FOLDER.glob("*.py")):
        headers = "\n".join(_OWN_CLASS_HEADER.findall(path.read_text("utf-8")))
        for entry in _entries_in_source(headers, f"manipkit.tasks.{path.stem}"):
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
    module = entry_point.module
    entries = list(_entries_in_source(_read_source(module), module))
    if entries:
        return entries
    if entry_point.attr is None:
        raise UsageError(f"The module {module} has no class under @register(...).")
    return [Entry(name=entry_point.name, **entry_point.load())]


def _read_source(module: str) -> str:
    """Read a module's source without running the parent packages, which often import their tasks."""
    top_level, *inner_names = module.split(".")
    spec: Any = importlib.util.find_spec(top_level)
    for name in inner_names:
        if spec is not None:
            spec = PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    if spec is None or spec.loader is None:
        raise UsageError(f"There is no module {module}.")
    return spec.loader.get_source(spec.name) or ""


def _entries_in_source(source: str, module: str) -> Iterator[Entry]:
    statements = ast.parse(source).body
    spellings = _spellings_of_register(statements)
    for task_class in statements:
        if not isinstance(task_class, ast.ClassDef):
            continue
        for decorator in task_class.decorator_list:
            if isinstance(decorator, ast.Call) and ast.unparse(decorator.func) in spellings:
                registration = _evaluate_call(decorator, task_class.name)
                yield registration.entry(f"{module}:{task_class.name}", ast.get_docstring(task_class))


def _spellings_of_register(statements: list[ast.stmt]) -> set[str]:
    spellings = {"register", "manipkit.register"}
    for statement in statements:
        if isinstance(statement, ast.Import):
            spellings |= {f"{alias.asname}.register" for alias in statement.names if alias.name == "manipkit"}
        elif isinstance(statement, ast.ImportFrom) and statement.module == "manipkit":
            spellings |= {alias.asname or alias.name for alias in statement.names if alias.name == "register"}
    return spellings


def _evaluate_call(call: ast.Call, class_name: str) -> Registration:
    try:
        arguments = [ast.literal_eval(argument) for argument in call.args]
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except ValueError:
        raise UsageError(f"The arguments of @register on {class_name} must be plain text and numbers.") from None
    return register(*arguments, **keywords)
