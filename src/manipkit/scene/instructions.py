"""Instructions in varied words. Some sentence forms are held out of datasets, for evaluation."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.scene.objects import Object

WORDING_FIELD = "wording"
"""The field of a set-up that decides the episode's wording. It is negative if the wording is a held-out one."""

_WORDINGS = 2**31
_PREPOSITION_ENDINGS = {"in": "", "into": "to"}


@dataclass(frozen=True)
class Wordings:
    """The ways to give one instruction.

    In a form, `{thing}` stands for an object's words without an article, such as "red mug". For a container,
    `{container:in}` gives "in the white bowl" or "on the white plate", and `{container:into}` gives "into" or "onto".

    Attributes:
        usual: The sentence forms of datasets.
        held_out: The sentence forms that only `held_out=wordings` draws.
    """

    usual: Sequence[str]
    held_out: Sequence[str]

    def __post_init__(self) -> None:
        for forms in (self.usual, self.held_out):
            if isinstance(forms, str) or not forms or not all(isinstance(form, str) for form in forms):
                raise UsageError(f"Wordings takes two lists of at least one sentence each, and not {forms!r:.80}.")
        for form in self.held_out:
            if form in self.usual:
                raise UsageError(f"The form {form!r} cannot be both usual and held out.")


def draw_wording(setup: np.ndarray, rng: np.random.Generator, is_held_out: bool) -> None:
    """Draw the number from which an episode's wording follows."""
    number = rng.integers(1, _WORDINGS)
    setup[WORDING_FIELD] = -number if is_held_out else number


def phrase(setup: np.ndarray, wordings: Wordings, **blanks: Object | str | Sequence[str]) -> str:
    """Give an episode's instruction, in the form and with the synonyms that the episode drew.

    Only a `SuiteTask` draws a wording. Any other task gets the same wording in every episode.

    Args:
        setup: The episode's set-up.
        wordings: The sentence forms to draw from.
        **blanks: For each name in braces in the forms, an object, a text, or a list of texts that mean the same.
    """
    if not isinstance(wordings, Wordings):
        raise UsageError(f"phrase takes Wordings(usual=[...], held_out=[...]), and not {wordings!r:.80}.")
    number = int(setup[WORDING_FIELD]) if WORDING_FIELD in (setup.dtype.names or ()) else 0
    rng = random.Random(number)
    form = _pick(wordings.held_out if number < 0 else wordings.usual, rng)

    words: dict[str, object] = {}
    for name, blank in blanks.items():
        if isinstance(blank, Object):
            words[name] = _ObjectWords(_pick(blank.synonyms(setup), rng), blank.preposition(setup))
        else:
            words[name] = blank if isinstance(blank, str) else _pick(blank, rng)
    try:
        return form.format_map(words)
    except KeyError as error:
        raise UsageError(f"The form {form!r} has the blank {error}, which phrase was not given.") from None


@dataclass(frozen=True)
class _ObjectWords:
    words: str
    preposition: str

    def __format__(self, spec: str) -> str:
        if not spec:
            return self.words
        if spec not in _PREPOSITION_ENDINGS:
            raise UsageError(f"In a form, an object's name may be followed by :in or :into, and not by :{spec}.")
        return f"{self.preposition}{_PREPOSITION_ENDINGS[spec]} the {self.words}"


def _pick(options: Sequence[str], rng: random.Random) -> str:
    # Of `Random`'s methods, only `random` is promised to give the same numbers in every version of Python.
    return options[int(rng.random() * len(options))]


PICK_UP = Wordings(
    usual=(
        "Pick up the {thing}.",
        "Lift the {thing}.",
        "Grab the {thing} and lift it.",
        "Pick the {thing} up.",
        "Lift the {thing} off the table.",
        "Take the {thing} and hold it up.",
    ),
    held_out=(
        "Raise the {thing} into the air.",
        "Get hold of the {thing} and raise it.",
        "Could you hold up the {thing}?",
    ),
)
"""The ways to ask for a `thing` to be lifted."""

PUT_IN = Wordings(
    usual=(
        "Put the {thing} {container:in}.",
        "Place the {thing} {container:in}.",
        "Move the {thing} {container:into}.",
        "Pick up the {thing} and put it {container:in}.",
        "Grab the {thing} and place it {container:in}.",
        "Take the {thing} and set it down {container:in}.",
    ),
    held_out=(
        "The {thing} goes {container:in}.",
        "Transfer the {thing} to the {container}.",
        "Could you leave the {thing} {container:in}?",
    ),
)
"""The ways to ask for a `thing` to be put in a `container`."""
