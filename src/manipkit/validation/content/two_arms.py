"""Tells the two arms of a robot apart by the words `left` and `right` in the names of a state's dimensions.

One arm often waits while the other works. The camera on its wrist then rightly shows a still image.
"""

import re

import numpy as np

_OTHER_SIDE = {"left": "right", "right": "left"}


class TwoArms:
    """The dimensions of a state that have a twin, such as `left_gripper.pos` and `right_gripper.pos`, if any do."""

    def __init__(self, dimension_names: list[str]) -> None:
        words = [_words(name) for name in dimension_names]
        index_of = {own: index for index, own in enumerate(words)}
        self.twins = np.arange(len(words))
        """(width,) the place of each dimension's twin, or its own place if it has none."""
        self._sides = np.full(len(words), "", object)
        for index, own in enumerate(words):
            mirrored = tuple(_OTHER_SIDE.get(word, word) for word in own)
            if mirrored != own and mirrored in index_of:
                self.twins[index] = index_of[mirrored]
                self._sides[index] = _side_of(own)

    def shared_scale(self, inverse_std: np.ndarray) -> np.ndarray:
        """Give twins the (width, 1) factor of whichever moves more, since a waiting arm's deviation is only tremor."""
        of_twin = inverse_std[self.twins]
        return np.where(of_twin > 0, np.minimum(inverse_std, of_twin), inverse_std)

    def seen_by(self, camera: str) -> np.ndarray:
        """Mark the (width,) dimensions that should change a camera's image. One arm's camera ignores the other arm."""
        side = _side_of(_words(camera))
        if not side:
            return np.ones(len(self._sides), bool)
        return self._sides != _OTHER_SIDE[side]


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+|\d+", name.lower()))


def _side_of(words: tuple[str, ...]) -> str:
    """Give the first side that is named, as in `left_gripper_right_finger`, or nothing."""
    return next((word for word in words if word in _OTHER_SIDE), "")
