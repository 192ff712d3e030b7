"""The errors that manipkit raises on purpose, and helpers that word the common ones."""

import difflib
from collections.abc import Iterable

_LEAST_LIKENESS = 0.75  # This is difflib's ratio. One wrong letter in four still passes.


class ManipkitError(Exception):
    """A failure whose message gives the cause and the fix. The command line prints it without a traceback."""


class UsageError(ManipkitError, ValueError):
    """The call is wrong, or its input cannot be used."""


class MissingFileError(UsageError):
    """A file that belongs to a dataset or a checkpoint is missing or has been changed."""


class IntegrityError(ManipkitError):
    """The data has failed a check, such as a replay against the physics, and the work cannot go on."""


def unknown_name_error(noun: str, name: object, valid: Iterable[str]) -> UsageError:
    """Return an error for a name that is not valid. Its message lists the valid names and suggests a near one.

    Args:
        noun: What the name should have named, such as `camera`.
        name: The name that the user gave.
        valid: The names that would have been accepted.
    """
    valid_names = list(valid)
    sentences = [f"Unknown {noun} {name!r}."]
    nearest = _near_name(str(name), valid_names)
    if nearest is not None:
        sentences.append(f"Did you mean {nearest!r}?")
    if valid_names:
        sentences.append(f"Choose from: {', '.join(valid_names)}.")
    else:
        sentences.append("There are none.")
    return UsageError(" ".join(sentences))


def _near_name(name: str, valid_names: list[str]) -> str | None:
    """Find the valid name of which `name` is a misspelling, or the only one that it is the start of."""
    by_lower_case = {valid.lower(): valid for valid in valid_names}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=_LEAST_LIKENESS)
    matches = matches or [valid for valid in by_lower_case if sorted(valid) == sorted(name.lower())]
    matches = matches or [valid for valid in by_lower_case if len(name) > 2 and valid.startswith(name.lower())]
    return by_lower_case[matches[0]] if len(matches) == 1 else None


def check_count(name: str, value: int, minimum: int, maximum: int) -> None:
    """Check that an argument is a whole number within a range. NumPy's integers count as whole, and bools do not.

    Args:
        name: The argument's name, for the message.
        value: The value that the user gave.
        minimum: The lowest value allowed.
        maximum: The highest value allowed.

    Raises:
        UsageError: If the value is not a whole number, or is out of range.
    """
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_integer or not minimum <= value <= maximum:
        raise UsageError(f"{name} must be a whole number from {minimum} to {maximum:,}, not {value!r}.")
