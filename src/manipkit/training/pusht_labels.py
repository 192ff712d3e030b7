"""Labels Push-T's images with the corners of the T."""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.observers import KEYPOINTS
from manipkit.tasks.pusht import PushT
from manipkit.training.labels import Labeller


class TeeLabeller(Labeller):
    """The image shows just the arena, so the corners' places in it are all that a policy needs."""

    point_count = len(KEYPOINTS)
    value_count = 0

    def estimates(self, states: np.ndarray) -> np.ndarray:
        """Give the corners' (rows, 16) interleaved columns and rows."""
        x, y, angle = states["block_pose"].T[:, :, None]
        corners = x + 1j * y + KEYPOINTS * np.exp(1j * angle)
        return 2 * corners.view(np.float64) / tee.ARENA_SIZE - 1

    def points(self, states: np.ndarray) -> list[np.ndarray]:
        """Give the corners in the one camera."""
        return [self.estimates(states).reshape(len(states), -1, 2)]


def tee_labellers(task: PushT) -> list[Labeller]:
    """Give the labeller, unless a policy would lack the pusher's position or the goal's pose."""
    settings = task.settings
    return [TeeLabeller()] if settings.obs_type == "pixels_agent_pos" and settings.goal_pose != "random" else []
