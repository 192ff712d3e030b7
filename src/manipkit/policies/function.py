"""A user's function or object as a policy."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manipkit.runtime.callables import describe_exception
from manipkit.runtime.errors import UsageError
from manipkit.world.policy import Policy


def as_policy(given: Any, name: str) -> Policy:
    """Make a policy of a function, of an object with `act`, or of such an object's method.

    If there is an object behind it that has `reset`, that is called whenever episodes start.
    """
    if isinstance(given, type):
        raise UsageError(f"The policy {name} is a class. Give an object of it.")
    has_act = callable(getattr(given, "act", None))
    if not has_act and not callable(given):
        raise UsageError(f"The policy {name} can neither be called nor has an `act` method.")
    owner = _owner_of(given)
    if isinstance(owner, Policy) and given in (owner, owner.act):
        return owner
    act = given.act if has_act else given
    reset = getattr(owner, "reset", None)
    return FunctionPolicy(act, reset if callable(reset) else None, name)


class FunctionPolicy(Policy):
    """Wraps a function from a batch of observations to a batch of actions."""

    def __init__(self, act: Callable[[Any], Any], reset: Callable[..., Any] | None, name: str) -> None:
        self._act = act
        self._reset = reset
        self._name = name

    def reset(self, mask: np.ndarray) -> None:
        if self._reset is not None:
            arguments = [mask] if _takes_a_mask(self._reset) else []
            with self._naming_failures():
                self._reset(*arguments)

    def act(self, observation: Any) -> np.ndarray:
        with self._naming_failures():
            return self._act(observation)

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UsageError(f"The policy {self._name} raised {describe_exception(error)}") from error


def _owner_of(given: Any) -> Any:
    """Find the object that holds the policy's memory."""
    while isinstance(given, functools.partial):
        given = given.func
    return given.__self__ if inspect.ismethod(given) else given


def _takes_a_mask(reset: Callable[..., Any]) -> bool:
    """An optional first argument of another name, such as `seed`, is left alone."""
    first = next(iter(inspect.signature(reset).parameters.values()), None)
    if first is None or first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
        return False
    return first.default is first.empty or "mask" in first.name
