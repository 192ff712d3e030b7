"""Reads the actions that a tabletop task's states remember."""

import numpy as np


def last_action(state: np.ndarray) -> np.ndarray:
    """Give the (worlds, values) action that was sent last, clipped. An episode starts with one that does nothing."""
    return state["actions"][:, 0]


def previous_action(state: np.ndarray) -> np.ndarray:
    """Give the (worlds, values) action that was sent one step before `last_action`."""
    return state["actions"][:, 1]
