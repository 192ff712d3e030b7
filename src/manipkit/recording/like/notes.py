"""What `--like` tells the user of each thing that it decided."""

from typing import Literal, NamedTuple


class Note(NamedTuple):
    """One decision."""

    kind: Literal["matched", "guessed", "unmatched"]
    """Whether the original shows it, only suggests it, or could not be followed."""
    text: str
    """What was decided and, unless it was matched, how to change it."""
