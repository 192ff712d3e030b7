"""Renders an episode's images in bounded memory."""

from collections.abc import Iterator

import numpy as np

from manipkit.world.observer import CameraStream

# A batch is this small so that its images are still in the CPU's cache when they are read.
_BYTES_PER_BATCH = 1 << 20


def render_images(camera: CameraStream, states: np.ndarray) -> Iterator[np.ndarray]:
    """Render one camera's image of each state, a few images at a time.

    Args:
        camera: The camera to render.
        states: (states,) simulator state records.

    Yields:
        (height, width, 3) uint8 RGB images or, from a depth camera, (height, width) depths in metres.
    """
    if camera.film:
        yield from camera.film(states)
        return
    bytes_per_image = camera.size.width * camera.size.height * 3
    batch_size = max(_BYTES_PER_BATCH // bytes_per_image, 1)
    for start in range(0, len(states), batch_size):
        yield from camera.draw(states[start : start + batch_size])
