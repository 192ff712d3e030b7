"""Imports users' functions, modules and envs by name, and describes their exceptions."""

import contextlib
import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym

from manipkit.runtime.errors import UsageError


def load_object(name: str) -> Any:
    """Import the object that `module:object` names. The module may be in the working directory.

    Raises:
        UsageError: If the module or the object cannot be loaded.
    """
    _add_working_directory_to_path()
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"Could not load {name}: {type(error).__name__}: {error}. Give module:callable, where the module is "
            "installed or is a file in the working directory. Leave out the file's .py suffix."
        ) from error


def load_callable(name: str) -> Callable[..., Any]:
    """Import the function or class that `module:callable` names. The module may be in the working directory.

    Raises:
        UsageError: If the object cannot be loaded, or cannot be called.
    """
    function = load_object(name)
    if not callable(function):
        raise UsageError(f"{name} is a {type(function).__name__}, which cannot be called. Name a function or a class.")
    return function


def import_modules(names: str | Iterable[str]) -> None:
    """Import one or more modules that the user names, such as a module that registers an env.

    Raises:
        UsageError: If a module cannot be imported.
    """
    if isinstance(names, str):
        names = [names]
    for name in names:
        package, _, _ = name.partition(".")
        try:
            # The working directory is searched only as a last resort. It may be a downloaded dataset, whose files must
            # not stand in for other modules that happen to be missing.
            if importlib.util.find_spec(package) is None:
                _add_working_directory_to_path()
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"Could not import {name}: {describe_exception(error)}") from error


def importable_env_id(env_id: str) -> str:
    """Return the id to give to `gym.make`, so that it first imports the package that registers the env.

    A package such as gym_pusht registers its ids only when it is imported. So `gym_pusht/PushT-v0` becomes
    `gym_pusht:gym_pusht/PushT-v0`. An id that is registered, or whose namespace is not a package, stays as it is.
    """
    _add_working_directory_to_path()
    namespace, slash, _ = env_id.partition("/")
    if env_id in gym.registry or not slash:
        return env_id
    if namespace.isidentifier() and importlib.util.find_spec(namespace):
        return f"{namespace}:{env_id}"
    return env_id


def qualified_name(function: object) -> str:
    """Return `module:name` for a function or a class. Any other object is named after its class."""
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def describe_exception(error: Exception) -> str:
    """Return one sentence with an exception's type and message, and the file and line that raised it."""
    innermost_frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({innermost_frame.filename}, line {innermost_frame.lineno})."


def _add_working_directory_to_path() -> None:
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.append(working_directory)


@contextlib.contextmanager
def reporting_errors(opening: str) -> Iterator[None]:
    """Turn what someone else's code raises into a `UsageError` that begins so, as in "The policy mine raised"."""
    try:
        yield
    except Exception as error:
        raise UsageError(f"{opening} {describe_exception(error)}") from error
