"""The records that the kernels read. Geoms, lights and cameras may differ from world to world."""

from typing import Any

import mujoco
import numpy as np

PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = (
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}"))
    for name in ("PLANE", "SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX", "MESH")
)
SPOT, DIRECTIONAL, POINT = (
    int(getattr(mujoco.mjtLightType, f"mjLIGHT_{name}")) for name in ("SPOT", "DIRECTIONAL", "POINT")
)

TILE_WIDTH, TILE_HEIGHT = 16, 8
LANES = TILE_WIDTH * TILE_HEIGHT
NOTHING = -1

# A Python float would turn a whole loop into float64.
single: Any = np.float32
ZERO, HALF, ONE, FAR = single([0, 0.5, 1, 1e30])


def record(**fields: object) -> np.dtype:
    return np.dtype(
        [(name, *kind) if isinstance(kind, tuple) else (name, kind) for name, kind in fields.items()], align=True
    )


GEOM = record(
    id="i4",
    kind="i4",
    body="i4",
    mesh="i4",
    pos=("f8", 3),
    quat=("f8", 4),
    size=("f8", 3),
    rgba=("f4", 4),
    specular="f4",
    shininess="f4",
    emission="f4",
    texture="i4",
    repeat=("f4", 2),
    repeat_per_metre="?",
)
LIGHT = record(
    kind="i4",
    body="i4",  # NOTHING for a light that moves with the camera.
    turns="?",  # Whether it turns with its body, and does not merely follow it.
    target="i4",  # The body that it points at, or NOTHING.
    pos=("f8", 3),
    dir=("f8", 3),
    ambient=("f4", 3),
    diffuse=("f4", 3),
    specular=("f4", 3),
    attenuation=("f4", 3),
    cutoff="f4",
    exponent="f4",
    shadows="?",
)
CAMERA = record(pose=("f8", 7), focal="f8", near="f8", far="f8")
"""Its pose is in the world, looking along -z with y up. Its focal length is in pixels."""

MESH_PART = record(vertices=("i4", 2), faces=("i4", 2), extent=("f8", 3), closed="?", mapped="?")
CORNERS = record(normal=("f4", (3, 3)), uv=("f4", (3, 2)))
TEXTURE = record(start="i8", side="f4", faces="f4")

# The rest is scratch space, for one picture.

VIEW = record(
    origin=("f4", 3),  # The camera, and its right, up and forward, in the geom's frame.
    right=("f4", 3),
    up=("f4", 3),
    forward=("f4", 3),
    size=("f4", 3),
    nearest="f4",
    columns=("i4", 2),
    rows=("i4", 2),
)
LAMP = record(pos=("f4", 3), dir=("f4", 3), to_map=("f4", (3, 4)), texel="f4")
"""A light in the camera's frame. `to_map` projects a point into its shadow map."""
FRAGMENT = record(depth="f4", slot="i4", face="i4")

# One record, so that the compiler knows that its arrays do not overlap.
TILE = record(
    **dict.fromkeys(("x", "y", "depth", "u", "v", "lit", "specular", "shininess"), ("f4", LANES)),
    **dict.fromkeys(("nx", "ny", "nz", "red", "green", "blue", "emission"), ("f4", LANES)),
    **dict.fromkeys(("diffuse_r", "diffuse_g", "diffuse_b", "gloss_r", "gloss_g", "gloss_b"), ("f4", LANES)),
    **dict.fromkeys(("out_r", "out_g", "out_b"), ("f4", LANES)),
    **dict.fromkeys(("slot", "face", "texel"), ("i4", LANES)),
)
