"""Loads a scan from the .ply file that 3D Gaussian Splatting writes."""

import contextlib
import functools
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from manipkit.files.paths import user_path
from manipkit.geometry import poses
from manipkit.render.splats import ply
from manipkit.render.splats.records import LOG_MIN_ALPHA
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError

MAX_SPLATS = 10_000_000

RADIUS = 3
"""The column of `Scan.spheres` that follows the centre."""
LOG_OPACITY = 9
"""The column of `Scan.shapes` that follows the three axes."""

# The file's properties.
_CENTER = ["x", "y", "z"]
_BASE_COLOR = ["f_dc_0", "f_dc_1", "f_dc_2"]
_OPACITY_LOGIT = ["opacity"]
_LOG_SCALES = ["scale_0", "scale_1", "scale_2"]
_QUATERNION = ["rot_0", "rot_1", "rot_2", "rot_3"]
_REQUIRED = _CENTER + _BASE_COLOR + _OPACITY_LOGIT + _LOG_SCALES + _QUATERNION
_F_REST_COUNTS = (0, 9, 24, 45)  # The number of `f_rest` properties for harmonics of degrees 0 to 3.

_SPLATS_PER_CHUNK = 1 << 14
_FORMAT_ADVICE = "Give the uncompressed .ply that 3D Gaussian Splatting writes."


@dataclass(frozen=True)
class Scan:
    """A set of splats, in the scan's own frame and units. All arrays are float32.

    Values that a kernel reads together share an array, and the properties give views of them by name.

    Attributes:
        spheres: (splats, 4) bounding spheres: the centre, then the radius beyond which the splat is too faint to draw.
        shapes: (splats, 10) values: the three `axes` in a row, then the natural logarithm of the opacity.
        harmonics: (splats, terms, 3) red, green and blue coefficients of 1, 4, 9 or 16 spherical harmonics.
    """

    spheres: np.ndarray
    shapes: np.ndarray
    harmonics: np.ndarray

    @property
    def centers(self) -> np.ndarray:
        """The (splats, 3) means of the Gaussians."""
        return self.spheres[:, :RADIUS]

    @property
    def axes(self) -> np.ndarray:
        """The (splats, 3, 3) principal axes of the Gaussians. Each row is an axis, one standard deviation long."""
        return self.shapes[:, :LOG_OPACITY].reshape(-1, 3, 3)


def check_scan_file(file_name: str) -> Asset:
    """Check the header of a user's scan, without reading its splats, and return the file as an asset.

    Raises:
        UsageError: If the file is missing, or its header shows that it is not a usable scan.
    """
    path = user_path(file_name)
    if not path.is_file():
        raise UsageError(f"splat: {path} is not a file. {_FORMAT_ADVICE}")
    with _as_usage_errors(path):
        elements = ply.read_header(path).elements
        _check_elements(elements)
        _check_properties(elements["vertex"].properties)
    return Asset.from_file(path, ".ply")


@functools.lru_cache(2)
def read_scan(file: Asset) -> Scan:
    """Load a scan that `check_scan_file` accepted. Splats that are not finite are left out, with a warning.

    The result is cached, so callers must not change its arrays.

    Raises:
        UsageError: If the file has changed, is cut short, or holds no usable splat.
    """
    with file.on_disk() as path, _as_usage_errors(path):
        rows = ply.read_rows(path, "vertex")
        scan = _convert_in_chunks(rows)
        if not len(scan.spheres):
            raise ValueError("none of its splats has finite values and a rotation")
    dropped = len(rows) - len(scan.spheres)
    if dropped:
        message = f"{dropped:,} splats of {path} are not finite or have no rotation, and are left out."
        warnings.warn(message, stacklevel=1)
    return scan


@contextlib.contextmanager
def _as_usage_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into an error that names the file, the cause and the fix."""
    try:
        yield
    except EOFError as error:
        raise UsageError(f"The scan {path} is {error}. Copy or export it again.") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot use the scan {path}: {error}. {_FORMAT_ADVICE}") from None


def _check_elements(elements: dict[str, ply.Element]) -> None:
    if "face" in elements and elements["face"].count:
        raise ValueError(f"it is a mesh, with {elements['face'].count:,} faces")
    if "chunk" in elements:
        raise ValueError("it is compressed in chunks")
    for name, element in elements.items():
        if element.count > MAX_SPLATS:
            raise ValueError(f"it declares {element.count:,} {name} rows, past the limit of {MAX_SPLATS:,}")
    if "vertex" not in elements or elements["vertex"].count < 1:
        raise ValueError("it holds no splats, since it has no vertex rows")


def _check_properties(names: Collection[str]) -> None:
    f_rest_count = _count_f_rest(names)
    # A file that has part of a degree's harmonics must have them all.
    complete_count = min((count for count in _F_REST_COUNTS if count >= f_rest_count), default=0)
    missing = [name for name in _REQUIRED + _f_rest_names(complete_count) if name not in names]
    if missing:
        noun = "property" if len(missing) == 1 else "properties"
        raise ValueError(f"it lacks the {noun} {', '.join(missing)}")
    if f_rest_count > max(_F_REST_COUNTS):
        raise ValueError(f"its {f_rest_count} f_rest properties are harmonics of a degree above 3")


def _count_f_rest(names: Collection[str]) -> int:
    return sum(name.startswith("f_rest_") for name in names)


def _f_rest_names(count: int) -> list[str]:
    return [f"f_rest_{index}" for index in range(count)]


def _convert_in_chunks(rows: np.ndarray) -> Scan:
    """Convert the file's rows a few at a time, so that the temporary arrays of a large scan stay small."""
    assert rows.dtype.names is not None
    f_rest_count = _count_f_rest(rows.dtype.names)
    term_count = 1 + f_rest_count // 3
    spheres = np.empty((len(rows), RADIUS + 1), np.float32)
    shapes = np.empty((len(rows), LOG_OPACITY + 1), np.float32)
    harmonics = np.empty((len(rows), term_count, 3), np.float32)

    end = 0
    for first_row in range(0, len(rows), _SPLATS_PER_CHUNK):
        chunk = _convert(rows[first_row : first_row + _SPLATS_PER_CHUNK], f_rest_count)
        start = end
        end = start + len(chunk.spheres)
        spheres[start:end] = chunk.spheres
        shapes[start:end] = chunk.shapes
        harmonics[start:end] = chunk.harmonics
    return Scan(spheres[:end], shapes[:end], harmonics[:end])


def _convert(rows: np.ndarray, f_rest_count: int) -> Scan:
    """Convert rows of the file to splats. Those that are not finite, as a diverged training leaves, are dropped."""
    harmonics = _read_harmonics(rows, f_rest_count)
    with np.errstate(all="ignore"):
        scales = np.exp(_read_columns(rows, _LOG_SCALES))
        quats = _read_columns(rows, _QUATERNION).astype(float)
        rotations = poses.as_matrix(quats / np.linalg.norm(quats, axis=1, keepdims=True))
        axes = rotations.swapaxes(1, 2) * scales[..., None]

        # The opacity is the sigmoid of the logit. Its logarithm is bounded, so that an invisible splat stays finite.
        log_opacities = -np.logaddexp(0, -_read_columns(rows, _OPACITY_LOGIT))
        log_opacities = np.maximum(log_opacities, 2 * LOG_MIN_ALPHA)
        # At k standard deviations, alpha is opacity exp(-k^2 / 2). Solve that for the least alpha that is drawn.
        visible_deviations = np.sqrt(2 * np.maximum(log_opacities - LOG_MIN_ALPHA, 0))
        radii = scales.max(axis=1, keepdims=True) * visible_deviations

    spheres = np.hstack([_read_columns(rows, _CENTER), radii])
    shapes = np.hstack([axes.reshape(-1, 9), log_opacities])
    is_finite = _is_finite(spheres) & _is_finite(shapes) & _is_finite(harmonics)
    return Scan(spheres[is_finite], shapes[is_finite], harmonics[is_finite])


def _read_harmonics(rows: np.ndarray, f_rest_count: int) -> np.ndarray:
    columns = _read_columns(rows, _BASE_COLOR + _f_rest_names(f_rest_count))
    base_color = columns[:, None, :3]
    # The file has all of red's higher terms, then all of green's, then all of blue's.
    higher_terms = columns[:, 3:].reshape(len(rows), 3, -1).swapaxes(1, 2)
    return np.hstack([base_color, higher_terms])


def _read_columns(rows: np.ndarray, names: list[str]) -> np.ndarray:
    return structured_to_unstructured(rows[names], np.float32)


def _is_finite(values: np.ndarray) -> np.ndarray:
    """Test, for each splat along the first axis, whether all its values are finite."""
    return np.isfinite(values.reshape(len(values), -1)).all(axis=1)
