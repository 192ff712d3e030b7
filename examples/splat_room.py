"""Makes a Gaussian-splat scan of an imaginary room around the table, for those who have no scan of their own.

python examples/splat_room.py room.ply [SPLATS]
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """The room or a piece of its furniture. Its faces are covered in patches, such as tiles, planks or books."""

    low: tuple[float, float, float]
    high: tuple[float, float, float]
    color: tuple[float, float, float]
    patch_size: tuple[float, float, float]


class Splats(NamedTuple):
    """The values that a splat file holds, with a row for each splat."""

    centers: np.ndarray
    """(splats, 3) in metres."""
    harmonics: np.ndarray
    """(splats, 3, terms) the spherical-harmonic coefficients of red, green and blue."""
    opacity_logits: np.ndarray
    """(splats,) the opacities before the sigmoid."""
    log_scales: np.ndarray
    """(splats, 3) the logarithms of the standard deviations along each splat's own axes."""
    quaternions: np.ndarray
    """(splats, 4) as w, x, y, z."""


WALLS = Box((-2.6, -2.4, 0), (2.4, 2.2, 2.8), color=(0.78, 0.8, 0.76), patch_size=(1.2, 1.2, 1.4))
BOXES = [
    WALLS,
    Box((-2.3, 1.8, 0), (-0.9, 2.2, 1.9), color=(0.6, 0.32, 0.25), patch_size=(0.14, 0.4, 0.38)),
    Box((-0.5, 1.6, 0), (1.3, 2.2, 0.85), color=(0.25, 0.42, 0.6), patch_size=(0.45, 0.6, 0.28)),
    Box((-2.6, -0.6, 0.9), (-2.55, 1.2, 1.9), color=(0.35, 0.62, 0.45), patch_size=(1, 0.3, 0.25)),
    Box((-1.9, 0.4, 0), (-1.4, 0.9, 0.5), color=(0.85, 0.65, 0.2), patch_size=(0.25, 0.25, 0.25)),
]
FLOOR_COLOR = (0.55, 0.42, 0.3)
FLOOR_PATCH_SIZE = (0.9, 0.18, 1)
FLOATING_SHARE = 0.002

_Z_AXIS = 2
# The quaternions that turn z onto x, onto y and onto z.
_FACING = np.array([[1, 0, 1, 0], [1, -1, 0, 0], [2**0.5, 0, 0, 0]]) / 2**0.5


def room(count, degree=3, seed=0):
    """Make `Splats` on the faces of the boxes.

    As in a fitted scan, the splats are flat, uneven, overlapping and in no order, and a few float in the air.

    Args:
        count: The number of splats.
        degree: The degree of the spherical harmonics, from 0 to 3.
        seed: The seed of the random numbers.
    """
    rng = np.random.default_rng(seed)
    lows = np.array([box.low for box in BOXES], float)
    sizes = np.array([box.high for box in BOXES], float) - lows

    # Each splat lies on one face, which is drawn by its area. A face is a box, the axis of its normal, and a side.
    face_areas = sizes.prod(axis=1, keepdims=True) / sizes
    faces = rng.choice(face_areas.size, count, p=face_areas.ravel() / face_areas.sum())
    boxes, normal_axes = np.divmod(faces, 3)
    shares_of_box = rng.random((count, 3))
    sides = rng.integers(2, size=count)
    shares_of_box[np.arange(count), normal_axes] = sides
    centers = lows[boxes] + shares_of_box * sizes[boxes]

    is_floor = (boxes == BOXES.index(WALLS)) & (normal_axes == _Z_AXIS) & (sides == 0)
    colors = _draw_colors(rng, boxes, normal_axes, is_floor, offsets=centers - lows[boxes])
    harmonics = rng.normal(0, 0.015, (count, 3, (degree + 1) ** 2))
    # A splat's mean colour is 0.5 plus its first coefficient over 2 sqrt(pi).
    harmonics[:, :, 0] = (colors - 0.5) * 2 * np.pi**0.5

    spacing = (2 * face_areas.sum() / count) ** 0.5
    log_scales = np.log(0.9 * spacing * np.array([1, 1, 0.1])) + rng.normal(0, 0.3, (count, 3))
    opacity_logits = rng.normal(2, 1.5, count)
    centers += rng.normal(0, 0.002, (count, 3))

    is_floating = rng.random(count) < FLOATING_SHARE
    centers[is_floating] = rng.uniform(WALLS.low, WALLS.high, (is_floating.sum(), 3))
    opacity_logits[is_floating] = -3
    return Splats(centers, harmonics, opacity_logits, log_scales, _draw_quaternions(rng, normal_axes))


def _draw_colors(rng, boxes, normal_axes, is_floor, offsets):
    """Give (splats, 3) colours, in which each patch has its own shade. `offsets` are from each box's low corner."""
    colors = np.array([box.color for box in BOXES])[boxes]
    patch_sizes = np.array([box.patch_size for box in BOXES])[boxes]
    colors[is_floor] = FLOOR_COLOR
    patch_sizes[is_floor] = FLOOR_PATCH_SIZE

    patches = np.floor(offsets / patch_sizes + 1e-6)
    face_shades = 0.8 + 0.1 * normal_axes
    patch_shades = 0.12 * np.sin(patches @ (12.9, 7.7, 4.1))
    shades = face_shades + patch_shades + rng.normal(0, 0.015, len(boxes))
    return shades[:, None] * colors


def _draw_quaternions(rng, normal_axes):
    """Lay each splat flat on its face, with a random spin about the face's normal."""
    w, x, y, z = _FACING[normal_axes].T
    half_spins = rng.uniform(0, np.pi, len(normal_axes))
    cos = np.cos(half_spins)
    sin = np.sin(half_spins)
    return np.stack([w * cos - z * sin, x * cos + y * sin, y * cos - x * sin, z * cos + w * sin], axis=1)


def write(path, centers, harmonics, opacity_logits, log_scales, quaternions, encoding="binary_little_endian"):
    """Write the fields of `Splats` to a PLY file, whose `encoding` may also be `binary_big_endian` or `ascii`."""
    numbered_columns = {
        "f_dc": harmonics[:, :, 0],
        "f_rest": harmonics[:, :, 1:].reshape(len(centers), -1),
        "scale": log_scales,
        "rot": quaternions,
    }
    names = ["x", "y", "z", "opacity"]
    for prefix, values in numbered_columns.items():
        names += [f"{prefix}_{index}" for index in range(values.shape[1])]
    rows = np.column_stack([centers, opacity_logits, *numbered_columns.values()]).astype(np.float32)

    properties = "".join(f"property float {name}\n" for name in names)
    header = f"ply\nformat {encoding} 1.0\nelement vertex {len(rows)}\n{properties}end_header\n"
    with Path(path).open("wb") as file:
        file.write(header.encode())
        if encoding == "ascii":
            np.savetxt(file, rows, "%.9g")
        else:
            rows.astype(">f4" if encoding == "binary_big_endian" else "<f4").tofile(file)


if __name__ == "__main__":
    splat_count = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
    write(sys.argv[1], *room(splat_count))
