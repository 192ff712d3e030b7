"""Reads the .ply of 3D Gaussian Splatting."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from manipkit.files.paths import user_path
from manipkit.geometry import poses
from manipkit.render.splats import ply
from manipkit.render.splats.records import LOG_FAINTEST
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError

MOST_SPLATS = 10_000_000

_CENTRE = ["x", "y", "z"]
_SCALES = [f"scale_{axis}" for axis in range(3)]
_TURN = [f"rot_{part}" for part in range(4)]
_BASE_COLOUR = [f"f_dc_{channel}" for channel in range(3)]
_NEEDED = [*_CENTRE, *_BASE_COLOUR, "opacity", *_SCALES, *_TURN]
_HIGHER_TERMS = (0, 9, 24, 45)  # For degrees 0 to 3.
_SPLATS_AT_ONCE = 1 << 14
_MEND = "Give the uncompressed .ply that 3D Gaussian Splatting writes."


@dataclass(frozen=True)
class Scan:
    """In its own frame, with a row for each splat."""

    balls: np.ndarray
    """The centre, and the radius beyond which it is too faint to draw."""
    shapes: np.ndarray
    """Its three axes, each a standard deviation long, and then the logarithm of its opacity."""
    harmonics: np.ndarray
    """(splats, terms, 3)."""


def scan_file(given: str) -> Asset:
    """Refuses what the header alone tells against, before the rest is read."""
    path = user_path(given)
    if not path.is_file():
        raise UsageError(f"splat: {path} is not a file. {_MEND}")
    with _explaining_faults(path):
        _check(ply.read_header(path).elements)
    return Asset.of_file(path, ".ply")


@functools.lru_cache(2)
def read_scan(file: Asset) -> Scan:
    """Load a scan that `scan_file` accepted. Splats that are not finite are left out, with a warning."""
    with file.on_disk() as path, _explaining_faults(path):
        rows = ply.read_rows(path, "vertex")
        count = len(rows)
        terms = 1 + len(_higher_terms(rows.dtype.names or ())) // 3
        arrays = [np.empty((count, *shape), np.float32) for shape in ((4,), (10,), (terms, 3))]
        kept = 0
        for first in range(0, count, _SPLATS_AT_ONCE):
            parts = _converted(rows[first : first + _SPLATS_AT_ONCE])
            for array, part in zip(arrays, parts, strict=True):
                array[kept : kept + len(part)] = part
            kept += len(parts[0])
        if not kept:
            raise ValueError("none of its splats has finite values and a rotation")
    if kept < count:
        warnings.warn(
            f"{count - kept:,} splats of {path} are not finite or have no rotation, and are left out.", stacklevel=1
        )
    return Scan(*(array[:kept] for array in arrays))


@contextlib.contextmanager
def _explaining_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except EOFError as error:
        raise UsageError(f"The scan {path} is {error}. Copy or export it again.") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot use the scan {path}: {error}. {_MEND}") from None


def _check(elements: dict[str, ply.Element]) -> None:
    if "face" in elements and elements["face"].count:
        raise ValueError(f"it is a mesh, with {elements['face'].count:,} faces")
    if "chunk" in elements:
        raise ValueError("it is compressed in chunks")
    for name, element in elements.items():
        if element.count > MOST_SPLATS:
            raise ValueError(f"it declares {element.count:,} {name} rows, past the limit of {MOST_SPLATS:,}")
    if "vertex" not in elements or elements["vertex"].count < 1:
        raise ValueError("it holds no splats, which are vertex rows")
    names = elements["vertex"].properties
    higher = _higher_terms(names)
    whole = min((count for count in _HIGHER_TERMS if count >= len(higher)), default=0)
    needed = _NEEDED + [f"f_rest_{term}" for term in range(whole)]
    missing = [name for name in needed if name not in names]
    if missing:
        raise ValueError(f"it lacks the {'properties' if missing[1:] else 'property'} {', '.join(missing)}")
    if len(higher) > _HIGHER_TERMS[-1]:
        raise ValueError(f"its {len(higher)} f_rest properties are harmonics of a degree above 3")


def _higher_terms(names: Any) -> list[str]:
    return [f"f_rest_{term}" for term in range(sum(name.startswith("f_rest_") for name in names))]


def _converted(rows: np.ndarray) -> list[np.ndarray]:
    """The arrays of a `Scan`, less the splats that a training which diverged leaves behind."""

    def values(names: list[str]) -> np.ndarray:
        return structured_to_unstructured(rows[names], np.float32)

    colours = values(_BASE_COLOUR + _higher_terms(rows.dtype.names))
    # The file has all of red's higher terms first.
    harmonics = np.hstack([colours[:, None, :3], colours[:, 3:].reshape(len(rows), 3, -1).swapaxes(1, 2)])
    with np.errstate(all="ignore"):
        scales, turns = np.exp(values(_SCALES)), values(_TURN).astype(float)
        axes = poses.to_matrix(turns / np.linalg.norm(turns, axis=1, keepdims=True)).swapaxes(1, 2) * scales[..., None]
        log_opacity = np.maximum(-np.logaddexp(0, -values(["opacity"])), 2 * LOG_FAINTEST)
        radius = scales.max(axis=1, keepdims=True) * np.sqrt(2 * np.maximum(log_opacity - LOG_FAINTEST, 0))
        arrays = np.hstack([values(_CENTRE), radius]), np.hstack([axes.reshape(-1, 9), log_opacity]), harmonics
        is_sound = np.all([np.isfinite(array.reshape(len(rows), -1)).all(axis=1) for array in arrays], axis=0)
    return [array[is_sound] for array in arrays]
