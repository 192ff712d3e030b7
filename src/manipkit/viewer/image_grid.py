"""Shows a dataset's cameras side by side in the page's 3D scene."""

import math
from typing import Any

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.viewer.page import Page

# Lengths are in scene units, in which a column of the grid is 1 wide.
_IMAGE_SIDE = 0.94
_ROW_HEIGHT = 1.05
_EYE_HEIGHT_PER_COLUMN = 1.45
_FACE_UP_WXYZ = (0, 1, 0, 0)
_MIN_SHARP_PX = 256  # The browser would blur a smaller image as it enlarges it, so its pixels are repeated first.
_MISSING_IMAGE = np.full((1, 1, 3), 128, np.uint8)


class ImageGrid:
    """A near-square grid of labelled images, which lies flat and is seen from above.

    Attributes:
        cameras: The feature name of each image.
    """

    def __init__(self, page: Page, dataset: Dataset) -> None:
        self.cameras = dataset.shown_cameras
        columns = max(math.ceil(math.sqrt(len(self.cameras))), 1)
        rows = math.ceil(len(self.cameras) / columns)
        # A camera that looked exactly straight down would have no up direction.
        page.set_camera(eye=(0, -0.002, _EYE_HEIGHT_PER_COLUMN * columns), target=(0, 0, 0))

        self._handles: dict[str, Any] = {}
        for index, camera in enumerate(self.cameras):
            row, column = divmod(index, columns)
            x = column - (columns - 1) / 2
            y = _ROW_HEIGHT * ((rows - 1) / 2 - row)
            size = dataset.info.features[camera].image_size
            width = _IMAGE_SIDE * size.width / max(size)
            height = _IMAGE_SIDE * size.height / max(size)
            self._handles[camera] = page.scene.add_image(
                f"/screens/{index}",
                _MISSING_IMAGE,
                render_width=width,
                render_height=height,
                format="jpeg",
                jpeg_quality=90,
                wxyz=_FACE_UP_WXYZ,
                position=(x, y, 0),
                cast_shadow=False,
                receive_shadow=False,
            )
            page.scene.add_label(f"/labels/{index}", camera, position=(x - width / 2, y - height / 2, 0))

    def show(self, camera: str, image: np.ndarray | None) -> None:
        """Show a camera's (height, width, 3) RGB image, or plain grey for None."""
        if image is None:
            image = _MISSING_IMAGE
        height, width, _channels = image.shape
        zoom = max(_MIN_SHARP_PX // max(height, width), 1)
        self._handles[camera].image = image.repeat(zoom, axis=0).repeat(zoom, axis=1)
