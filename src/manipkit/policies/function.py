"""A user's function as a policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manipkit.core.callables import describe_exception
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
            raise UsageError(f"The policy {self._name} raised {describe_exception(error)}") from error
