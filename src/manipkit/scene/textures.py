"""The generated grey textures of the `wild` look. They tile, and a material's colour tints them."""

import functools
import math

import numpy as np

_SIDE_PX = 256
TEXTURE_NAMES = ("wood", "marble", "speckle", "cloth", "stripes", "tiles")


@functools.cache
def generate_textures() -> dict[str, bytes]:
    """Give the RGB pixels of each texture, by name."""
    y, x = np.mgrid[:_SIDE_PX, :_SIDE_PX] / _SIDE_PX
    wood_rings = (9 * y + 0.35 * _noise(0, 2, 3)) % 1
    marble_veins = 1 - np.abs(np.sin(np.pi * (2 * (x + y) + 0.5 * _noise(3, 3, 3))))
    is_grout = (4 * x % 1 < 0.04) | (4 * y % 1 < 0.04)
    brightness = {
        "wood": 0.94 - 0.1 * wood_rings**3 + 0.018 * _noise(1, 3, 70) + 0.015 * _noise(2, 1, 5),
        "marble": 1 - 0.4 * marble_veins**3,
        "speckle": 0.85 + 0.07 * _noise(4, 30, 30),
        "cloth": 0.85 + 0.1 * np.sin(40 * np.pi * x) * np.sin(40 * np.pi * y) + 0.03 * _noise(5, 4, 4),
        "stripes": np.where(8 * x % 1 < 0.5, 1, 0.7),
        "tiles": np.where(is_grout, 0.6, 0.95),
    }
    return {name: as_rgb(brightness[name]) for name in TEXTURE_NAMES}


def side_of(pixels: bytes) -> int:
    """Give the side of a square texture from its RGB pixels."""
    return math.isqrt(len(pixels) // 3)


def as_rgb(brightness: np.ndarray) -> bytes:
    """Give the RGB pixels of a grey image, whose values run from 0 to 1."""
    return (255 * brightness.clip(0, 1)).astype(np.uint8).repeat(3).tobytes()


def _noise(seed: int, cycles_x: float, cycles_y: float) -> np.ndarray:
    """Make smooth noise of unit variance, with about this many features along each side."""
    cycles = np.fft.fftfreq(_SIDE_PX, 1 / _SIDE_PX)
    white_noise = np.random.default_rng(seed).random((_SIDE_PX, _SIDE_PX)) - 0.5
    low_pass = np.exp(-((cycles / cycles_x) ** 2) - (cycles[:, None] / cycles_y) ** 2)
    smooth = np.fft.ifft2(np.fft.fft2(white_noise) * low_pass).real
    return (smooth - smooth.mean()) / smooth.std()
