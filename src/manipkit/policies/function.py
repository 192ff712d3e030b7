"""A user's function as a policy."""

import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.core.errors import UsageError
from manipkit.world.policy import Policy


class FunctionPolicy(Policy):
    """Wraps a function from a batch of observations to a batch of actions."""

    def __init__(self, function: Callable[[Any], Any], name: str) -> None:
        self._function, self._name = function, name

    def act(self, observation: Any) -> np.ndarray:
        try:
            return self._function(observation)
        except Exception as error:
            raise UsageError(f"The policy {self._name} raised {_where(error)}") from error


def load_callable(name: str) -> Callable[..., Any]:
    """Import `module:callable`. The module may lie in the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"Could not load {name}: {type(error).__name__}: {error}. Give module:callable, where the "
            "module is installed or is a .py file in the working directory, without its ending."
        ) from error
    if not callable(function):
        raise UsageError(f"{name} is a {type(function).__name__}, which cannot be called.")
    return function


def name_of(function: Callable[..., Any]) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def _where(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})."
