"""Pairs the values of the action with those of the state that they command."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from manipkit.datasets.reader.info import Feature

_MOST_PAIRS = 128
# These words say whose value it is, and not which joint's.
_ROLE_WORDS = frozenset(
    "action observation obs state main leader follower target cmd command desired goal pos position q".split()  # noqa: SIM905
)
_NUMBERING_WORDS = frozenset(("dimension", "dim", "motor"))
_GRIPPER_NAME = re.compile(r"grip|finger|thumb|pinky|hand|jaw|claw|suction", re.IGNORECASE)
_VELOCITY_NAME = re.compile(r"vel|speed|twist|omega|(^|[\W_])([vw][xyz]?|dq\d*)($|[\W_])", re.IGNORECASE)
_JOINTS_OF_AN_ARM = (6, 7, 8)
# An action is a rate if it explains at least this share of the state's squared steps.
_LEAST_EXPLAINED_SHARE = 0.4


@dataclass(frozen=True)
class Pairs:
    """The values of the action that may be targets for values of the state. Each such pair is called a *joint*."""

    names: list[str]
    """The name of each joint, as the state gives it."""
    in_state: np.ndarray
    """(joints,) the place of each joint in the state."""
    in_action: np.ndarray
    is_gripper: np.ndarray
    """(joints,) which joints are fingers, which an object may rightly keep from their targets."""
    are_named: bool
    """Whether names make the pairs. If not, they are paired by their order, which only the data can bear out."""

    @classmethod
    def of_features(cls, state: Feature, action: Feature) -> Self:
        """Pair the values that have the same name, such as `elbow.pos` and `elbow_target`, or else all by order."""
        state_names = state.dimension_names(state.width)
        state_keys = _keys(state_names)
        action_keys = _keys(action.dimension_names(action.width))
        places = [(state_keys[key], action_keys[key]) for key in state_keys if key in action_keys]
        are_named = bool(places)
        if not are_named:
            places = [(place, place) for place in range(min(state.width, action.width))]
        in_state, in_action = np.transpose(places[:_MOST_PAIRS])

        names = [state_names[place] for place in in_state]
        is_gripper = is_named_as_gripper(names)
        if not are_named:
            # By custom, each arm's last value is its gripper.
            for size in _JOINTS_OF_AN_ARM:
                if action.width in (size, 2 * size):
                    is_gripper |= in_action % size == size - 1
        return cls(names, in_state, in_action, is_gripper, are_named)

    def only(self, is_kept: np.ndarray) -> Self:
        """Give the pairs that the (joints,) mask marks."""
        names = [name for name, keeps in zip(self.names, is_kept, strict=True) if keeps]
        return type(self)(
            names, self.in_state[is_kept], self.in_action[is_kept], self.is_gripper[is_kept], self.are_named
        )


def is_named_as_gripper(names: list[str]) -> np.ndarray:
    """Mark the (names,) values whose names say that they are fingers."""
    return np.array([bool(_GRIPPER_NAME.search(name)) for name in names])


def is_named_as_velocity(names: list[str]) -> np.ndarray:
    """Mark the (names,) values whose names say that they are velocities, such as `vx` or `base.vel`."""
    return np.array([bool(_VELOCITY_NAME.search(name)) for name in names])


def is_rate(action: np.ndarray, state: np.ndarray, next_steps: np.ndarray) -> np.ndarray:
    """Mark the (joints,) actions that say how fast the state changes better than they say where it goes.

    Args:
        action: (joints, samples) actions.
        state: The state in the same rows.
        next_steps: The state's change from each of those rows to the next, in any unit.
    """
    explained_share = np.nansum(action * next_steps, axis=1) ** 2
    explained_share /= np.nansum(action**2, axis=1) * np.nansum(next_steps**2, axis=1)
    deviations = state - np.nansum(state, axis=1, keepdims=True) / np.isfinite(state).sum(axis=1, keepdims=True)
    error_as_target = np.nansum((action - state) ** 2, axis=1) / np.nansum(deviations**2, axis=1)
    return (explained_share > _LEAST_EXPLAINED_SHARE) & (1 - explained_share < error_as_target)


def _keys(names: list[str]) -> dict[tuple[str, ...], int]:
    """Give the place of each value by the words of its name. A name that only numbers its value says nothing."""
    places: dict[tuple[str, ...], int] = {}
    for place, name in enumerate(names):
        words = [word for word in re.findall(r"[^\W\d_]+|\d+", name.lower()) if word not in _ROLE_WORDS]
        if not all(word.isdigit() or word in _NUMBERING_WORDS for word in words):
            places.setdefault(tuple(words), place)
    return places
