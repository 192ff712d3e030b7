"""A model's meshes and textures, as the kernels read them."""

import mujoco
import numpy as np
from PIL import Image

from manipkit.render.spatial.records import CORNERS, MESH_PART, TEXTURE

LARGEST_TEXTURE = 1024  # Larger ones are scaled down. A texel's address must be exact in float32.


def pack_meshes(model: mujoco.MjModel) -> tuple[np.ndarray, ...]:
    parts, corners = np.zeros(model.nmesh, MESH_PART), np.zeros(model.nmeshface, CORNERS)
    parts["vertices"] = np.stack([model.mesh_vertadr, model.mesh_vertadr + model.mesh_vertnum], axis=1)
    parts["faces"] = np.stack([model.mesh_faceadr, model.mesh_faceadr + model.mesh_facenum], axis=1)
    for mesh, part in enumerate(parts):
        faces, vertices = slice(*part["faces"]), model.mesh_vert[slice(*part["vertices"])]
        triangles = vertices[model.mesh_face[faces]].astype(float)
        flat = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, None]
        flat /= np.maximum(np.linalg.norm(flat, axis=2, keepdims=True), 1e-30)
        smooth = model.mesh_normal[model.mesh_normaladr[mesh] + model.mesh_facenormal[faces]]
        # As in MuJoCo, a normal that is far from its face's marks a sharp edge.
        corners["normal"][faces] = np.where((smooth * flat).sum(axis=2, keepdims=True) < 0.8, flat, smooth)
        part["extent"], part["mapped"] = np.abs(vertices).max(axis=0), model.mesh_texcoordadr[mesh] >= 0
        part["closed"] = (
            _is_closed(model.mesh_face[faces])
            and (triangles[:, 0] * np.cross(triangles[:, 1], triangles[:, 2])).sum() > 0
        )
        if part["mapped"]:
            corners["uv"][faces] = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + model.mesh_facetexcoord[faces]]
    return parts, model.mesh_vert.astype(float), model.mesh_face.copy(), corners


def _is_closed(faces: np.ndarray) -> bool:
    """Whether each edge is walked as often in one direction as in the other."""
    starts, ends = faces.ravel().astype(np.int64), np.roll(faces, 1, axis=1).ravel().astype(np.int64)
    return np.array_equal(np.sort(starts << 32 | ends), np.sort(ends << 32 | starts))


def pack_textures(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Each is stored at every power-of-two side s: face f starts (faces + f) s^2 texels in. The sky comes last."""
    pictures = [_faces_of(model, texture) for texture in range(model.ntex)]
    skies = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
    pictures.append(pictures[skies[0]] if len(skies) else [Image.new("RGB", (1, 1))] * 6)
    textures, texels = np.zeros(len(pictures), TEXTURE), list[np.ndarray]()
    for texture, faces in zip(textures, pictures, strict=True):
        side = min(1 << (max(faces[0].size) - 1).bit_length(), LARGEST_TEXTURE)
        texture["start"], texture["side"], texture["faces"] = sum(map(len, texels)), side, len(faces)
        texels.append(np.zeros(2 * len(faces) * side**2, "<i4"))
        while side:
            faces = [face.resize((side, side), Image.Resampling.BOX) for face in faces]
            packed = np.array([np.asarray(face.convert("RGBA")) for face in faces]).view("<i4").ravel()
            texels[-1][len(packed) : 2 * len(packed)], side = packed, side // 2
    return textures, np.concatenate(texels)


def _faces_of(model: mujoco.MjModel, texture: int) -> list[Image.Image]:
    height, width, channels = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    pixels = model.tex_data[model.tex_adr[texture] :][: height * width * channels].reshape(height, width, channels)
    rgb = pixels[..., :3] if channels >= 3 else pixels[..., [0, 0, 0]]
    if model.tex_type[texture] == int(mujoco.mjtTexture.mjTEXTURE_2D):
        return [Image.fromarray(rgb)]
    return [Image.fromarray(face) for face in ([rgb] * 6 if height == width else np.split(rgb, 6))]
