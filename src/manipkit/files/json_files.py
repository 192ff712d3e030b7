"""The JSON files that manipkit writes, and reads back."""

import json
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from manipkit.files.paths import write_atomically
from manipkit.runtime.errors import UsageError

Model = TypeVar("Model", bound=pydantic.BaseModel)


def write_json(path: Path, content: Any) -> None:
    """Write a pydantic model or plain data as JSON, whole or not at all."""
    if isinstance(content, pydantic.BaseModel):
        content = content.model_dump(mode="json")
    text = json.dumps(content, indent=2, allow_nan=False) + "\n"
    write_atomically(path, text.encode())


def read_model(path: Path, model: type[Model], mend: str = "Restore it from a copy, or make it again.") -> Model:
    try:
        return model.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, UnicodeError) as error:
        fault = "it is missing" if isinstance(error, FileNotFoundError) else "it is not UTF-8"
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
    raise UsageError(f"Cannot read {path}: {fault}. {mend}")


def read_versioned(path: Path, model: type[Model], newest: int) -> Model:
    """The version is read first, since a later format may fail in any way."""

    class Versioned(pydantic.BaseModel):
        format_version: pydantic.PositiveInt

    if (version := read_model(path, Versioned).format_version) > newest:
        raise UsageError(f"{path} has format version {version}, which is newer than this manipkit. Upgrade it.")
    return read_model(path, model)
