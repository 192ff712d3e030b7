"""Wraps a user's function or object as a `Policy`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manipkit.runtime.callables import reporting_errors
from manipkit.runtime.errors import UsageError
from manipkit.world.policy import Policy

_INSTRUCTIONS = "instructions"


def as_policy(user_policy: Any, name: str) -> Policy:
    """Make a `Policy` of a user's function or object.

    Args:
        user_policy: A function from a batch of observations to a batch of actions, an object with such an `act`
            method, or a method of an object. If the object has `reset`, that is called whenever episodes start.
        name: What to call the policy in error messages.

    Raises:
        UsageError: If `user_policy` is a class, or can neither be called nor has an `act` method.
    """
    if isinstance(user_policy, type):
        raise UsageError(f"The policy {name} is a class. Give an instance of it.")
    has_act = callable(getattr(user_policy, "act", None))
    if not has_act and not callable(user_policy):
        raise UsageError(
            f"The policy {name} can neither be called nor has an `act` method. Give a function from observations to "
            "actions, or an object with such a method."
        )

    owner = _owner_of(user_policy)
    if isinstance(owner, Policy) and user_policy in (owner, owner.act):
        return owner
    act = user_policy.act if has_act else user_policy
    reset = getattr(owner, "reset", None)
    return FunctionPolicy(act, reset if callable(reset) else None, name)


class FunctionPolicy(Policy):
    """A policy that calls a user's functions, and reports what they raise as a `UsageError`."""

    def __init__(self, act: Callable[[Any], Any], reset: Callable[..., Any] | None, name: str) -> None:
        """Wrap the user's functions.

        Args:
            act: Maps a batch of observations to a batch of actions. If it has a parameter named `instructions`, that
                is given the list of each world's instruction.
            reset: Called when episodes start, with a (worlds,) mask of those episodes if it takes one.
            name: What to call the policy in error messages.
        """
        self._act = act
        self._reset = reset
        self._name = name
        self._takes_instructions = _has_parameter(act, _INSTRUCTIONS)
        self._keywords: dict[str, Any] = {}

    def reset(self, mask: np.ndarray) -> None:
        """Call the user's `reset`, if there is one."""
        if self._reset is None:
            return
        arguments = [mask] if _takes_mask(self._reset) else []
        with reporting_errors(f"The policy {self._name} raised"):
            self._reset(*arguments)

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        """Keep the instructions for a function that asks for them."""
        if self._takes_instructions:
            self._keywords = {_INSTRUCTIONS: list(instructions)}

    def act(self, observation: Any) -> np.ndarray:
        """Return the actions that the user's function chooses for a batch of observations."""
        with reporting_errors(f"The policy {self._name} raised"):
            return self._act(observation, **self._keywords)


def _owner_of(user_policy: Any) -> Any:
    """Find the object that holds the policy's memory, behind any `functools.partial` and bound method."""
    while isinstance(user_policy, functools.partial):
        user_policy = user_policy.func
    if inspect.ismethod(user_policy):
        return user_policy.__self__
    return user_policy


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # A function that is written in C may have no signature.
        return False


def _takes_mask(reset: Callable[..., Any]) -> bool:
    """Tell whether the first argument of `reset` is the mask. An optional one such as `seed` is left alone."""
    parameters = list(inspect.signature(reset).parameters.values())
    if not parameters:
        return False
    first = parameters[0]
    is_positional = first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
    is_required = first.default is first.empty
    return is_positional and (is_required or "mask" in first.name)
