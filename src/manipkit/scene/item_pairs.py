"""Gives each item of an episode a colour and a kind by which an instruction can tell it from the others."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from manipkit.scene.kinds import Kind

ITEM_COLORS = ("red", "green", "blue", "yellow", "orange", "purple", "pink", "white", "black")
"""The colours that items draw from. Grey and brown are left out, since they look like white and orange in shade."""

# A distractor that differs in both colour and kind teaches a policy to heed only one of the two words.
_SAME_COLOR_SHARE = 0.4
_SAME_KIND_SHARE = 0.4

Option = TypeVar("Option")


class Pair(NamedTuple):
    """A colour and a kind."""

    color: str
    kind: Kind

    @property
    def meaning(self) -> tuple[str, str]:
        """What a listener understands by the pair's words. Two pairs with the same meaning cannot be told apart."""
        return self.color, self.kind.family

    @property
    def is_held_out(self) -> bool:
        """Whether the pair is kept out of datasets, for evaluation."""
        return self.color in self.kind.held_out_colors


def draw_pair(options: Sequence[Pair], others: Sequence[Pair], rng: np.random.Generator) -> Pair:
    """Draw one of the options, which often has the colour or the kind of one of the other items."""
    likeness, which_other, which_option = rng.random(3).tolist()
    if others:
        other = _pick(others, which_other)
        if likeness < _SAME_COLOR_SHARE:
            options = [pair for pair in options if pair.color == other.color] or options
        elif likeness < _SAME_COLOR_SHARE + _SAME_KIND_SHARE:
            options = [pair for pair in options if pair.kind is other.kind] or options
    return _pick(options, which_option)


def _pick(options: Sequence[Option], share: float) -> Option:
    return options[int(share * len(options))]
