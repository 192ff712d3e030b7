"""Users' functions: loading them by name, and telling how they failed."""

import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym

from manipkit.runtime.errors import UsageError


def _import_from_working_directory() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def load_object(name: str) -> Any:
    """Import `module:object`. The module may lie in the working directory."""
    _import_from_working_directory()
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"Could not load {name}: {type(error).__name__}: {error}. Give module:callable, where the "
            "module is installed or is a .py file in the working directory, without its ending."
        ) from error


def load_callable(name: str) -> Callable[..., Any]:
    """Import `module:callable`."""
    function = load_object(name)
    if not callable(function):
        raise UsageError(f"{name} is a {type(function).__name__}, which cannot be called.")
    return function


def import_modules(names: str | Iterable[str]) -> None:
    """Import the modules that the user names, such as one that registers an env."""
    for name in [names] if isinstance(names, str) else names:
        try:
            # The working directory may be a dataset, whose files must not stand in for other missing modules.
            if importlib.util.find_spec(name.partition(".")[0]) is None:
                _import_from_working_directory()
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"Could not import {name}: {describe_exception(error)}") from error


def importable_env_id(env_id: str) -> str:
    """A package such as gym_pusht registers its ids when it is imported, which `package:id` asks Gymnasium to do."""
    _import_from_working_directory()
    package = env_id.partition("/")[0]
    is_unimported = env_id not in gym.registry and package != env_id and package.isidentifier()
    return f"{package}:{env_id}" if is_unimported and importlib.util.find_spec(package) else env_id


def name_of(function: object) -> str:
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def describe_exception(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})."
