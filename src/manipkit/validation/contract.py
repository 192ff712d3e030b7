"""Reads a contract, in which a team declares the units, shapes, ranges and masks of its own features."""

import collections
import json
import math
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from pydantic import Field

from manipkit.datasets.reader.dataset import Dataset
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault, Findings

_MAX_FILE_MB = 10
_MAX_ERRORS_SHOWN = 3
_MAX_KEYS_SHOWN = 4  # Of the path to an error. Deeper parts name pydantic's types, and not keys of the file.

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
"""A finite JSON number."""
Bound = Number | list[Number | None] | None
"""One end of a range: a number for all of a feature's values, or a flat list with one each. None is no bound."""


class Term(pydantic.BaseModel, extra="forbid", defer_build=True):
    """Declares one feature."""

    unit: str
    shape: tuple[pydantic.PositiveInt, ...] = Field(min_length=1)
    meaning: str
    range: tuple[Bound, Bound] = (None, None)
    """The lowest and the highest value allowed."""
    mask: str | None = None
    """The name of a bool feature that is false wherever this feature's value is unknown."""

    @pydantic.field_validator("range", mode="before")
    @classmethod
    def _read_null_as_unbounded(cls, value: Any) -> Any:
        return (None, None) if value is None else value

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> Self:
        if any(isinstance(bound, list) and len(bound) != self.width for bound in self.range):
            raise ValueError(f"a bound must be one number, or a list of {self.width} numbers")
        low, high = self.bounds(np.dtype(float))
        if (low > high).any():
            raise ValueError("the range is [low, high], and its low is above its high")
        return self

    @property
    def width(self) -> int:
        """The number of values in one row of the feature."""
        return math.prod(self.shape)

    @property
    def has_range(self) -> bool:
        """Whether the term gives a lower or an upper bound."""
        return self.range != (None, None)

    def bounds(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and the upper bound, each as a scalar or (width,) array with NaN where there is none.

        Args:
            dtype: The dtype of the values. The bounds are rounded as the values were, so that a value on a bound
                stays inside the range.
        """
        rounded_dtype = dtype if dtype.kind == "f" else np.dtype(float)
        low, high = self.range
        return np.array(low, float).astype(rounded_dtype), np.array(high, float).astype(rounded_dtype)


class _File(pydantic.BaseModel, extra="forbid", defer_build=True):
    description: str | None = None
    features: dict[str, Term] = Field(min_length=1)


Contract = dict[str, Term]
"""The terms of a contract, by the name of their feature."""


def read_contract(path: Path) -> Contract:
    """Read a contract from a JSON file.

    Raises:
        UsageError: If the file is missing, too large or malformed.
    """
    if not path.is_file() or path.stat().st_size > _MAX_FILE_MB * 2**20:
        raise UsageError(f"The contract {path} is not a file of at most {_MAX_FILE_MB} MB.")
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_refuse_repeated_keys)
        return _File.model_validate(content).features
    except pydantic.ValidationError as error:
        reason = _describe_schema_errors(error)
    except (ValueError, RecursionError) as error:
        reason = f"{error}. A contract must be JSON"
    raise UsageError(f"Cannot read the contract {path}: {reason}.")


def check_contract(contract: Contract, dataset: Dataset, findings: Findings) -> Contract:
    """Report each feature whose declaration in `meta/info.json` does not match the contract.

    Returns:
        The terms that do match, and whose ranges and masks can therefore be applied to the values.
    """
    matching_terms = {}
    for name, term in contract.items():
        try:
            _require_match(name, term, dataset)
        except Fault as fault:
            fault.feature = name
            findings.add_fault(fault)
        else:
            matching_terms[name] = term
    return matching_terms


def _require_match(name: str, term: Term, dataset: Dataset) -> None:
    feature = dataset.info.features.get(name)
    if feature is None:
        raise Fault("contract-mismatch", "no such feature", f"one of shape {list(term.shape)}")
    if feature.shape not in (term.shape, (term.width,)):
        raise Fault("contract-mismatch", f"shape {list(feature.shape)}", f"{list(term.shape)}, or that flattened")

    unit = dataset.raw_info["features"].get(name, {}).get("unit", term.unit)
    if unit != term.unit:
        raise Fault("contract-mismatch", f"the unit {unit!r}", repr(term.unit))
    if name not in dataset.numeric_features and (term.mask or term.has_range):
        raise Fault("contract-mismatch", f"the dtype {feature.dtype}", "numbers, since it has a range or a mask")

    if term.mask:
        mask = dataset.info.features.get(term.mask)
        expected = f"the mask {term.mask} to hold a bool for each value, or for each row"
        if mask is None:
            raise Fault("contract-mismatch", "no such feature", expected)
        if mask.dtype != "bool" or mask.width not in (1, term.width):
            raise Fault("contract-mismatch", f"{mask.dtype} {list(mask.shape)}", expected)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    key_counts = collections.Counter(key for key, _ in pairs)
    for key, count in key_counts.items():
        if count > 1:
            raise ValueError(f"the key {key!r} is given twice")
    return dict(pairs)


def _describe_schema_errors(error: pydantic.ValidationError) -> str:
    descriptions = []
    for details in error.errors()[:_MAX_ERRORS_SHOWN]:
        location = "/".join(map(str, details["loc"][:_MAX_KEYS_SHOWN]))
        descriptions.append(f"{location or 'the file'}: {details['msg']}")
    form = '{"features": {NAME: {' + ", ".join(Term.model_fields) + "}}}"
    return f"{'; '.join(descriptions)}. A contract has the form {form}"
