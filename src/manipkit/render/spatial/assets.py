"""Packs a model's meshes and textures into the flat arrays that the kernels read."""

from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from manipkit.render.spatial.records import FACE_CORNERS, MESH_INFO, TEXTURE

MAX_TEXTURE_SIDE = 1024
"""Larger textures are scaled down to this many texels a side, since a texel's address must be exact in float32."""

_CUBE_FACES = 6
_SHARP_EDGE_COSINE = 0.8  # As in MuJoCo, a vertex normal that is further than this from its face's marks a sharp edge.


class Assets(NamedTuple):
    """A model's meshes and textures, which all worlds share.

    Attributes:
        meshes: (meshes,) `MESH_INFO` records, by mesh id.
        vertices: (vertices, 3) positions of all meshes' vertices, in metres in the geom frame.
        faces: (faces, 3) triangles of all meshes. Their indices count from their own mesh's first vertex.
        corners: (faces,) `FACE_CORNERS` records.
        textures: (textures + 1,) `TEXTURE` records, by texture id. The extra one at the end is the sky.
        texels: (texels,) int32 colours of all textures, with red in the lowest byte, then green and blue.
    """

    meshes: np.ndarray
    vertices: np.ndarray
    faces: np.ndarray
    corners: np.ndarray
    textures: np.ndarray
    texels: np.ndarray


def pack_assets(model: mujoco.MjModel) -> Assets:
    """Copy a model's meshes and textures."""
    meshes, corners = pack_meshes(model)
    textures, texels = pack_textures(model)
    return Assets(meshes, model.mesh_vert.astype(float), model.mesh_face.copy(), corners, textures, texels)


def pack_meshes(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Return a `MESH_INFO` record for each mesh, and a `FACE_CORNERS` record for each face of every mesh."""
    meshes = np.zeros(model.nmesh, MESH_INFO)
    meshes["first_vertex"] = model.mesh_vertadr
    meshes["end_vertex"] = model.mesh_vertadr + model.mesh_vertnum
    meshes["first_face"] = model.mesh_faceadr
    meshes["end_face"] = model.mesh_faceadr + model.mesh_facenum
    meshes["has_uv"] = model.mesh_texcoordadr >= 0

    corners = np.zeros(model.nmeshface, FACE_CORNERS)
    for mesh_id, mesh in enumerate(meshes):
        face_range = slice(mesh["first_face"], mesh["end_face"])
        faces = model.mesh_face[face_range]
        vertices = model.mesh_vert[mesh["first_vertex"] : mesh["end_vertex"]]
        triangles = vertices[faces].astype(float)
        mesh["half_extents"] = np.abs(vertices).max(axis=0)
        mesh["is_closed"] = _is_watertight(faces) and _faces_outwards(triangles)

        vertex_normals = model.mesh_normal[model.mesh_normaladr[mesh_id] + model.mesh_facenormal[face_range]]
        corners["normal"][face_range] = _corner_normals(triangles, vertex_normals)
        if mesh["has_uv"]:
            uv_indices = model.mesh_texcoordadr[mesh_id] + model.mesh_facetexcoord[face_range]
            corners["uv"][face_range] = model.mesh_texcoord[uv_indices]
    return meshes, corners


def _corner_normals(triangles: np.ndarray, vertex_normals: np.ndarray) -> np.ndarray:
    """Use the vertex normal at each corner, but the face's own at a sharp edge. All arrays are (faces, 3, 3)."""
    a, b, c = triangles.swapaxes(0, 1)
    face_normals = np.cross(b - a, c - a)[:, None]
    face_normals /= np.maximum(np.linalg.norm(face_normals, axis=2, keepdims=True), 1e-30)
    cosines = (vertex_normals * face_normals).sum(axis=2, keepdims=True)
    return np.where(cosines < _SHARP_EDGE_COSINE, face_normals, vertex_normals)


def _is_watertight(faces: np.ndarray) -> bool:
    """Test whether the faces run along each edge as often in one direction as in the other."""
    starts = faces.ravel().astype(np.int64)
    ends = np.roll(faces, 1, axis=1).ravel().astype(np.int64)
    edges = starts << 32 | ends
    reversed_edges = ends << 32 | starts
    return np.array_equal(np.sort(edges), np.sort(reversed_edges))


def _faces_outwards(triangles: np.ndarray) -> bool:
    """Test whether a watertight mesh's signed volume, the sum of a . (b x c) / 6, is positive."""
    a, b, c = triangles.swapaxes(0, 1)
    return (a * np.cross(b, c)).sum() > 0


def pack_textures(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Build a mipmap of each texture, and then of the sky, which is black if the model has no skybox.

    A texture has 1 or 6 square faces, and is stored at every power-of-two side s up to its own. Within its block of
    texels, face f of the level with side s begins at (face_count + f) s^2. So no table of levels is needed.

    Returns:
        A `TEXTURE` record for each texture, and all their packed texels.
    """
    face_lists = [_read_faces(model, texture_id) for texture_id in range(model.ntex)]
    skybox_ids = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
    if len(skybox_ids):
        face_lists.append(face_lists[skybox_ids[0]])
    else:
        face_lists.append([Image.new("RGB", (1, 1))] * _CUBE_FACES)

    textures = np.zeros(len(face_lists), TEXTURE)
    mipmaps: list[np.ndarray] = []
    for texture, faces in zip(textures, face_lists, strict=True):
        side = min(_next_power_of_two(max(faces[0].size)), MAX_TEXTURE_SIDE)
        texture["first_texel"] = sum(len(mipmap) for mipmap in mipmaps)
        texture["side"] = side
        texture["face_count"] = len(faces)
        mipmaps.append(_build_mipmap(faces, side))
    return textures, np.concatenate(mipmaps)


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _build_mipmap(faces: list[Image.Image], side: int) -> np.ndarray:
    mipmap = np.zeros(2 * len(faces) * side**2, "<i4")
    while side:
        faces = [face.resize((side, side), Image.Resampling.BOX) for face in faces]
        rgba = np.array([np.asarray(face.convert("RGBA")) for face in faces])
        level = rgba.view("<i4").ravel()
        mipmap[len(level) : 2 * len(level)] = level
        side //= 2
    return mipmap


def _read_faces(model: mujoco.MjModel, texture_id: int) -> list[Image.Image]:
    """Return the one face of a 2D texture, or the six of a cube or a skybox."""
    height = model.tex_height[texture_id]
    width = model.tex_width[texture_id]
    channels = model.tex_nchannel[texture_id]
    start = model.tex_adr[texture_id]
    pixels = model.tex_data[start:][: height * width * channels].reshape(height, width, channels)
    is_gray = channels < 3
    rgb = pixels[..., [0, 0, 0]] if is_gray else pixels[..., :3]

    if model.tex_type[texture_id] == int(mujoco.mjtTexture.mjTEXTURE_2D):
        return [Image.fromarray(rgb)]
    # MuJoCo stores a cube either as one square that all faces share, or as six squares from top to bottom.
    faces = [rgb] * _CUBE_FACES if height == width else np.split(rgb, _CUBE_FACES)
    return [Image.fromarray(face) for face in faces]
