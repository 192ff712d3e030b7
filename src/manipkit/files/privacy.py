"""Decides which keywords of someone else's env may be written into files that get shared."""

import re
from collections.abc import Mapping
from typing import Any

from manipkit.runtime.errors import UsageError

WITHHELD = "<withheld>"
"""What a dataset or a report holds in place of a private value."""

_SECRET_WORDS = re.compile(
    r"\b(key|token|auth|pass|pw|pwd|pin|user|login|account|email|host|url|uri|endpoint|cookie|session)\b"
    r"|apikey|secret|passw|passphrase|credential|username|hostname|authoriz|bearer|licen[cs]e"
)
# Names of options look like `rgb_array`, `reach-v3`, `8x8` or `SFFF`. Paths, addresses and generated keys do not.
_OPTION_WORD = (
    r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15}){1,4}\d{0,2}"  # Letters and perhaps a short number: rgb, PushT, v3
    r"|\d{1,4}(?:x\d{1,4}|[dD])?"  # A number, a size or a dimension: 64, 8x8, 3d
)
_MAX_OPTION_NAME_LENGTH = 40


class WithheldError(UsageError):
    """A task cannot be made without a setting that was not stored."""


def private_keywords(settings: Mapping[str, Any]) -> list[str]:
    """List the keywords that may hold a secret, an address or a path.

    Only the env knows what its keywords mean, so a value is public only if it is plainly harmless: a number, a
    flag or the name of an option, under a keyword whose name does not suggest a secret.
    """
    return [name for name, value in settings.items() if _is_private(name, value)]


def without_private(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the keywords, with `WITHHELD` in place of each private value."""
    shareable = dict(settings)
    for name in private_keywords(settings):
        shareable[name] = WITHHELD
    return shareable


def check_nothing_withheld(settings: Mapping[str, Any]) -> None:
    """Check that settings from a dataset or a checkpoint hold no `WITHHELD` in place of a value.

    Raises:
        WithheldError: If any value is withheld. The message asks the user to give those values again.
    """
    missing = [name for name, value in settings.items() if isinstance(value, str) and value == WITHHELD]
    if missing:
        options = " ".join(f"--set {name}=VALUE" for name in missing)
        raise WithheldError(f"Settings that may be private are not stored. Give them again with {options}.")


def _is_private(name: str, value: Any) -> bool:
    """Judge a value by its content and its keyword. `name` is empty for a value that has no keyword of its own."""
    if value is None or isinstance(value, bool):
        return False
    if _suggests_a_secret(name):
        return True
    if isinstance(value, Mapping):
        # A key can be a secret itself, and can also name one.
        return any(_is_private("", key) or _is_private(str(key), item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return any(_is_private("", item) for item in value)
    if isinstance(value, int | float):
        return False
    return not _is_option_name(value)


def _suggests_a_secret(name: str) -> bool:
    # Split camelCase and snake_case into words.
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    return _SECRET_WORDS.search(words) is not None


def _is_option_name(value: Any) -> bool:
    if not isinstance(value, str) or len(value) > _MAX_OPTION_NAME_LENGTH:
        return False
    words = [word for word in re.split(r"[_+, -]+", value) if word]
    return all(re.fullmatch(_OPTION_WORD, word) for word in words)
