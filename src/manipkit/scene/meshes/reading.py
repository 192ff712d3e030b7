"""Reads an OBJ, STL or GLB file into surfaces, each of one colour or one texture."""

import colorsys
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from PIL import Image

from manipkit.runtime.errors import UsageError
from manipkit.scene.shapes import COLORS

_MAX_FACES = 500_000
_MAX_TEXTURE_SIDE_PX = 1024
_MAX_VERTEX_COLORS = 8  # A geom has one colour, so a mesh with a colour for each vertex is cut into this many surfaces.
_GAMMA = 2.2
_MAX_GRAY_SATURATION = 0.25
_BLACK_BELOW = 0.22
_WHITE_ABOVE = 0.72
_BROWN_BELOW = 0.6


class Patch(NamedTuple):
    """Triangles in the file's own units and axes."""

    vertices: np.ndarray
    faces: np.ndarray
    rgb: tuple[float, ...] | None = None
    """The colour from 0 to 1, which multiplies any texture, or None if the file gives none."""
    uv: np.ndarray | None = None
    """(vertices, 2) coordinates in the texture."""
    texture: Image.Image | None = None


def read_patches(path: Path) -> list[Patch]:
    """Read every part of a file, each in the place that the file gives it.

    Raises:
        UsageError: The file is damaged, or holds no triangles or too many.
    """
    try:
        scene = trimesh.load_scene(path, file_type=path.suffix[1:].lower(), process=False)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        if not all(np.isfinite(part.triangles).all() for part in parts):
            raise ValueError("some of its vertices are not finite numbers")
        patches = [patch for part in parts for patch in _patches_of(part, path.suffix.lower() == ".glb")]
    except Exception as error:  # A loader raises whatever its parser ran into.
        raise UsageError(f"Cannot read the object {path}: {error!s:.200}. Export it again.") from None

    face_count = sum(len(patch.faces) for patch in patches)
    if face_count == 0:
        raise UsageError(f"{path} holds no triangles. It may be damaged, or hold only points or lines.")
    if face_count > _MAX_FACES:
        raise UsageError(f"{path} has {face_count:,} triangles. Decimate it to {_MAX_FACES:,} or fewer.")
    return patches


def noun_of(path: Path) -> str:
    """Make words from a file's name: `CoffeeMug_v2.glb` gives "coffee mug"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.stem).lower()
    words = [word for word in re.findall(r"[^\W\d_]+", spaced) if len(word) > 1 and word not in COLORS]
    return " ".join(words) or "object"


def main_color(patches: Sequence[Patch]) -> str | None:
    """Name the colour that covers most of the mesh, or return None if the file gives no colours."""
    areas: dict[str, float] = {}
    for patch in patches:
        if patch.rgb is not None:
            face_areas = trimesh.triangles.area(patch.vertices[patch.faces])
            colors, color_of_face = np.unique(_face_colors(patch).round(1), axis=0, return_inverse=True)
            for rgb, area in zip(colors, np.bincount(color_of_face, face_areas), strict=True):
                name = _color_name(rgb)
                areas[name] = areas.get(name, 0.0) + area
    return max(areas, key=areas.__getitem__, default=None)


def _patches_of(part: trimesh.Trimesh, is_gltf: bool) -> Iterator[Patch]:
    # glTF's colours are linear, apart from those in its textures.
    exponent = 1 / _GAMMA if is_gltf else 1.0
    part.update_faces(part.area_faces > 0)
    if len(part.faces) == 0:
        return
    visual: Any = part.visual
    if visual.kind in ("vertex", "face"):
        yield from _split_by_color(part, (visual.face_colors[:, :3] / 255) ** exponent)
        return

    rgb, texture = _read_material(visual.material) if visual.kind == "texture" else (None, None)
    if texture is None or visual.uv is None or len(visual.uv) != len(part.vertices):
        yield _welded(part.vertices, part.faces, None if rgb is None else rgb**exponent)
        return
    texture = texture.convert("RGB")
    texture.thumbnail((_MAX_TEXTURE_SIDE_PX, _MAX_TEXTURE_SIDE_PX))
    tint = rgb**exponent if is_gltf and rgb is not None else np.ones(3)
    yield Patch(np.array(part.vertices), np.array(part.faces), tuple(tint), np.nan_to_num(visual.uv), texture)


def _read_material(material: Any) -> tuple[np.ndarray | None, Image.Image | None]:
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        color = material.baseColorFactor
        texture = material.baseColorTexture
    elif material.image is not None and material.image.size == trimesh.visual.material.empty_material().image.size:
        return None, None  # trimesh makes this material up for a file that has texture coordinates and no material.
    else:
        color = material.diffuse
        texture = material.image
    return (None if color is None else color[:3] / 255), texture


def _split_by_color(part: trimesh.Trimesh, face_colors: np.ndarray) -> Iterator[Patch]:
    strip = Image.fromarray((255 * face_colors[None]).round().astype(np.uint8))
    groups = np.asarray(strip.quantize(_MAX_VERTEX_COLORS))[0]
    for group in np.unique(groups):
        yield _welded(part.vertices, part.faces[groups == group], face_colors[groups == group].mean(axis=0))


def _welded(vertices: np.ndarray, faces: np.ndarray, rgb: np.ndarray | None) -> Patch:
    """Make a patch whose triangles share their vertices, so that curved surfaces are shaded smoothly."""
    unique_vertices, corners = np.unique(vertices[faces].reshape(-1, 3), axis=0, return_inverse=True)
    return Patch(np.array(unique_vertices), corners.reshape(-1, 3), None if rgb is None else tuple(rgb))


def _face_colors(patch: Patch) -> np.ndarray:
    colors = np.tile(np.array(patch.rgb), (len(patch.faces), 1))
    if patch.texture is not None and patch.uv is not None:
        texels = trimesh.visual.uv_to_color(patch.uv[patch.faces].mean(axis=1) % 1, patch.texture)
        colors *= texels[:, :3] / 255
    return colors


def _color_name(rgb: Sequence[float]) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
    if value < _BLACK_BELOW:
        return "black"
    if saturation < _MAX_GRAY_SATURATION:
        return "white" if value > _WHITE_ABOVE else "gray"

    def hue_distance(name: str) -> float:
        difference = abs(hue - colorsys.rgb_to_hsv(*COLORS[name])[0])
        return min(difference, 1 - difference)

    name = min(("red", "orange", "yellow", "green", "blue", "purple", "pink"), key=hue_distance)
    return "brown" if name == "orange" and value < _BROWN_BELOW else name
