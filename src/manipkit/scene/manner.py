"""How the expert of one episode moves under `style=human`. No two people, and no two takes, are alike."""

from typing import Literal, NamedTuple

import numpy as np

Style = Literal["human", "direct"]

MANNER_FIELD = "manner"
"""The field of a set-up and a state that holds the manner. Only those under `style=human` have it."""


class Manner(NamedTuple):
    """The traits of each episode's motion, as (worlds,) arrays."""

    pace: np.ndarray
    """A factor on the arm's speed."""
    finger_pace: np.ndarray
    """A factor on the speed of the fingers."""
    bend: np.ndarray
    """How far a long move sets out to the left of the straight line, in radians."""
    arch: np.ndarray
    """How steeply a long move sets out upwards, as a slope."""
    clearance: np.ndarray
    """A factor on the room that is kept above objects."""
    lean: np.ndarray
    """How far the fingers lean away from the base as they grasp, in radians."""
    twist: np.ndarray
    """The turn about the vertical that the hand prefers, in radians."""
    grasp_height: np.ndarray
    """How far above the usual point an object is held, as a share of half of its height."""
    opening: np.ndarray
    """A factor on the room that the open fingers leave around an object."""
    opening_distance: np.ndarray
    """How near to an object closed fingers begin to open, as a share of the arm's reach."""


# Each trait has its value under `style=direct`, and then the least and the most that a person's is drawn from.
_TRAITS = {
    "pace": (1.0, 0.8, 1.05),
    "finger_pace": (1.0, 0.6, 1.1),
    "bend": (0.0, -0.5, 0.5),
    "arch": (0.0, 0.1, 0.6),
    "clearance": (1.0, 0.9, 1.4),
    "lean": (0.0, 0.0, 0.2),
    "twist": (0.0, -0.5, 0.5),
    "grasp_height": (0.0, -0.1, 0.25),
    "opening": (1.0, 0.9, 1.3),
    "opening_distance": (10.0, 0.12, 0.4),
}
_DIRECT, _LEAST, _MOST = np.transpose([_TRAITS[name] for name in Manner._fields])


def draw_manner(rng: np.random.Generator) -> np.ndarray:
    """Draw the value of a set-up's `MANNER_FIELD`."""
    return rng.uniform(_LEAST, _MOST, len(_TRAITS))


def is_human(state: np.ndarray) -> bool:
    """Say whether these states are of a task with `style=human`."""
    return MANNER_FIELD in (state.dtype.names or ())


def manner_of(state: np.ndarray) -> Manner:
    """Give each world's manner. Under `style=direct`, all have the plain one."""
    traits = state[MANNER_FIELD] if is_human(state) else np.broadcast_to(_DIRECT, (len(state), len(_DIRECT)))
    return Manner(*traits.T)
