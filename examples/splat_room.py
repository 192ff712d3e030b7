"""Makes a Gaussian-splat scan of an imaginary room around the cell: python examples/splat_room.py room.ply [SPLATS]"""

import sys
from pathlib import Path

import numpy as np

# Each box has two corners, its colour, and the sides of the tiles, planks or books on it.
BOXES = [
    ((-2.6, -2.4, 0), (2.4, 2.2, 2.8), (0.78, 0.8, 0.76), (1.2, 1.2, 1.4)),
    ((-2.3, 1.8, 0), (-0.9, 2.2, 1.9), (0.6, 0.32, 0.25), (0.14, 0.4, 0.38)),
    ((-0.5, 1.6, 0), (1.3, 2.2, 0.85), (0.25, 0.42, 0.6), (0.45, 0.6, 0.28)),
    ((-2.6, -0.6, 0.9), (-2.55, 1.2, 1.9), (0.35, 0.62, 0.45), (1, 0.3, 0.25)),
    ((-1.9, 0.4, 0), (-1.4, 0.9, 0.5), (0.85, 0.65, 0.2), (0.25, 0.25, 0.25)),
]
FLOOR = (0.55, 0.42, 0.3), (0.9, 0.18, 1)
# The quaternions that turn z onto x, y and z.
FACING = np.array([[1, 0, 1, 0], [1, -1, 0, 0], [2**0.5, 0, 0, 0]]) / 2**0.5


def room(count, degree=3, seed=0):
    """As a fitted scan has them, splats are flat, uneven, overlapping and in no order, and a few float in the air."""
    rng = np.random.default_rng(seed)
    lows, highs, colours, patches = (np.array(each, float) for each in zip(*BOXES, strict=True))
    areas = (highs - lows).prod(axis=1, keepdims=True) / (highs - lows)
    box, axis = np.divmod(rng.choice(areas.size, count, p=areas.ravel() / areas.sum()), 3)
    shares = rng.random((count, 3))
    shares[np.arange(count), axis] = is_high = rng.integers(2, size=count)
    centres = lows[box] + shares * (highs - lows)[box]

    is_floor = ((box == 0) & (axis == 2) & (is_high == 0))[:, None]
    cells = np.floor((centres - lows[box]) / np.where(is_floor, FLOOR[1], patches[box]) + 1e-6)
    shade = 0.8 + 0.1 * axis + 0.12 * np.sin(cells @ (12.9, 7.7, 4.1)) + rng.normal(0, 0.015, count)
    harmonics = rng.normal(0, 0.015, (count, 3, (degree + 1) ** 2))
    harmonics[:, :, 0] = (shade[:, None] * np.where(is_floor, FLOOR[0], colours[box]) - 0.5) * 2 * np.pi**0.5

    spacing = (2 * areas.sum() / count) ** 0.5
    log_scales = np.log(0.9 * spacing * np.array([1, 1, 0.1])) + rng.normal(0, 0.3, (count, 3))
    logits = rng.normal(2, 1.5, count)
    centres += rng.normal(0, 0.002, (count, 3))
    floating = rng.random(count) < 0.002
    centres[floating], logits[floating] = rng.uniform(lows[0], highs[0], (floating.sum(), 3)), -3
    (w, x, y, z), spin = FACING[axis].T, rng.uniform(0, np.pi, count)
    c, s = np.cos(spin), np.sin(spin)
    turns = np.stack([w * c - z * s, x * c + y * s, y * c - x * s, z * c + w * s], axis=1)
    return centres, harmonics, logits, log_scales, turns


def write(path, centres, harmonics, logits, log_scales, turns, encoding="binary_little_endian"):
    """Write a PLY file. `harmonics` is (splats, 3, terms), and `turns` are w, x, y, z."""
    higher = harmonics[:, :, 1:].reshape(len(centres), -1)
    columns = {"f_dc": harmonics[:, :, 0], "f_rest": higher, "scale": log_scales, "rot": turns}
    names = [*"xyz", "opacity", *(f"{name}_{i}" for name, values in columns.items() for i in range(values.shape[1]))]
    rows = np.column_stack([centres, logits, *columns.values()]).astype("f4")
    properties = "".join(f"property float {name}\n" for name in names)
    with Path(path).open("wb") as file:
        file.write(f"ply\nformat {encoding} 1.0\nelement vertex {len(rows)}\n{properties}end_header\n".encode())
        if encoding == "ascii":
            np.savetxt(file, rows, "%.9g")
        else:
            rows.astype(">f4" if encoding == "binary_big_endian" else "<f4").tofile(file)


if __name__ == "__main__":
    write(sys.argv[1], *room(int(sys.argv[2]) if sys.argv[2:] else 100_000))
