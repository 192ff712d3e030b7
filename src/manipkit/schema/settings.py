"""The base class and the field types for validating keywords that users give, such as those of `gym.make`."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import pydantic

from manipkit.files.privacy import check_nothing_withheld
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.schema.sizes import MAX_IMAGE_SIDE


def path_to_text(value: Any) -> Any:
    """Turn a path object into a string, before validation. Any other value stays as it is."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def split_at_commas(value: Any) -> Any:
    """Split a string at its commas, so that `--set` can give a list as `a,b,c`. Any other value stays as it is."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value


def _reject_bool(value: Any) -> Any:
    """Stop pydantic from reading true and false as 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _reject_zero_quaternion(pose: tuple[float, ...]) -> tuple[float, ...]:
    quaternion = pose[3:]
    squared_norm = sum(component * component for component in quaternion)
    if not squared_norm > 0:
        raise ValueError("the quaternion is zero")
    return pose


Number = Annotated[float, pydantic.BeforeValidator(_reject_bool)]
"""A number. Like the types below, it does not accept a bool."""

NonNegativeInt = Annotated[int, pydantic.BeforeValidator(_reject_bool), pydantic.Field(ge=0)]
"""A whole number from 0."""

PositiveInt = Annotated[int, pydantic.BeforeValidator(_reject_bool), pydantic.Field(ge=1)]
"""A whole number from 1."""

ImageSide = Annotated[
    PositiveInt, pydantic.Field(le=MAX_IMAGE_SIDE, description=f"a whole number of pixels from 1 to {MAX_IMAGE_SIDE}")
]
"""The width or the height of an image, in pixels."""

Pose = Annotated[
    tuple[Number, ...],
    pydantic.Field(min_length=7, max_length=7),
    pydantic.BeforeValidator(split_at_commas),
    pydantic.AfterValidator(_reject_zero_quaternion),
]
"""A position x, y, z in metres, and then a quaternion w, x, y, z, which need not have unit length."""

POSE_DESCRIPTION = "x, y, z and a quaternion w, x, y, z that is not zero"
"""The `description` for a field of the type `Pose`."""


class Settings(pydantic.BaseModel):
    """A frozen set of validated keywords, such as a task's keywords for `gym.make`.

    A subclass declares a field for each keyword. A field's `description` completes the sentence "Give ...",
    which the user sees in place of pydantic's words if the value is invalid.

    Attributes:
        noun: What messages call one of the keywords.
    """

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    noun: ClassVar[str] = "setting"

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate a user's keywords, and return them as settings.

        Raises:
            UsageError: If a keyword is unknown, or its value is invalid or was withheld from a dataset.
        """
        check_nothing_withheld(keywords)
        for key in keywords:
            if key not in cls.model_fields:
                raise unknown_name_error(cls.noun, key, cls.model_fields)
        try:
            return cls(**keywords)
        except pydantic.ValidationError as error:
            raise cls._as_usage_error(error, keywords) from None

    @classmethod
    def _as_usage_error(cls, error: pydantic.ValidationError, keywords: Mapping[str, Any]) -> UsageError:
        first_error = error.errors()[0]
        # A validator that raised a UsageError has already worded the message.
        cause = first_error.get("ctx", {}).get("error")
        if isinstance(cause, UsageError):
            return cause
        if not first_error["loc"]:  # A check of several fields together has failed.
            return UsageError(f"The {cls.noun}s do not fit together: {cause}")
        key = str(first_error["loc"][0])
        if key not in keywords:
            return UsageError(f"The {cls.noun} {key} has no default, so give it a value.")
        expected = cls.model_fields[key].description
        advice = f"Give {expected}" if expected else first_error["msg"]
        return UsageError(f"The {cls.noun} {key} cannot be {keywords[key]!r}. {advice}.")
