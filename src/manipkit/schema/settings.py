"""Keywords as users give them, checked, with one form of message."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import pydantic

from manipkit.files.privacy import refuse_withheld
from manipkit.runtime.errors import UsageError, unknown
from manipkit.schema.sizes import LARGEST


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _turned(pose: tuple[float, ...]) -> tuple[float, ...]:
    if not sum(part * part for part in pose[3:]) > 0:
        raise ValueError("the quaternion is zero")
    return pose


def as_text(given: Any) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def as_list(given: Any) -> Any:
    return [item.strip() for item in given.split(",")] if isinstance(given, str) else given


Number = Annotated[float, pydantic.BeforeValidator(_not_boolean)]
Whole = Annotated[int, pydantic.BeforeValidator(_not_boolean), pydantic.Field(ge=0)]
Count = Annotated[int, pydantic.BeforeValidator(_not_boolean), pydantic.Field(ge=1)]
Side = Annotated[Count, pydantic.Field(le=LARGEST, description=f"a whole number of pixels from 1 to {LARGEST}")]
Pose = Annotated[
    tuple[Number, ...],
    pydantic.Field(min_length=7, max_length=7),
    pydantic.BeforeValidator(as_list),
    pydantic.AfterValidator(_turned),
]
POSE = "x, y, z and a quaternion w, x, y, z that is not zero"


class Settings(pydantic.BaseModel):
    """A task's `gym.make` keywords, or the like. A field's description says what to give."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    noun: ClassVar[str] = "setting"

    @classmethod
    def read(cls, keywords: Mapping[str, Any]) -> Self:
        refuse_withheld(keywords)
        for key in keywords:
            if key not in cls.model_fields:
                raise unknown(cls.noun, key, cls.model_fields)
        try:
            return cls(**keywords)
        except pydantic.ValidationError as error:
            if isinstance(cause := error.errors()[0].get("ctx", {}).get("error"), UsageError):
                raise cause from None
            key = str(error.errors()[0]["loc"][0])
            expected = cls.model_fields[key].description
            raise UsageError(f"The {cls.noun} {key} cannot be {keywords[key]!r}. Give {expected}.") from None
