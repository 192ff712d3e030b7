"""The structured array types that the kernels read and write. The package's docstring defines their frames."""

import mujoco
import numpy as np

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
ELLIPSOID = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
MESH = int(mujoco.mjtGeom.mjGEOM_MESH)

SPOT = int(mujoco.mjtLightType.mjLIGHT_SPOT)
DIRECTIONAL = int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
POINT = int(mujoco.mjtLightType.mjLIGHT_POINT)

NOTHING = -1
"""The value of an id or a slot that refers to no body, geom or texture."""

TILE_WIDTH = 16
TILE_HEIGHT = 8
LANES = TILE_WIDTH * TILE_HEIGHT
"""The number of pixels in a tile. They are numbered row by row from the top left."""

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
    ],
    align=True,
)
"""A light. Its colours are red, green and blue intensities."""

CAMERA = np.dtype(
    [
        ("pose", "f8", 7),  # The camera frame in the world: x, y, z, then a wxyz quaternion.
        ("focal", "f8"),  # The focal length, in pixels.
        ("near", "f8"),  # The depths of the clipping planes.
        ("far", "f8"),
    ],
    align=True,
)
"""A pinhole camera with square pixels, whose principal point is the centre of the image."""

# The assets, which all worlds share. Every range includes its first index and excludes its end.

MESH_INFO = np.dtype(
    [
        ("first_vertex", "i4"),
        ("end_vertex", "i4"),
        ("first_face", "i4"),
        ("end_face", "i4"),
        ("half_extents", "f8", 3),  # Of a bounding box that is centred on the geom frame.
        ("is_closed", "?"),  # Whether it is watertight and faces outwards, so that back faces can be culled.
        ("has_uv", "?"),  # Whether it has texture coordinates.
    ],
    align=True,
)
"""Where one mesh lies in the arrays of all vertices and faces, and what is known of its shape."""

FACE_CORNERS = np.dtype([("normal", "f4", (3, 3)), ("uv", "f4", (3, 2))], align=True)
"""The normal, in the geom frame, and the texture coordinates at each of a triangle's three corners."""

TEXTURE = np.dtype(
    [
        ("first_texel", "i8"),  # Where its block begins in the array of all texels.
        ("side", "f4"),  # Of the finest mipmap level, in texels. It is a power of two.
        ("face_count", "f4"),  # 1 for a 2D texture, and 6 for a cube.
    ],
    align=True,
)
"""Where one texture's mipmap lies. `assets.pack_textures` gives the layout."""

# The scratch space, which is filled again for every image.

GEOM_VIEW = np.dtype(
    [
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
    ],
    align=True,
)
"""A geom as one camera sees it."""

LIGHT_VIEW = np.dtype(
    [
        ("pos", "f4", 3),  # In the camera frame.
        ("dir", "f4", 3),  # A unit vector in the camera frame.
        ("shadow_matrix", "f4", (3, 4)),  # Projects a point of the camera frame into the light's shadow map.
        ("shadow_texel_size", "f4"),  # The width of one of the map's texels, at depth 1 from the light.
    ],
    align=True,
)
"""A light as one camera sees it."""

VERTEX_VIEW = np.dtype([("pos", "f8", 3), ("image_x", "f8"), ("image_y", "f8")], align=True)
"""A mesh's vertex as one camera sees it: in view coordinates, and on the image plane."""

FRAGMENT = np.dtype([("depth", "f4"), ("slot", "i4"), ("face", "i4")], align=True)
"""One pixel of the z-buffer: the nearest triangle of any mesh."""

TILE = np.dtype(
    [
        ("ray_x", "f4", LANES),  # The lane's ray is (ray_x, ray_y, -1) in the camera frame.
        ("ray_y", "f4", LANES),
        ("depth", "f4", LANES),  # Of the nearest surface found so far.
        ("u", "f4", LANES),  # A mesh's texture coordinates.
        ("v", "f4", LANES),
        ("visibility", "f4", LANES),  # The share of the current light that is not in shadow, from 0 to 1.
        ("specular", "f4", LANES),  # The material's, as are `shininess` and `emission`.
        ("shininess", "f4", LANES),
        ("normal_x", "f4", LANES),  # In the camera frame.
        ("normal_y", "f4", LANES),
        ("normal_z", "f4", LANES),
        ("albedo_r", "f4", LANES),  # The surface's colour before lighting.
        ("albedo_g", "f4", LANES),
        ("albedo_b", "f4", LANES),
        ("emission", "f4", LANES),
        ("diffuse_r", "f4", LANES),  # The light that multiplies the albedo: ambient, emitted and diffuse.
        ("diffuse_g", "f4", LANES),
        ("diffuse_b", "f4", LANES),
        ("highlight_r", "f4", LANES),  # The specular light, which is added to that product.
        ("highlight_g", "f4", LANES),
        ("highlight_b", "f4", LANES),
        ("color_r", "f4", LANES),  # The pixel's colour so far, from 0 to 1.
        ("color_g", "f4", LANES),
        ("color_b", "f4", LANES),
        ("slot", "i4", LANES),  # The geom that the lane shows, or NOTHING.
        ("face", "i4", LANES),  # The triangle that the lane shows, if that geom is a mesh.
        ("texel", "i4", LANES),  # First a texel's address, and then the packed colour that is fetched from it.
    ],
    align=True,
)
"""All that is known of a tile's pixels. It is one record, so that the compiler knows that its arrays do not overlap."""
