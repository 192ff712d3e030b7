"""Ranges of randomisation, and how a user's dict or file changes them."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from pydantic import AfterValidator, Field

from manipkit.files.paths import user_path
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.schema.settings import Number
from manipkit.schema.trees import named_leaves

MAX_FILE_BYTES = 2**20
_ROUNDING = 1e-12

Width = Annotated[Number, Field(ge=0)]
"""How far a value may be drawn from its nominal value, either way."""
Pair = tuple[Number, Number]
"""A range [low, high], whose middle is the nominal value."""


def within(minimum: float, maximum: float) -> AfterValidator:
    """Make the check that a `Pair` is in order, and lies within these limits."""

    def check(pair: tuple[float, float]) -> tuple[float, float]:
        low, high = pair
        if low > high:
            raise ValueError("a range is [low, high], and its low is above its high")
        if low < minimum or high > maximum:
            raise ValueError(f"it must lie within [{minimum}, {maximum}]")
        return pair

    return AfterValidator(check)


def draw_from(pair: tuple[float, float], rng: np.random.Generator, scale: float) -> float:
    """Draw uniformly from a range that `scale` has narrowed about its middle."""
    low, high = pair
    return (low + high + scale * rng.uniform(-1, 1) * (high - low)) / 2


def dr_scale_of(setup: np.ndarray) -> float:
    """Give the factor that narrows what a task itself draws for an episode, which is 1 if there is no `dr_scale`."""
    return float(setup["dr_scale"]) if "dr_scale" in (setup.dtype.names or ()) else 1.0


class Ranges(pydantic.BaseModel):
    """A task's ranges of randomisation, or one section of them."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def with_changes(self, changes: Any) -> Self:
        """Override these ranges key by key with a dict, or with the TOML or JSON file at a path.

        Raises:
            UsageError: A key is unknown, or a range is impossible. The message names the key.
        """
        if changes is None:
            return self
        if isinstance(changes, type(self)):
            return changes
        source = "randomisation"
        if isinstance(changes, str | os.PathLike):
            source = str(changes)
            changes = _read_file(changes)
        elif not isinstance(changes, Mapping):
            raise UsageError(
                f"randomisation is a dict or a file of ranges, not {changes!r:.80}. dr_scale=0 turns it off."
            )
        merged = _merge(self.model_dump(mode="json"), changes, source)
        try:
            return self.model_validate(merged)
        except pydantic.ValidationError as error:
            raise _explain(error, merged, source) from None

    def wider_than(self, scale: float, other: Self, other_scale: float) -> Iterator[str]:
        """Describe each key of a section that can draw a value which the other section cannot, at their scales."""
        for key, value in self:
            low, high = self._span(key, scale)
            other_low, other_high = other._span(key, other_scale)
            is_comparable = np.shape(low) == np.shape(other_low)
            if not is_comparable or np.any((low < other_low - _ROUNDING) | (high > other_high + _ROUNDING)):
                yield f"{key} is {np.array(value).tolist()}, against {np.array(getattr(other, key)).tolist()}"

    def _span(self, key: str, scale: float) -> tuple[Any, Any]:
        """Give the lowest and the highest value that a key can draw."""
        value = getattr(self, key)
        if isinstance(value, tuple):
            low, high = value
            middle = (low + high) / 2
            width = np.array((high - low) / 2)
        else:
            middle = 0
            width = np.array(value)
        return middle - scale * width, middle + scale * width


def _read_file(file: str | os.PathLike[str]) -> Any:
    path = user_path(file)
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"randomisation: {path} is not a file of at most 1 MB. Give a TOML or JSON file of ranges.")
    is_json = path.suffix.lower() == ".json"
    try:
        text = path.read_text("utf-8-sig")
        return json.loads(text) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path} as {'JSON' if is_json else 'TOML'} in UTF-8: {error}.") from None


def _merge(defaults: dict[str, Any], changes: Any, source: str, prefix: str = "") -> dict[str, Any]:
    if not isinstance(changes, Mapping):
        section = prefix.removesuffix(".") or "the whole"
        raise UsageError(f"In {source}, {section} must hold keys such as {next(iter(defaults))}.")
    for key in changes:
        if key not in defaults:
            raise UsageError(
                f"In {source}: {unknown_name_error('key', f'{prefix}{key}', (prefix + name for name in defaults))}"
            )
    merged = {}
    for key, default in defaults.items():
        if isinstance(default, dict):
            merged[key] = _merge(default, changes.get(key, {}), source, f"{prefix}{key}.")
        else:
            merged[key] = changes.get(key, default)
    return merged


def _explain(error: pydantic.ValidationError, values: dict[str, Any], source: str) -> UsageError:
    first = error.errors()[0]
    path = [part for part in first["loc"] if isinstance(part, str)]
    value = dict(named_leaves(values)).get("/".join(path), first["input"])
    if first["type"] in ("tuple_type", "missing", "too_long"):
        reason = "a range is [low, high]"
    elif first["type"] == "value_error":
        reason = str(first["ctx"]["error"])
    else:
        reason = first["msg"][0].lower() + first["msg"][1:]
    return UsageError(f"In {source}, {'.'.join(path)} cannot be {value!r:.80}: {reason}.")
