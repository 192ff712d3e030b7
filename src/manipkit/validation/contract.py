"""A team's own declaration of its features."""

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
from manipkit.runtime.findings import Findings

LARGEST_CONTRACT = 10 * 2**20

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Bound = Number | list[Number | None] | None


class Term(pydantic.BaseModel, extra="forbid"):
    unit: str
    shape: tuple[pydantic.PositiveInt, ...] = Field(min_length=1)
    meaning: str
    range: tuple[Bound, Bound] = (None, None)
    mask: str | None = None

    @pydantic.field_validator("range", mode="before")
    @classmethod
    def _null_is_unbounded(cls, given: Any) -> Any:
        return (None, None) if given is None else given

    @pydantic.model_validator(mode="after")
    def _range_fits(self) -> Self:
        if any(isinstance(bound, list) and len(bound) != math.prod(self.shape) for bound in self.range):
            raise ValueError(f"a bound is one number, or a list of {math.prod(self.shape)}")
        low, high = self.bounds(np.dtype(float))
        if (low > high).any():
            raise ValueError("the range is [low, high], and its low is above its high")
        return self

    def bounds(self, dtype: np.dtype) -> list[np.ndarray]:
        """NaN where there is none. They are rounded as the values were, so that a value on a bound is inside."""
        return [np.array(bound, float).astype(dtype if dtype.kind == "f" else float) for bound in self.range]


class _File(pydantic.BaseModel, extra="forbid"):
    description: str | None = None
    features: dict[str, Term] = Field(min_length=1)


Contract = dict[str, Term]


def read_contract(path: Path) -> Contract:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in collections.Counter(key for key, _ in pairs).items():
            if count > 1:
                raise ValueError(f"{key!r} is given twice")
        return dict(pairs)

    if not path.is_file() or path.stat().st_size > LARGEST_CONTRACT:
        raise UsageError(f"The contract {path} is not a file of at most 10 MB.")
    try:
        return _File.model_validate(json.loads(path.read_bytes(), object_pairs_hook=distinct)).features
    except pydantic.ValidationError as error:
        faults = (f"{'/'.join(map(str, each['loc'][:4])) or 'the file'}: {each['msg']}" for each in error.errors()[:3])
        keys = ", ".join(Term.model_fields)
        reason = f'{"; ".join(faults)}. It holds {{"features": {{NAME: {{{keys}}}}}}}'
    except (ValueError, RecursionError) as error:
        reason = f"{error}. It must be JSON"
    raise UsageError(f"Cannot read the contract {path}: {reason}.")


def binding_terms(contract: Contract, dataset: Dataset, findings: Findings) -> Contract:
    """The terms that the declared features meet, and that can therefore be applied to their values."""
    features = dataset.info.features
    for name, term in contract.items():
        width, mask = math.prod(term.shape), features.get(term.mask or "")
        if name not in features:
            found, expected = "no such feature", f"one of shape {list(term.shape)}"
        elif features[name].shape not in (term.shape, (width,)):
            found, expected = f"shape {list(features[name].shape)}", f"{list(term.shape)}, or that flattened"
        elif (unit := dataset.stated["features"].get(name, {}).get("unit", term.unit)) != term.unit:
            found, expected = f"the unit {unit!r}", repr(term.unit)
        elif name not in dataset.numeric and (term.mask or term.range != (None, None)):
            found, expected = f"the dtype {features[name].dtype}", "numbers, since it has a range or a mask"
        elif term.mask and not (mask and mask.dtype == "bool" and mask.width in (1, width)):
            found = f"{mask.dtype} {list(mask.shape)}" if mask else "no such feature"
            expected = f"the mask {term.mask}: a bool for each value, or for each row"
        else:
            continue
        findings.add("contract-mismatch", found, expected, feature=name)
    return {name: term for name, term in contract.items() if not findings.has("contract-mismatch", feature=name)}
