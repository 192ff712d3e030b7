"""Checks a frame table's pusher against the PD law, without the engine."""

import numpy as np

from manipkit.pusht import tee

TOLERANCE_PX = 1e-3


def first_pd_error(positions: np.ndarray, targets: np.ndarray) -> tuple[int, float] | None:
    """The first row whose position does not follow from the start and the targets, and by how much."""
    position, velocity, replayed = complex(*positions[0]), 0j, []
    for x, y in targets.tolist():
        replayed.append((position.real, position.imag))
        for _ in range(tee.SUBSTEPS):
            velocity += (tee.STIFFNESS * (complex(x, y) - position) - tee.DAMPING * velocity) * tee.DT
            position += velocity * tee.DT
    errors = np.hypot(*(positions - np.array(replayed)).T)
    # Far outside the arena, float32 itself is coarser than the tolerance.
    wrong = ~(errors < np.maximum(TOLERANCE_PX, np.abs(positions).max(axis=1) * np.finfo(np.float32).eps))
    return (int(wrong.argmax()), float(errors[wrong.argmax()])) if wrong.any() else None
