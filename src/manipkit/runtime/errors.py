"""The errors that manipkit raises on purpose."""

import difflib
from collections.abc import Iterable


class ManipkitError(Exception):
    """A failure whose message names the cause and the mend. The command line prints it bare."""


class UsageError(ManipkitError, ValueError):
    """A wrong call or unusable input."""


class MissingFileError(UsageError):
    """A file that a dataset or a checkpoint carries is missing or changed."""


class IntegrityError(ManipkitError):
    """Data that fails a check against the physics."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> UsageError:
    """The error for a name that is not among `valid`, with the nearest one suggested."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return UsageError(f"Unknown {kind} {name!r}.{hint} {choices}")


def check_count(name: str, value: int, least: int, most: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
