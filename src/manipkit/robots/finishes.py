"""Grey textures that tile, for a material's colour to tint."""

import functools

import numpy as np

SIDE = 256
FINISHES = ("wood", "marble", "speckle", "cloth", "stripes", "tiles")


@functools.cache
def finishes() -> dict[str, bytes]:
    """As RGB."""
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE
    rings = (9 * y + 0.35 * _noise(0, 2, 3)) % 1
    patterns = {
        "wood": 0.94 - 0.1 * rings**3 + 0.018 * _noise(1, 3, 70) + 0.015 * _noise(2, 1, 5),
        "marble": 1 - 0.4 * (1 - np.abs(np.sin(np.pi * (2 * (x + y) + 0.5 * _noise(3, 3, 3))))) ** 3,
        "speckle": 0.85 + 0.07 * _noise(4, 30, 30),
        "cloth": 0.85 + 0.1 * np.sin(40 * np.pi * x) * np.sin(40 * np.pi * y) + 0.03 * _noise(5, 4, 4),
        "stripes": np.where(8 * x % 1 < 0.5, 1, 0.7),
        "tiles": np.where((4 * x % 1 < 0.04) | (4 * y % 1 < 0.04), 0.6, 0.95),
    }
    return {name: (255 * patterns[name].clip(0, 1)).astype(np.uint8).repeat(3).tobytes() for name in FINISHES}


def _noise(seed: int, cycles_x: float, cycles_y: float) -> np.ndarray:
    """Of unit variance, with features about that many to a side."""
    cycles = np.fft.fftfreq(SIDE, 1 / SIDE)
    spectrum = np.fft.fft2(np.random.default_rng(seed).random((SIDE, SIDE)) - 0.5)
    smooth = np.fft.ifft2(spectrum * np.exp(-((cycles / cycles_x) ** 2) - (cycles[:, None] / cycles_y) ** 2)).real
    return (smooth - smooth.mean()) / smooth.std()
