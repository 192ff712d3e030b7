"""Checks recorded pusher positions against the PD law, independently of the engine.

Nothing can stop the pusher, so its path follows from its start and its targets alone.
"""

from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee

TOLERANCE_PX = 1e-3
"""How far a recorded position may lie from the replayed one."""


class PDMismatch(NamedTuple):
    """A frame whose recorded pusher position is not the one that the PD law gives."""

    frame: int
    distance_px: float
    """The distance between the recorded and the replayed position."""


def first_pd_mismatch(positions: np.ndarray, targets: np.ndarray) -> PDMismatch | None:
    """Find the first frame of an episode whose pusher position does not follow from the targets before it.

    Args:
        positions: (frames, 2) pusher positions before each action, in px in the world frame. The pusher must start
            at rest.
        targets: (frames, 2) the PD target of each action, in px in the world frame.

    Returns:
        The first mismatch, or None if every position agrees. A position that is NaN is a mismatch.
    """
    offsets = positions - _replay(complex(*positions[0]), targets)
    distances = np.hypot(*offsets.T)

    # Far outside the arena, float32 itself is coarser than the tolerance.
    resolution = np.abs(positions).max(axis=1) * np.finfo(np.float32).eps
    agrees = distances < np.maximum(TOLERANCE_PX, resolution)
    if agrees.all():
        return None
    frame = int(agrees.argmin())
    return PDMismatch(frame, float(distances[frame]))


def _replay(start: complex, targets: np.ndarray) -> np.ndarray:
    """Integrate the PD law from rest, and return the (frames, 2) positions before each target is applied."""
    position = start
    velocity = 0j
    positions = []
    for x, y in targets.tolist():
        positions.append((position.real, position.imag))
        target = complex(x, y)
        for _ in range(tee.SUBSTEPS):
            acceleration = tee.STIFFNESS * (target - position) - tee.DAMPING * velocity
            velocity += acceleration * tee.DT
            position += velocity * tee.DT
    return np.array(positions)
