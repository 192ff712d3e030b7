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
_OPTION_WORD = r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15}){1,4}\d{0,2}|\d{1,4}(?:x\d{1,4}|[dD])?"
_LONGEST_OPTION_NAME = 40


class WithheldError(UsageError):
    """A task cannot be made without a setting that was not stored."""


def private_keywords(settings: Mapping[str, Any]) -> list[str]:
    """List the keywords that may hold a secret, an address or a path.

    Only the env knows what its keywords mean, so a value is public only if it is plainly harmless: a number, a
    flag or the name of an option, under a keyword whose name does not suggest a secret.
    """
    return [name for name, value in settings.items() if _is_private(name, value)]


def without_private(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the keywords, with `WITHHELD` in place of each private value."""
    return {**settings, **dict.fromkeys(private_keywords(settings), WITHHELD)}


def refuse_withheld(settings: Mapping[str, Any]) -> None:
    """Ask the user for the values that a dataset or a checkpoint does not hold."""
    missing = [name for name, value in settings.items() if isinstance(value, str) and value == WITHHELD]
    if missing:
        options = " ".join(f"--set {name}=VALUE" for name in missing)
        raise WithheldError(f"Settings that may be private are not stored. Give them again with {options}.")


def _is_private(name: str, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if _suggests_a_secret(name):
        return True
    if isinstance(value, Mapping):
        return any(_is_private("", key) or _is_private(str(key), part) for key, part in value.items())
    if isinstance(value, list | tuple):
        return any(_is_private("", part) for part in value)
    if isinstance(value, int | float):
        return False
    return not _is_option_name(value)


def _suggests_a_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    return _SECRET_WORDS.search(words) is not None


def _is_option_name(value: Any) -> bool:
    if not isinstance(value, str) or len(value) > _LONGEST_OPTION_NAME:
        return False
    return all(re.fullmatch(_OPTION_WORD, word) for word in re.split(r"[_+, -]+", value) if word)
