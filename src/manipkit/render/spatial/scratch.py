"""The structured array types in which the kernels work, and the layout of a tile's samples."""

import numpy as np

from manipkit.runtime.lanes import LANE_COUNT

CELL_SIDE = 4
CELLS_A_SIDE = 4
CELL_COUNT = CELLS_A_SIDE**2
"""The cells of a tile are numbered row by row from the top left, and so are the pixels of a cell."""
TILE_SIDE = CELL_SIDE * CELLS_A_SIDE

# A tile is sampled in *layers*, each of which is a square lattice of points. A *packet* is 16 samples of one layer.
CENTERS = 0
"""The layer of the pixels' centres, which give the depth and the ids. It has a packet for each cell."""
CORNERS = 1
"""The layer of the 5 x 5 corners of the cells, row by row. They fill two packets."""
FIRST_SUBSAMPLE = 2
"""The first of four more layers with a packet for each cell, which antialias edges."""
LAYER_COUNT = 6

CORNERS_A_SIDE = CELLS_A_SIDE + 1
FIRST_CORNER_PACKET = CORNERS * CELL_COUNT
"""Packet p of layer l has the index 16 l + p."""

LAYER_OFFSETS = np.array([(4, 4), (0, 0), (3, 1), (7, 3), (1, 5), (5, 7)], np.float32) / 8
"""(layers, 2) the x and y of each layer's first sample, in pixels from the tile's top left corner."""


def _sample_positions() -> np.ndarray:
    rows, columns = np.divmod(np.arange(LANE_COUNT), CELL_SIDE)
    in_cell = np.array([columns, rows])
    in_tile = CELL_SIDE * in_cell[:, :, None] + in_cell[:, None, :]
    positions = in_tile[:, None] + LAYER_OFFSETS.T[:, :, None, None]

    corners = np.arange(CELL_COUNT * LANE_COUNT).clip(max=CORNERS_A_SIDE**2 - 1)  # The last fills the spare lanes.
    rows, columns = np.divmod(corners.reshape(CELL_COUNT, LANE_COUNT), CORNERS_A_SIDE)
    positions[:, CORNERS] = CELL_SIDE * np.array([columns, rows])
    return np.ascontiguousarray(positions.reshape(2, -1, LANE_COUNT), np.float32)


SAMPLE_X, SAMPLE_Y = _sample_positions()
"""(packets, 16) where each sample lies, in pixels from the tile's top left corner."""

CELL_CENTER_X = SAMPLE_X[:CELL_COUNT].mean(axis=1)
CELL_CENTER_Y = SAMPLE_Y[:CELL_COUNT].mean(axis=1)

_TOP_LEFT_CORNERS = np.arange(CELL_COUNT) + np.arange(CELL_COUNT) // CELLS_A_SIDE
CORNERS_OF_CELLS = np.add.outer([0, 1, CORNERS_A_SIDE, CORNERS_A_SIDE + 1], _TOP_LEFT_CORNERS).astype(np.int32)
"""(4, cells) the numbers of each cell's top left, top right, bottom left and bottom right corner."""

FACET_BITS = 5
"""A sample's *surface* is its geom's slot, shifted left by this many bits, plus the facet if that geom is a mesh."""

# The next three records hold only 4-byte fields, so that they can be compared word by word.

CAMERA_VIEW = np.dtype(
    [
        ("pixel_size", "f4", 2),  # A pixel's width and height on the image plane.
        ("center", "f4", 2),  # The principal point, in pixels.
        ("near", "f4"),
        ("far", "f4"),
        ("right", "f4", 3),  # The camera's unit axes, in the world frame.
        ("up", "f4", 3),
        ("forward", "f4", 3),
        ("ambient", "f4", 3),  # The sum of all lights'.
        ("gain", "f4", 3),
        ("vignetting", "f4"),  # The share of the light that is lost, over the squared distance on the image plane.
        ("is_webcam", "i4"),
        ("max_light", "f4"),
    ]
)
"""A camera as the kernels use it."""

GEOM_VIEW = np.dtype(
    [
        ("is_occluder", "i4"),  # Whether it casts soft shadows.
        ("type", "i4"),
        ("label", "i4"),  # The geom's id + 1.
        ("whole_body_id", "i4"),  # Its body if the body's geoms do not shade each other, and otherwise NOTHING.
        ("mesh_id", "i4"),
        ("origin", "f4", 3),  # The camera's position, in the geom frame.
        ("right", "f4", 3),  # The camera's unit axes, in the geom frame.
        ("up", "f4", 3),
        ("forward", "f4", 3),
        ("half_extents", "f4", 3),  # Of the geom's bounding box.
        ("min_depth", "f4"),  # Of that box.
        ("left", "i4"),  # The box may cover the columns from `left` up to but not including `right_end`,
        ("right_end", "i4"),
        ("top", "i4"),  # and the rows from `top` up to but not including `bottom_end`.
        ("bottom_end", "i4"),
        ("gap", "f4", 3),  # How far the camera is outside the box along each of the box's axes, or 0.
        ("inwards", "f4", 3),  # The sign of the direction from the camera to the box along each axis, or 0.
        ("ray_margin", "f4", 3),  # How much a ray may differ from that through the middle of its cell,
        ("moment_margin", "f4", 3),  # and how much its cross product with `origin` may.
        ("rgba", "f4", 4),
        ("specular", "f4"),
        ("shininess", "f4"),
        ("emission", "f4"),
        ("texture", "i4"),
        ("texrepeat", "f4", 2),
        ("texture_scales", "f4", 3),  # They map the bounding box to [-1, 1], or are 1 along an axis in metres.
        ("shows_backdrop", "i4"),
    ]
)
"""A geom as one camera sees it. It holds all of the geom that the image depends on, or zeros if it is hidden."""

LIGHT_VIEW = np.dtype(
    [
        ("type", "i4"),
        ("pos", "f4", 3),  # In view coordinates.
        ("dir", "f4", 3),  # A unit vector in view coordinates.
        ("diffuse", "f4", 3),
        ("specular", "f4", 3),
        ("has_specular", "i4"),
        ("attenuation", "f4", 3),
        ("cos_cutoff", "f4"),
        ("exponent", "f4"),
        ("softness", "f4"),  # It is 0 unless this light's shadows are drawn, and are soft.
        ("has_shadow_map", "i4"),
        # The fields from here on describe the shadow map, and change whenever a geom moves.
        ("shadow_matrix", "f4", (3, 4)),  # Projects a point in view coordinates into the light's shadow map.
        ("shadow_map_side", "f4"),  # In texels. The array that holds the map may be larger.
        ("shadow_texel_size", "f4"),  # The width of one of the map's texels, at depth 1 from the light.
        ("shadow_bounds", "f4", (2, 2)),  # As `shadows.occupied_bounds` gives them.
    ]
)
"""A light as one camera sees it."""

SLAB_COUNT = 6

OCCLUDERS = np.dtype(
    [
        ("slot", "i4", LANE_COUNT),  # NOTHING in a spare lane.
        ("whole_body_id", "i4", LANE_COUNT),
        ("origin", "f4", (3, LANE_COUNT)),  # From `whole_body_id` to `forward`, as in `GEOM_VIEW`.
        ("right", "f4", (3, LANE_COUNT)),
        ("up", "f4", (3, LANE_COUNT)),
        ("forward", "f4", (3, LANE_COUNT)),
        ("core", "f4", (3, LANE_COUNT)),  # The shape is all within `rounding` of a box with these half extents,
        ("core_radius", "f4", LANE_COUNT),  # which is first cut to within this distance of its z axis.
        ("rounding", "f4", LANE_COUNT),
        ("reach", "f4", LANE_COUNT),  # How far its contact shading reaches.
        ("to_light", "f4", (3, LANE_COUNT)),  # A unit vector in the geom frame.
        ("slab_normal", "f4", (SLAB_COUNT, 3, LANE_COUNT)),  # Unit vectors in the geom frame, across the light.
        ("slab_middle", "f4", (SLAB_COUNT, LANE_COUNT)),
        ("slab_half_width", "f4", (SLAB_COUNT, LANE_COUNT)),
        ("least_half_width", "f4", LANE_COUNT),
    ]
)
"""Sixteen geoms, in the simplified form in which they cast soft shadows. See `occlusion`."""

MAX_KEPT_PATCHES = 12

TILE_HISTORY = np.dtype(
    [
        ("is_stale", "i4"),  # Whether the tile has to be drawn again.
        ("is_blank", "i4"),  # Whether it has been drawn with no geom in it.
        ("patch_count", "i4"),
        ("spheres", "f4", (MAX_KEPT_PATCHES, 4)),  # Around its first patches: view coordinates, and then the radius.
    ]
)
"""What is remembered of a tile from one image to the next."""

_PACKETS = (LAYER_COUNT * CELL_COUNT, LANE_COUNT)
_PATCH_PACKETS = (CELL_COUNT + 2, LANE_COUNT)  # The cells, and then the corners.

TILE = np.dtype(
    [
        # What each sample shows.
        ("depth", "f4", _PACKETS),
        ("surface", "i4", _PACKETS),
        ("mesh_normal", "f4", (3, *_PACKETS)),  # In the geom frame. These two are set only where a mesh is shown.
        ("mesh_uv", "f4", (2, *_PACKETS)),
        # The patch that is being shaded. It has one point in each pixel, which lies on the patch's geom.
        ("patch_x", "f4", _PATCH_PACKETS),  # As `SAMPLE_X`.
        ("patch_y", "f4", _PATCH_PACKETS),
        ("patch_depth", "f4", _PATCH_PACKETS),
        ("patch_normal", "f4", (3, *_PATCH_PACKETS)),
        ("patch_uv", "f4", (2, *_PATCH_PACKETS)),
        ("coverage", "f4", _PATCH_PACKETS),  # The share of the pixel that shows the geom.
        ("light", "f4", (6, *_PATCH_PACKETS)),  # Factors on the albedo's red, green and blue, and what is then added.
        ("light_terms", "f4", (4, CELL_COUNT)),  # The coefficients of 1, x, y and xy that blend a cell's corners.
        ("texel_address", "i4", (4, CELL_COUNT, LANE_COUNT)),  # Of the four texels that are blended.
        ("texel_fraction", "f4", (2, CELL_COUNT, LANE_COUNT)),  # Where the point lies between them.
        ("albedo", "f4", (3, CELL_COUNT, LANE_COUNT)),  # The texture's colour, from 0 to 1.
        # The cluster that is being rasterised, by triangle.
        ("edges", "f4", (3, 3, LANE_COUNT)),  # The coefficients of x, y and 1 in the weight of each corner.
        ("edge_slopes", "f4", (3, LANE_COUNT)),  # The most that each weight changes from a pixel to a neighbour.
        ("corner_depth", "f4", (3, LANE_COUNT)),
        ("packets", "i4", (LAYER_COUNT, LANE_COUNT)),  # The bits of the packets that its bounds hold a sample of.
        # The result.
        ("color", "f4", (3, CELL_COUNT, LANE_COUNT)),  # From 0 to 1.
        ("cell_bytes", "u1", 4 * LANE_COUNT),
        ("left", "i4"),  # The tile's place in the image, in pixels.
        ("top", "i4"),
        ("corner_ray", "f4", 2),  # Where the ray through its top left corner meets the image plane.
    ]
)
"""All that is known of the tile that is being drawn. It is one record, so that functions pass one pointer."""
