"""Varies recorded images, so that a policy does not learn a few episodes' pixels by heart."""

import numpy as np
import torch
from torch import Tensor

_MOST_SHIFT_SHARE = 0.04
_MOST_GAIN_CHANGE = 0.2
_MOST_TINT_CHANGE = 0.05  # Instructions name things by their colours.


def shifted(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each of some (batch, height, width, 3) images by a few pixels. Its edge fills the gap."""
    batch, height, width, _ = images.shape
    most = max(round(_MOST_SHIFT_SHARE * max(height, width)), 1)
    padded = np.pad(images, ((0, 0), (most, most), (most, most), (0, 0)), "edge")
    corners = rng.integers(2 * most + 1, size=(batch, 2))
    return np.stack(
        [image[top : top + height, left : left + width] for image, (top, left) in zip(padded, corners, strict=True)]
    )


def relit(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Change the brightness and the white balance of (batch, height, width, 3) images that run from -1 to 1."""
    gains = 1 + _MOST_GAIN_CHANGE * rng.uniform(-1, 1, (len(images), 1, 1, 1))
    gains = gains * (1 + _MOST_TINT_CHANGE * rng.uniform(-1, 1, (len(images), 1, 1, 3)))
    return images.add_(1).mul_(torch.as_tensor(gains, dtype=images.dtype)).sub_(1).clamp_(max=1)
