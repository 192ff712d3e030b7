"""The constants and structured array types that the splat kernels share."""

import math

import numpy as np

from manipkit.render.splats.simd import float32

TILE_SIDE = 8
LANES = TILE_SIDE**2
"""The number of pixels in a tile. They are numbered row by row from the top left."""

LOG_MIN_ALPHA = float32(-math.log(255))
"""A splat adds nothing to a pixel where its alpha is below 1/255."""

SCAN_CAMERA = np.dtype(
    [
        ("pos", "f8", 3),  # In the scan's frame and units.
        ("right", "f8", 3),  # The axes are in the scan's frame too. Their length is the metres in a unit of the scan,
        ("down", "f8", 3),  # so a dot product with one of them gives metres.
        ("forward", "f8", 3),
        ("focal", "f8", 2),  # As in `CAMERA`. In pixels, as are the next three.
        ("center", "f8", 2),
        ("width", "f8"),
        ("height", "f8"),
        ("near", "f8"),  # In metres, as is `far`.
        ("far", "f8"),
    ],
    align=True,
)
"""A pinhole camera, as the scan sees it."""

FOOTPRINT = np.dtype(
    [
        ("x", "f4"),  # The centre, in pixels to the right of and below the image's top left corner.
        ("y", "f4"),
        ("falloff_x", "f4"),
        ("shear", "f4"),
        ("falloff_y", "f4"),
        ("log_opacity", "f4"),
        ("depth", "f4"),  # Of the splat's centre, in metres.
        ("occlusion_depth", "f4"),  # The splat covers only the geoms that are deeper than this.
        ("color", "f4", 3),
        ("left", "i2"),  # It covers the columns from `left` up to but not including `right_end`,
        ("right_end", "i2"),
        ("rows", "i2", 2),  # and the rows from the first of these up to but not including the second.
    ],
    align=True,
)
"""A splat in one image. At (dx, dy) pixels from its centre,

    log alpha = log_opacity - (falloff_x (dx - shear dy))^2 - (falloff_y dy)^2
"""

TILE = np.dtype(
    [
        ("red", "f4", LANES),  # The splats' light so far, where 1 is white.
        ("green", "f4", LANES),
        ("blue", "f4", LANES),
        ("transmittance", "f4", LANES),  # The share of the light from behind them that passes them all.
        ("depth_limit", "f4", LANES),  # Only a splat whose occlusion depth is less than this is blended.
        ("median_depth", "f4", LANES),  # Of the splat that took the transmittance below a half, or 0 if none has.
        ("nearest", "f4", LANES),  # The least and the greatest occlusion depth among the splats that were blended.
        ("farthest", "f4", LANES),
    ],
    align=True,
)
"""The splats that have been blended in each pixel of a tile. Depths are in metres."""
