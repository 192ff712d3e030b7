"""Packs a model's meshes and textures into the flat arrays that the kernels read."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from PIL import Image

from manipkit.render.spatial.clusters import ClusteredMesh, cluster_mesh, face_normals, outline, simplify
from manipkit.render.spatial.records import BOXES, CLUSTER, LEVELS_OF_DETAIL, MESH, MESH_INFO, TEXTURE
from manipkit.render.spatial.scene import is_drawn
from manipkit.runtime.buffers import join_records
from manipkit.runtime.lanes import LANE_COUNT

MAX_TEXTURE_SIDE = 1024
"""Larger textures are scaled down to this many texels a side, since a texel's address must be exact in float32."""

_KEPT_MODELS = 4
_PACKED_FIELDS = (
    *(f"mesh_{name}" for name in ("vertadr", "vert", "faceadr", "face", "normal", "facenormal")),
    *(f"mesh_{name}" for name in ("texcoordadr", "texcoord", "facetexcoord")),
    *(f"tex_{name}" for name in ("type", "width", "height", "nchannel", "data")),
)
_CUBES_A_SIDE = 256 / 2 ** np.arange(LEVELS_OF_DETAIL - 1)
_MIN_FACES_TO_SIMPLIFY = 1000
_MAX_KEPT_SHARE = 0.7  # A level of detail that keeps more of the triangles of the last is not worth its memory.
_CUBE_FACES = 6
_SHARP_EDGE_COSINE = 0.8  # As in MuJoCo, a vertex normal that is further than this from its face's marks a sharp edge.


class Assets(NamedTuple):
    """A model's meshes and textures, which all worlds share.

    Attributes:
        meshes: (meshes,) `MESH_INFO` records, by mesh id.
        clusters: The `CLUSTER` records of all meshes. `clusters.ClusteredMesh` describes this array and the next two.
        cluster_boxes: The `BOXES` records around those clusters.
        group_boxes: The `BOXES` records around groups of clusters.
        textures: (textures + 1,) `TEXTURE` records, by texture id. The extra one at the end is the sky.
        texels: (texels,) int32 values of all textures, as `pack_textures` describes them.
    """

    meshes: np.ndarray
    clusters: np.ndarray
    cluster_boxes: np.ndarray
    group_boxes: np.ndarray
    textures: np.ndarray
    texels: np.ndarray


def pack_assets(model: mujoco.MjModel) -> Assets:
    """Copy a model's meshes and textures. Models that have the same ones, as many envs' do, share one copy."""
    digest = hashlib.sha256(repr(_hidden_mesh_ids(model)).encode())
    for field in _PACKED_FIELDS:
        digest.update(getattr(model, field).reshape(-1).view(np.uint8))
    key = digest.digest()
    assets = _recently_packed.pop(key, None) or Assets(*_pack_meshes(model), *pack_textures(model))
    _recently_packed[key] = assets
    for old_key in list(_recently_packed)[:-_KEPT_MODELS]:
        _recently_packed.pop(old_key, None)
    return assets


_recently_packed: dict[bytes, Assets] = {}


def _hidden_mesh_ids(model: mujoco.MjModel) -> list[int]:
    is_mesh = model.geom_type == MESH
    drawn_ids = model.geom_dataid[is_mesh & is_drawn(model.geom_group)]
    return np.setdiff1d(model.geom_dataid[is_mesh], drawn_ids).tolist()


def _pack_meshes(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give the first four arrays of `Assets`. A mesh that only hidden groups use gets no triangles."""
    meshes = np.zeros(model.nmesh, MESH_INFO)
    parts = [ClusteredMesh(np.empty(0, CLUSTER), np.empty(0, BOXES), np.empty(0, BOXES))]
    hidden_ids = _hidden_mesh_ids(model)
    cluster_count = 0
    group_count = 0
    meshes["cube_side"] = np.inf
    for mesh_id, info in enumerate(meshes):
        vertices = _vertices(model, mesh_id)
        info["half_extents"] = np.abs(vertices).max(axis=0)
        info["outline"] = outline(vertices).reshape(3, -1, LANE_COUNT)
        levels = () if mesh_id in hidden_ids else _levels_of_detail(model, mesh_id, info)
        for level, (cube_side, part) in enumerate(levels):
            parts.append(part)
            info["cube_side"][level] = cube_side
            info["first_cluster"][level] = cluster_count
            info["first_group"][level] = group_count
            cluster_count += len(part.clusters)
            group_count += LANE_COUNT * len(part.group_boxes)
            info["end_group"][level] = group_count
    clusters, cluster_boxes, group_boxes = (join_records(*arrays) for arrays in zip(*parts, strict=True))
    return meshes, clusters, cluster_boxes, group_boxes


def _vertices(model: mujoco.MjModel, mesh_id: int) -> np.ndarray:
    return model.mesh_vert[model.mesh_vertadr[mesh_id] :][: model.mesh_vertnum[mesh_id]]


def _levels_of_detail(model: mujoco.MjModel, mesh_id: int, info: Any) -> Iterator[tuple[float, ClusteredMesh]]:
    """Yield one mesh and its simpler forms, each with its cubes' side. Describe its shape in its `MESH_INFO` record."""
    face_range = slice(model.mesh_faceadr[mesh_id], model.mesh_faceadr[mesh_id] + model.mesh_facenum[mesh_id])
    faces = model.mesh_face[face_range]
    vertices = _vertices(model, mesh_id).astype(float)
    triangles = vertices[faces]
    info["is_closed"] = _is_watertight(faces) and _faces_outwards(triangles)
    info["has_uv"] = model.mesh_texcoordadr[mesh_id] >= 0

    vertex_normals = model.mesh_normal[model.mesh_normaladr[mesh_id] + model.mesh_facenormal[face_range]]
    uvs = np.zeros((len(faces), 3, 2), np.float32)
    if info["has_uv"]:
        uvs = model.mesh_texcoord[model.mesh_texcoordadr[mesh_id] + model.mesh_facetexcoord[face_range]]
    normals = _corner_normals(triangles, vertex_normals)
    yield 0.0, cluster_mesh(triangles, normals, uvs)

    face_count = len(faces)
    for cube_side in np.ptp(vertices, axis=0).max() / _CUBES_A_SIDE:
        if face_count < _MIN_FACES_TO_SIMPLIFY:
            return
        moved, is_kept = simplify(vertices, faces, cube_side)
        if 0 < is_kept.sum() < _MAX_KEPT_SHARE * face_count:
            face_count = is_kept.sum()
            yield cube_side, cluster_mesh(moved[faces[is_kept]], normals[is_kept], uvs[is_kept])


def _corner_normals(triangles: np.ndarray, vertex_normals: np.ndarray) -> np.ndarray:
    """Use the vertex normal at each corner, but the face's own at a sharp edge. All arrays are (faces, 3, 3)."""
    own_normals = face_normals(triangles)[:, None]
    cosines = (vertex_normals * own_normals).sum(axis=2, keepdims=True)
    return np.where(cosines < _SHARP_EDGE_COSINE, own_normals, vertex_normals)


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

    A texel of a colour texture has red in its lowest byte, and then green and blue. A texel of a grey 2D texture holds
    its own value, and then those to the right, below, and diagonally below, so that one read is enough to filter it.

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
        texture["is_gray"] = len(faces) == 1 and _is_gray(faces[0])
        mipmaps.append(_build_mipmap(faces, side, texture["is_gray"]))
    return textures, np.concatenate(mipmaps)


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _is_gray(image: Image.Image) -> bool:
    red, green, blue = (channel.tobytes() for channel in image.split())
    return red == green == blue


def _build_mipmap(faces: list[Image.Image], side: int, is_gray: bool) -> np.ndarray:
    mipmap = np.zeros(2 * len(faces) * side**2, "<i4")
    while side:
        faces = [face.resize((side, side), Image.Resampling.BOX) for face in faces]
        rgba = np.array([np.asarray(face.convert("RGBA")) for face in faces])
        if is_gray:
            for byte, shift in enumerate([(0, -1), (-1, 0), (-1, -1)], start=1):
                rgba[..., byte] = np.roll(rgba[..., 0], shift, axis=(1, 2))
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
