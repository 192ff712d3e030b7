"""The structured array types that describe what is drawn. The package's docstring defines their frames."""

import mujoco
import numpy as np

from manipkit.runtime.lanes import LANE_COUNT

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
ELLIPSOID = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
MESH = int(mujoco.mjtGeom.mjGEOM_MESH)

# These are the values of `mjtLightType`, which MuJoCo 3.3.0 does not have yet.
SPOT = 0
DIRECTIONAL = 1
POINT = 2

NOTHING = -1
"""The value of an id or a slot that refers to no body, geom or texture."""

# The inputs that may differ from world to world.

GEOM = np.dtype(
    [
        ("id", "i4"),  # In the model.
        ("type", "i4"),  # PLANE, SPHERE and so on.
        ("body_id", "i4"),
        ("mesh_id", "i4"),  # Read only if the type is MESH.
        ("pos", "f8", 3),  # In the body's frame.
        ("quat", "f8", 4),  # wxyz, in the body's frame.
        ("size", "f8", 3),  # As MuJoCo's `geom_size`.
        ("rgba", "f4", 4),  # From 0 to 1. A geom whose alpha is 0 is not drawn.
        ("specular", "f4"),
        ("shininess", "f4"),
        ("emission", "f4"),
        ("texture", "i4"),  # The id of the colour texture, or NOTHING.
        ("texrepeat", "f4", 2),
        ("texuniform", "?"),  # Whether the texture's scale is set in metres, and not by the geom's size.
        ("shows_backdrop", "?"),  # Whether a backdrop, if the camera has one, is seen in place of the geom.
        ("is_proxy", "?"),  # Whether it is an unseen, simple shape that casts its body's soft shadows.
        ("has_proxy", "?"),  # Whether its body has such shapes, so that the geom casts no soft shadow itself.
    ],
    align=True,
)
"""A geom and its material. A field that has one of MuJoCo's names has MuJoCo's meaning."""

ALPHA = 3
"""The index of the opacity in `rgba`."""

LIGHT = np.dtype(
    [
        ("type", "i4"),  # SPOT, DIRECTIONAL or POINT.
        ("body_id", "i4"),  # NOTHING for the headlight, which moves with the camera.
        ("rotates_with_body", "?"),  # False for a tracking light, which follows only its body's position.
        ("target_body_id", "i4"),  # The body that the light points at, or NOTHING.
        ("pos", "f8", 3),  # From the body's origin. In the body's axes if it rotates with them, or else the world's.
        ("dir", "f8", 3),  # In the same axes as `pos`.
        ("ambient", "f4", 3),
        ("diffuse", "f4", 3),
        ("specular", "f4", 3),
        ("attenuation", "f4", 3),  # The constant, linear and quadratic coefficients.
        ("cutoff", "f4"),  # The half-angle of a spotlight's cone, in degrees.
        ("exponent", "f4"),  # How fast a spotlight fades away from its axis.
        ("casts_shadows", "?"),
        ("softness", "f4"),  # The angular radius of the source, in radians. See `occlusion` for its effect.
    ],
    align=True,
)
"""A light. Its colours are red, green and blue intensities."""

CAMERA = np.dtype(
    [
        ("pose", "f8", 7),  # The camera frame in the world: x, y, z, then a wxyz quaternion.
        ("focal", "f8", 2),  # The horizontal and the vertical focal length, in pixels.
        ("center", "f8", 2),  # The principal point, in pixels from the image's top left corner.
        ("near", "f8"),  # The depths of the clipping planes.
        ("far", "f8"),
        (
            "is_webcam",
            "?",
        ),  # Whether it has a gamma of 2, and the next two. Otherwise pixels follow the light linearly.
        ("gain", "f8", 3),  # Factors on the red, green and blue light: the exposure and the white balance.
        ("vignetting", "f8"),  # The share of the light that is lost in the image's corners.
        ("max_light", "f8"),  # The most that a texture's colour is multiplied by. In OpenGL that is 1.
    ],
    align=True,
)
"""A pinhole camera."""

# The assets, which all worlds share.

LEVELS_OF_DETAIL = 5

MESH_INFO = np.dtype(
    [
        # These four describe each level of detail, from the mesh itself to the coarsest.
        ("cube_side", "f4", LEVELS_OF_DETAIL),  # As in `clusters.simplify`. It is infinite if there is no such level.
        ("first_group", "i4", LEVELS_OF_DETAIL),  # The range in `Assets.group_boxes`, counted in lanes.
        ("end_group", "i4", LEVELS_OF_DETAIL),
        ("first_cluster", "i4", LEVELS_OF_DETAIL),  # Where it begins in `Assets.clusters`.
        ("half_extents", "f8", 3),  # Of a bounding box that is centred on the geom frame.
        ("outline", "f4", (3, 2, LANE_COUNT)),  # The x, y and z of some of its outermost vertices.
        ("is_closed", "?"),  # Whether it is watertight and faces outwards, so that back faces can be culled.
        ("has_uv", "?"),  # Whether it has texture coordinates.
    ],
    align=True,
)
"""Where one mesh lies among the assets, and what is known of its shape. `clusters` describes the layout."""

BOXES = np.dtype([("center", "f4", (3, LANE_COUNT)), ("half_extents", "f4", (3, LANE_COUNT))], align=True)
"""Sixteen bounding boxes in the geom frame. One that holds nothing has negative extents."""

CLUSTER = np.dtype(
    [
        ("position", "f4", (3, 3, LANE_COUNT)),  # By corner, axis and triangle, in the geom frame.
        ("normal", "f4", (3, 3, LANE_COUNT)),
        ("uv", "f4", (3, 2, LANE_COUNT)),
        ("facet", "i4", LANE_COUNT),  # Which of 27 directions is nearest to the triangle's normal.
    ],
    align=True,
)
"""Sixteen triangles that lie close together."""

TEXTURE = np.dtype(
    [
        ("first_texel", "i8"),  # Where its block begins in the array of all texels.
        ("side", "f4"),  # Of the finest mipmap level, in texels. It is a power of two.
        ("face_count", "f4"),  # 1 for a 2D texture, and 6 for a cube.
        ("is_gray", "?"),
    ],
    align=True,
)
"""Where one texture's mipmap lies. `assets.pack_textures` gives the layout."""
