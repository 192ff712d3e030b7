"""Projects a scan's 3D Gaussians to their footprints in one image, and sorts them from front to back.

*Camera coordinates* here are (right, down, forward) in metres, as in OpenCV. The forward coordinate is the depth.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.splats.records import FOOTPRINT, LOG_MIN_ALPHA
from manipkit.render.splats.scan import LOG_OPACITY, RADIUS, Scan
from manipkit.runtime.jit import Record, inline, inline_fastmath, kernel
from manipkit.runtime.threads import map_rows

# Both are as in the paper's rasteriser, since scans are fitted through it.
_BLUR_VARIANCE_PX2 = 0.3
_JACOBIAN_FOV_FACTOR = 1.3

_BLUR_RADIUS_PX = math.sqrt(-2 * LOG_MIN_ALPHA * _BLUR_VARIANCE_PX2)  # How far the blur alone can spread a splat.
_GROUND_BIAS_M = 0.03
_GROUND_BIAS_PX = 4
_MIN_CULLED_PER_THREAD = 100_000
_MIN_PROJECTED_PER_THREAD = 4_000

# The index of the first spherical harmonic of each degree, which is the square of the degree.
_DEGREE_1 = 1
_DEGREE_2 = 4
_DEGREE_3 = 9


class Footprints(NamedTuple):
    """The splats that one image shows, from front to back.

    Attributes:
        records: (footprints,) `FOOTPRINT` records.
        rows: (footprints, 2) copy of their `rows`. Every band of tiles searches these, so they are kept close together.
    """

    records: np.ndarray
    rows: np.ndarray


def project(scan: Scan, is_ground: np.ndarray, camera: np.ndarray) -> Footprints:
    """Find the footprints of the splats that a camera sees.

    Args:
        scan: The splats.
        is_ground: (splats,) mask of those that are part of a floor or a table's top. Such a splat covers only what
            lies well behind it, and so nothing that stands on it.
        camera: (1,) array that holds a `SCAN_CAMERA` record.
    """
    is_in_sight = np.empty(len(scan.spheres), bool)
    map_rows(partial(_cull, camera), scan.spheres, is_in_sight, min_rows_per_thread=_MIN_CULLED_PER_THREAD)
    splat_indices = np.flatnonzero(is_in_sight)

    records = np.empty(len(splat_indices), FOOTPRINT)
    project_splats = partial(_project, camera, scan.spheres, scan.shapes, scan.harmonics, is_ground)
    map_rows(project_splats, splat_indices, records, min_rows_per_thread=_MIN_PROJECTED_PER_THREAD)

    records = _sort_by_depth(records)
    return Footprints(records, np.ascontiguousarray(records["rows"]))


def _sort_by_depth(records: np.ndarray) -> np.ndarray:
    """Sort footprints from front to back, and drop those whose depth is 0."""
    # Positive floats sort as their bits do. With its index in the low half of each key, footprints of equal depth keep
    # the file's order even in NumPy's fastest sort, which is not stable.
    depths = records["depth"]
    keys = depths.view(np.int32).astype(np.int64) << 32 | np.arange(len(records))
    order = np.sort(keys[depths > 0]) & 0xFFFFFFFF
    # The records are gathered as bytes, since NumPy would copy a field at a time.
    record_bytes = records.view(np.uint8).reshape(-1, FOOTPRINT.itemsize)
    return record_bytes.take(order, axis=0).view(FOOTPRINT)[:, 0]


@inline_fastmath
def _to_camera(camera: Record, vector: space.Vector) -> space.Vector:
    """Convert a vector from the scan's frame and units to camera coordinates."""
    return (
        space.dot(vector, space.vector(camera.right)),
        space.dot(vector, space.vector(camera.down)),
        space.dot(vector, space.vector(camera.forward)),
    )


@inline
def _max_slopes(camera: Record) -> tuple[float, float]:
    """Return the largest |x / depth| and |y / depth| at which the projection's Jacobian is taken."""
    edge_slope_x, edge_slope_y = _edge_slopes(camera, 0.0)
    return _JACOBIAN_FOV_FACTOR * edge_slope_x, _JACOBIAN_FOV_FACTOR * edge_slope_y


@inline
def _edge_slopes(camera: Record, margin_px: float) -> tuple[float, float]:
    """Return the largest |x / depth| and |y / depth| within a margin of the image."""
    center_x, center_y = camera.center
    slope_x = (max(center_x, camera.width - center_x) + margin_px) / camera.focal[0]
    slope_y = (max(center_y, camera.height - center_y) + margin_px) / camera.focal[1]
    return slope_x, slope_y


@kernel
def _cull(cameras: np.ndarray, spheres: np.ndarray, is_in_sight: np.ndarray) -> None:
    """Mark the splats whose centres lie between the clipping planes, and whose footprints may reach the image.

    A sphere of radius r has a footprint of at most r sqrt(1 + max_slope^2) focal / depth pixels, plus the blur.

    Args:
        cameras: (1,) array that holds a `SCAN_CAMERA` record.
        spheres: (splats, 4) bounding spheres, as in `Scan`.
        is_in_sight: The output (splats,) mask.
    """
    camera = cameras[0]
    meters_per_unit = space.norm(space.vector(camera.forward))
    max_slope_x, max_slope_y = _max_slopes(camera)
    radius_scale_x = meters_per_unit * math.hypot(1, max_slope_x)
    radius_scale_y = meters_per_unit * math.hypot(1, max_slope_y)
    edge_slope_x, edge_slope_y = _edge_slopes(camera, _BLUR_RADIUS_PX)
    for splat in range(len(spheres)):
        x, y, depth = _to_camera(camera, space.subtract(space.vector(spheres[splat]), space.vector(camera.pos)))
        radius = spheres[splat, RADIUS]
        is_in_sight[splat] = (
            (radius > 0)
            & (depth > camera.near)
            & (depth < camera.far)
            & (abs(x) < edge_slope_x * depth + radius_scale_x * radius)
            & (abs(y) < edge_slope_y * depth + radius_scale_y * radius)
        )


@kernel
def _project(
    cameras: np.ndarray,
    spheres: np.ndarray,
    shapes: np.ndarray,
    harmonics: np.ndarray,
    is_ground: np.ndarray,
    splat_indices: np.ndarray,
    footprints: np.ndarray,
) -> None:
    """Compute the shape, colour and depths of some splats' footprints.

    Args:
        cameras: (1,) array that holds a `SCAN_CAMERA` record.
        spheres: (splats, 4) bounding spheres, as in `Scan`.
        shapes: (splats, 10) axes and opacities, as in `Scan`.
        harmonics: (splats, terms, 3) coefficients of colour, as in `Scan`.
        is_ground: (splats,) mask of the splats whose occlusion depth lies behind their centres.
        splat_indices: (footprints,) indices of the splats to project.
        footprints: The output (footprints,) `FOOTPRINT` records. One that covers no pixel's centre gets the depth 0.
    """
    camera = cameras[0]
    meters_per_unit = space.norm(space.vector(camera.forward))
    for index in range(len(splat_indices)):
        splat = splat_indices[index]
        footprint = footprints[index]
        offset = space.subtract(space.vector(spheres[splat]), space.vector(camera.pos))
        covers_a_pixel = _set_shape(camera, _to_camera(camera, offset), shapes[splat], footprint)
        if not covers_a_pixel:
            footprint.depth = 0
            continue

        _set_color(harmonics[splat], space.scale(offset, 1 / space.norm(offset)), footprint)
        radius = meters_per_unit * spheres[splat, RADIUS]
        ground_bias = radius + _GROUND_BIAS_M + _GROUND_BIAS_PX * footprint.depth / camera.focal[1]
        footprint.occlusion_depth = footprint.depth + (ground_bias if is_ground[splat] else 0.0)


@inline_fastmath
def _set_shape(camera: Record, center: space.Vector, shape: np.ndarray, footprint: Record) -> bool:
    """Set a footprint's position, shape and bounds. Return whether it covers any pixel's centre.

    The covariance in the image is J W S S' W' J' + blur I, in pixels squared. The columns of S are the splat's axes, W
    converts them to camera coordinates, and J is the projection's Jacobian at the splat's centre:

        J = diag(focal) / depth [[1, 0, -x / depth], [0, 1, -y / depth]]

    Args:
        camera: A `SCAN_CAMERA` record.
        center: The splat's centre, in camera coordinates.
        shape: (10,) axes and opacity of the splat, as in `Scan`.
        footprint: The output `FOOTPRINT` record.
    """
    x, y, depth = center
    max_slope_x, max_slope_y = _max_slopes(camera)
    slope_x = min(max(x / depth, -max_slope_x), max_slope_x)
    slope_y = min(max(y / depth, -max_slope_y), max_slope_y)
    columns_per_meter = camera.focal[0] / depth
    rows_per_meter = camera.focal[1] / depth

    cov_xx = _BLUR_VARIANCE_PX2
    cov_xy = 0.0
    cov_yy = _BLUR_VARIANCE_PX2
    for axis in range(3):
        right, down, forward = _to_camera(camera, space.vector(shape[3 * axis :]))
        axis_x = columns_per_meter * (right - slope_x * forward)
        axis_y = rows_per_meter * (down - slope_y * forward)
        cov_xx += axis_x * axis_x
        cov_xy += axis_x * axis_y
        cov_yy += axis_y * axis_y

    center_x = camera.center[0] + columns_per_meter * x
    center_y = camera.center[1] + rows_per_meter * y
    log_opacity = shape[LOG_OPACITY]
    # The squared Mahalanobis distance at which the splat's alpha falls to the least that is drawn.
    cutoff_squared = 2 * (log_opacity - LOG_MIN_ALPHA)
    left, right_end = _covered_range(center_x, math.sqrt(cutoff_squared * cov_xx), camera.width)
    top, bottom_end = _covered_range(center_y, math.sqrt(cutoff_squared * cov_yy), camera.height)

    footprint.x = center_x
    footprint.y = center_y
    footprint.depth = depth
    footprint.log_opacity = log_opacity
    # The Gaussian is factored into one in y, and one in x given y.
    footprint.shear = cov_xy / cov_yy
    footprint.falloff_y = math.sqrt(0.5 / cov_yy)
    variance_x_given_y = max(cov_xx - cov_xy * cov_xy / cov_yy, _BLUR_VARIANCE_PX2)
    footprint.falloff_x = math.sqrt(0.5 / variance_x_given_y)
    footprint.left = left
    footprint.right_end = right_end
    space.store((top, bottom_end), footprint.rows)
    return left < right_end and top < bottom_end


@inline_fastmath
def _covered_range(center: float, radius: float, pixel_count: float) -> tuple[int, int]:
    """Return the first and the end of the pixels, along one axis, whose centres lie within `radius` of `center`."""
    first = int(min(max(center - radius + 0.5, 0), pixel_count))
    end = int(min(max(center + radius + 0.5, 0), pixel_count))
    return first, end


@inline_fastmath
def _set_color(coefficients: np.ndarray, direction: space.Vector, footprint: Record) -> None:
    """Set a footprint's colour to max(0.5 + sum(coefficient Y(direction)), 0).

    The Y are the real spherical harmonics with the Condon-Shortley phase, sorted by degree and then by order.

    Args:
        coefficients: (terms, 3) red, green and blue for each harmonic. There are 1, 4, 9 or 16 terms.
        direction: The unit vector from the camera to the splat, in the scan's frame.
        footprint: The output `FOOTPRINT` record.
    """
    x, y, z = direction
    xx = x * x
    yy = y * y
    zz = z * z
    degree_0 = (0.28209479,)
    color = _add_terms((0.5, 0.5, 0.5), coefficients, degree_0)
    if len(coefficients) > _DEGREE_1:
        degree_1 = space.scale((-y, z, -x), 0.48860251)
        color = _add_terms(color, coefficients[_DEGREE_1:], degree_1)
    if len(coefficients) > _DEGREE_2:
        degree_2 = (
            1.09254843 * x * y,
            -1.09254843 * y * z,
            0.31539157 * (3 * zz - 1),
            -1.09254843 * x * z,
            0.54627422 * (xx - yy),
        )
        color = _add_terms(color, coefficients[_DEGREE_2:], degree_2)
    if len(coefficients) > _DEGREE_3:
        degree_3 = (
            -0.59004359 * y * (3 * xx - yy),
            2.89061144 * x * y * z,
            -0.45704580 * y * (5 * zz - 1),
            0.37317633 * z * (5 * zz - 3),
            -0.45704580 * x * (5 * zz - 1),
            1.44530572 * z * (xx - yy),
            -0.59004359 * x * (xx - 3 * yy),
        )
        color = _add_terms(color, coefficients[_DEGREE_3:], degree_3)
    red, green, blue = color
    space.store((max(red, 0.0), max(green, 0.0), max(blue, 0.0)), footprint.color)


@inline_fastmath
def _add_terms(color: space.Vector, coefficients: np.ndarray, basis: Any) -> space.Vector:
    for term in range(len(basis)):
        color = space.add(color, space.scale(space.vector(coefficients[term]), basis[term]))
    return color
