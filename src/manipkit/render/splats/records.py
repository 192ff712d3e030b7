"""The records that the kernels share."""

import math

from manipkit.render.spatial.records import record, single

TILE_SIDE = 8
LANES = TILE_SIDE**2

LOG_FAINTEST = single(-math.log(255))
"""A splat adds nothing to a pixel where its alpha is below 1/255."""

LENS = record(
    eye=("f8", 3),  # In the scan's frame, as are the axes, whose length makes metres of the scan's units.
    right=("f8", 3),
    down=("f8", 3),
    forward=("f8", 3),
    focal="f8",
    width="f8",
    height="f8",
    near="f8",
    far="f8",
)

FOOTPRINT = record(
    **dict.fromkeys(("x", "y", "across", "slope", "down", "log_opacity", "depth", "behind"), "f4"),
    colour=("f4", 3),
    columns=("i2", 2),
    rows=("i2", 2),
)
"""A splat in the picture. At (dx, dy) from its centre:

log alpha = log_opacity - (across (dx - slope dy))^2 - (down dy)^2

It covers the geoms that are deeper than `behind`.
"""

TILE = record(
    **dict.fromkeys(("red", "green", "blue", "clear", "limit", "surface", "nearest", "farthest"), ("f4", LANES))
)
"""The splats nearer than `limit`, blended.

`clear` is the share of light that passes them, and `surface` the depth at which that falls below a half, or 0.
`nearest` and `farthest` are the least and the greatest `behind` of those that counted.
"""
