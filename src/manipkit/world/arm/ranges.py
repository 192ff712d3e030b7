"""Ranges of randomisation, as a settings file gives them."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from pydantic import AfterValidator, Field

from manipkit.files.paths import user_path
from manipkit.runtime.errors import UsageError, unknown
from manipkit.schema.settings import Number
from manipkit.schema.trees import named_leaves

LARGEST_FILE = 2**20


Width = Annotated[Number, Field(ge=0)]
"""The nominal value is varied by up to this much either way."""
Pair = tuple[Number, Number]
"""[low, high], whose middle is the nominal value."""


def within(least: float, most: float) -> AfterValidator:
    def check(bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] > bounds[1]:
            raise ValueError("a range is [low, high], and its low is above its high")
        if bounds[0] < least or bounds[1] > most:
            raise ValueError(f"it must lie within [{least}, {most}]")
        return bounds

    return AfterValidator(check)


class Ranges(pydantic.BaseModel):
    """A section of the file, or the whole of it."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, defaults: Path, given: Any) -> Self:
        """`given` overrides `defaults` key by key. It is a dict, or the path of a TOML or JSON file."""
        if isinstance(given, cls):
            return given
        source = "randomisation"
        if isinstance(given, str | os.PathLike):
            source, given = str(given), _load(given)
        elif not isinstance(given, Mapping | None):
            raise UsageError(
                f"randomisation is a dict or a file of ranges, not {given!r:.80}. dr_scale=0 turns it off."
            )
        merged = _merged(_load(defaults), {} if given is None else given, source)
        try:
            return cls.model_validate(merged)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            key, fault = (
                ".".join(part for part in first["loc"] if isinstance(part, str)),
                first["msg"].removeprefix("Value error, "),
            )
            fault = "A range is [low, high]" if first["type"] in ("tuple_type", "missing", "too_long") else fault
            value = dict(named_leaves(merged)).get(key.replace(".", "/"), first["input"])
            raise UsageError(f"In {source}, {key} cannot be {value!r:.80}: {fault[0].lower()}{fault[1:]}.") from None

    def beyond(self, scale: float, other: Self, other_scale: float) -> Iterator[str]:
        """The keys of a section that can draw a value which the other section cannot."""
        for key, value in self:
            (low, high), (least, most) = self._span(key, scale), other._span(key, other_scale)
            if np.shape(low) != np.shape(least) or np.any((low < least - 1e-12) | (high > most + 1e-12)):
                yield f"{key} is {np.array(value).tolist()}, against {np.array(getattr(other, key)).tolist()}"

    def _span(self, key: str, scale: float) -> tuple[Any, Any]:
        value = getattr(self, key)
        middle, width = (sum(value) / 2, (value[1] - value[0]) / 2) if isinstance(value, tuple) else (0, value)
        return middle - scale * np.array(width), middle + scale * np.array(width)


def _load(given: str | os.PathLike[str]) -> Any:
    path = user_path(given)
    if not path.is_file() or path.stat().st_size > LARGEST_FILE:
        raise UsageError(f"randomisation: {path} is not a file of at most 1 MB. Give a TOML or JSON file of ranges.")
    kind, parse = ("JSON", json.loads) if path.suffix.lower() == ".json" else ("TOML", tomllib.loads)
    try:
        return parse(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path} as {kind} in UTF-8: {error}.") from None


def _merged(defaults: dict[str, Any], given: Any, source: str, prefix: str = "") -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise UsageError(f"In {source}, {prefix[:-1] or 'the whole'} must hold keys such as {next(iter(defaults))}.")
    for key in given.keys() - defaults.keys():
        raise UsageError(f"In {source}: {unknown('key', f'{prefix}{key}', (prefix + name for name in defaults))}")
    return {
        key: _merged(value, given.get(key, {}), source, f"{prefix}{key}.")
        if isinstance(value, dict)
        else given.get(key, value)
        for key, value in defaults.items()
    }
