"""What the room's surfaces are made of: generated grey textures, and the colours and gloss that go with them."""

import functools
from typing import NamedTuple

import numpy as np

from manipkit.scene.room.dice import Color
from manipkit.scene.textures import as_rgb


class Material(NamedTuple):
    """The look of a surface."""

    color: Color
    texture: str = ""
    period_m: float = 1.0
    """The length after which the texture repeats."""
    specular: float = 0.0
    shininess: float = 0.25
    emission: float = 0.0


# The first material of each list is the nominal one.
TABLE_TOPS = (
    Material((0.80, 0.66, 0.49), "oak", 0.6, specular=0.10),
    Material((0.88, 0.77, 0.60), "boards", 0.6, specular=0.08),
    Material((0.68, 0.50, 0.35), "oak", 0.55, specular=0.14),
    Material((0.47, 0.35, 0.27), "oak", 0.7, specular=0.14),
    Material((0.76, 0.58, 0.40), "boards", 0.5, specular=0.12),
    Material((0.66, 0.62, 0.57), "boards", 0.8, specular=0.08),
    Material((0.86, 0.86, 0.84), "laminate", 0.3, specular=0.08),
    Material((0.80, 0.77, 0.70), "laminate", 0.3, specular=0.08),
    Material((0.60, 0.61, 0.62), "laminate", 0.3, specular=0.10),
    Material((0.34, 0.35, 0.37), "laminate", 0.3, specular=0.10),
    Material((0.78, 0.77, 0.74), "stone", 0.6, specular=0.12, shininess=0.5),
    Material((0.50, 0.52, 0.55), "felt", 0.25),
    Material((0.30, 0.46, 0.40), "cutting_mat", 0.2, specular=0.04),
)
FLOORS = (
    Material((0.66, 0.53, 0.40), "boards", 1.3, specular=0.1),
    Material((0.78, 0.69, 0.56), "boards", 1.5, specular=0.1),
    Material((0.45, 0.34, 0.27), "boards", 1.2, specular=0.1),
    Material((0.74, 0.73, 0.70), "floor_tiles", 1.0, specular=0.12),
    Material((0.52, 0.52, 0.53), "floor_tiles", 1.2, specular=0.08),
    Material((0.40, 0.42, 0.47), "felt", 0.8),
    Material((0.60, 0.56, 0.50), "felt", 0.8),
    Material((0.62, 0.62, 0.60), "stone", 2.0, specular=0.05),
)
WALLS = (
    Material((0.86, 0.85, 0.82)),
    Material((0.90, 0.90, 0.89)),
    Material((0.86, 0.82, 0.73)),
    Material((0.74, 0.75, 0.76)),
    Material((0.69, 0.75, 0.80)),
    Material((0.72, 0.77, 0.70)),
    Material((0.80, 0.73, 0.66)),
    Material((0.86, 0.85, 0.83), "bricks", 0.9),
    Material((0.68, 0.47, 0.39), "bricks", 0.9),
    Material((0.72, 0.72, 0.70), "stone", 1.6),
)
FURNITURE = (
    Material((0.86, 0.86, 0.85), specular=0.06),
    Material((0.76, 0.62, 0.46), "oak", 0.7, specular=0.06),
    Material((0.85, 0.76, 0.62), "oak", 0.7, specular=0.06),
    Material((0.42, 0.32, 0.25), "oak", 0.7, specular=0.08),
    Material((0.56, 0.57, 0.59), specular=0.08),
    Material((0.23, 0.23, 0.25), specular=0.08),
)
FRAMES = (
    Material((0.2, 0.2, 0.22), specular=0.15),
    Material((0.85, 0.85, 0.85)),
    Material((0.55, 0.56, 0.58), specular=0.3),
)

# Clutter has dull colours, so that the bright ones that instructions name stand out.
COVER_COLORS: tuple[Color, ...] = (
    (0.24, 0.31, 0.44),
    (0.50, 0.24, 0.22),
    (0.28, 0.39, 0.33),
    (0.82, 0.79, 0.71),
    (0.20, 0.20, 0.22),
    (0.66, 0.53, 0.32),
    (0.50, 0.56, 0.61),
    (0.88, 0.88, 0.86),
)
PAPER = Material((0.88, 0.88, 0.86))
CARDBOARD = Material((0.68, 0.55, 0.40), "laminate", 0.3)
DARK_PLASTIC = Material((0.15, 0.15, 0.16), specular=0.15)
METAL = Material((0.68, 0.69, 0.71), specular=0.3)
LEAVES = Material((0.25, 0.40, 0.22), specular=0.1)
DAYLIGHT = Material((0.93, 0.96, 1.0), emission=1.0)


@functools.cache
def generate_textures() -> dict[str, bytes]:
    """Give the RGB pixels of each texture that the materials name."""
    rng = np.random.default_rng(0)
    wood = _wood(rng)
    brightness = {
        "oak": wood,
        "boards": _boards(wood, rng),
        "laminate": 0.96 + 0.006 * _noise(rng, 256, 50, 50) + 0.004 * _noise(rng, 256, 3, 3),
        "felt": 0.92 + 0.018 * _noise(rng, 256, 45, 45) + 0.012 * _noise(rng, 256, 6, 6),
        "stone": 0.93 + sum(0.016 * _noise(rng, 256, cycles, cycles) for cycles in (3, 9, 25)),
        "cutting_mat": 0.72 + 0.26 * _lines(512, 4, 1.2).max(axis=0) + 0.07 * _lines(512, 20, 1.0).max(axis=0),
        "floor_tiles": 0.95 - 0.22 * _lines(256, 2, 1.3).max(axis=0) + 0.012 * _noise(rng, 256, 7, 7),
        "bricks": _bricks(rng).T,  # A panel's x axis is its vertical one.
        "print": _print(rng).T,
        "painting": 0.7 + 0.16 * np.rint(_noise(rng, 128, 2, 3)),
    }
    return {name: as_rgb(values) for name, values in brightness.items()}


def _noise(rng: np.random.Generator, side: int, cycles_x: float, cycles_y: float) -> np.ndarray:
    """Make smooth noise of unit variance that tiles, with about this many features along each side."""
    along_y = np.fft.fftfreq(side, 1 / side)
    along_y[np.abs(along_y) > 2 * cycles_y] = np.inf
    along_x = np.arange(min(int(2 * cycles_x) + 1, side // 2))
    amplitudes = np.exp(-((along_x / cycles_x) ** 2) - (along_y[:, None] / cycles_y) ** 2)
    smooth = np.fft.irfft2(amplitudes * np.exp(2j * np.pi * rng.random(amplitudes.shape)), (side, side))
    return (smooth - smooth.mean()) / smooth.std()


def _lines(side: int, count: int, width_px: float) -> np.ndarray:
    """Make (2, side, side) masks of evenly spaced horizontal lines, and of vertical ones."""
    distances = np.abs((np.arange(side) + 0.5) * count / side % 1 - 0.5) * side / count
    across = np.broadcast_to(np.clip(width_px - distances, 0, 1), (side, side))
    return np.array([across.T, across])


def _wood(rng: np.random.Generator) -> np.ndarray:
    """Cut through growth rings that wander, and add the streaks of the fibres. The grain runs along y."""
    side = 512
    rings = (22 * np.arange(side) / side + 1.5 * _noise(rng, side, 5, 1.2) + 0.08 * _noise(rng, side, 40, 8)) % 1
    late_wood = np.sin(np.pi * rings**2) ** 2
    fibres = 0.014 * _noise(rng, side, 130, 9) + 0.016 * _noise(rng, side, 30, 2)
    return 0.93 - 0.06 * late_wood + fibres + 0.018 * _noise(rng, side, 5, 1)


def _boards(wood: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Saw the wood into boards, and lay each with its own shift and tone."""
    boards = []
    for board in np.split(wood, 8, axis=1):
        laid = board * rng.uniform(0.92, 1.03)
        laid[0] *= 0.86
        laid[:, 0] *= 0.86
        boards.append(np.roll(laid, rng.integers(len(wood)), axis=0))
    return np.hstack([boards[index] for index in rng.permutation(len(boards))])


def _bricks(rng: np.random.Generator) -> np.ndarray:
    side = 256
    courses, in_course = np.divmod(12 * (np.arange(side)[:, None] + 0.5) / side, 1)
    columns, in_brick = np.divmod((4 * (np.arange(side) + 0.5) / side + courses / 2) % 4, 1)
    tones = rng.uniform(0.86, 0.97, (12, 4))[courses.astype(int), columns.astype(int)]
    return np.where((in_course < 0.12) | (in_brick < 0.035), 0.78, tones) + 0.012 * _noise(rng, side, 30, 30)


def _print(rng: np.random.Generator) -> np.ndarray:
    """Suggest a page of text, with margins."""
    page = np.ones((128, 128))
    for row in range(14, 114, 4):
        length = rng.choice([0, 40, 80, 96, 98, 100, 100])
        page[row : row + 2, 14 : 14 + length] = rng.choice([0.7, 0.75, 0.8, 1.0], length)
    return page
