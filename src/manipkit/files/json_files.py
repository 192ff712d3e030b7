"""Writes JSON files safely, and reads them back into pydantic models."""

import json
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from manipkit.files.paths import write_atomically
from manipkit.runtime.errors import UsageError

Model = TypeVar("Model", bound=pydantic.BaseModel)


def write_json(path: Path, content: Any) -> None:
    """Write a pydantic model or plain data as JSON. If the write fails, an earlier file stays as it was."""
    if isinstance(content, pydantic.BaseModel):
        content = content.model_dump(mode="json")
    text = json.dumps(content, indent=2, allow_nan=False) + "\n"
    write_atomically(path, text.encode())


def read_model(path: Path, model: type[Model], fix: str = "Restore it from a copy, or make it again.") -> Model:
    """Read a JSON file into a pydantic model.

    Args:
        path: The file, in UTF-8 with or without a byte order mark.
        model: The class that the content must fit.
        fix: A sentence that ends the error's message, and tells the user what to do.

    Raises:
        UsageError: If the file is missing, is not JSON, or does not fit the model.
    """
    try:
        return model.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        problem = "it is missing"
    except UnicodeError:
        problem = "it is not UTF-8"
    except pydantic.ValidationError as error:
        problem = _describe_first_error(error)
    raise UsageError(f"Cannot read {path}: {problem}. {fix}")


def read_versioned(path: Path, model: type[Model], newest_version: int) -> Model:
    """Read a JSON file that has a `format_version` into a pydantic model.

    Args:
        path: The file.
        model: The class that the content must fit.
        newest_version: The highest format version that this release can read.

    Raises:
        UsageError: If the file's format is too new, or if `read_model` cannot read it.
    """

    class Versioned(pydantic.BaseModel):
        format_version: pydantic.PositiveInt

    # The version is read on its own first, since a file in a later format could fail to fit in any confusing way.
    version = read_model(path, Versioned).format_version
    if version > newest_version:
        raise UsageError(
            f"{path} has format version {version}, which is newer than this manipkit can read. Upgrade manipkit."
        )
    return read_model(path, model)


def _describe_first_error(error: pydantic.ValidationError) -> str:
    first_error = error.errors()[0]
    key = ".".join(str(part) for part in first_error["loc"])
    if key:
        return f"{key}: {first_error['msg']}"
    return first_error["msg"]
