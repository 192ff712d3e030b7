"""Turns a user's file into a `MeshModel`: read, cut into hulls, stood on the table, sized, and searched for a grasp."""

import io
import warnings
from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import ArrayLike

from manipkit.runtime.errors import UsageError
from manipkit.scene.meshes.analysis import find_grasp, resting_rotation
from manipkit.scene.meshes.hulls import convex_hulls
from manipkit.scene.meshes.model import MeshModel, MeshOptions, Surface, Vector
from manipkit.scene.meshes.reading import Patch, main_color, noun_of, read_patches

_METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_USUAL_UNITS = ("m", "mm")
_LONGEST_SIDE_LIMITS_M = (0.005, 0.5)
_MIN_THICKNESS_SHARE = 0.02  # Of the longest side.
# Without units, a size is believed if it is within these factors of the largest that suits the task.
_BELIEVABLE_SIZES = (0.25, 1.2)
_LEAST_SIDE_SHARE = 0.6  # No side of a mesh that is scaled to fit may be a smaller share of the least that suits.
_DECIMALS = 6
_MIN_VERTICES = 4  # MuJoCo refuses a mesh with fewer.


def prepare_mesh(path: Path, options: MeshOptions, usual_sizes: np.ndarray, max_grasp_width: float) -> MeshModel:
    """Make a file ready to simulate.

    Args:
        path: An OBJ, STL or GLB file.
        options: The size or the units, and which way is up.
        usual_sizes: (2, 3) the least and the greatest length, width and height that suit the task, in metres.
        max_grasp_width: The widest grasp that the gripper can take, in metres. It may be infinite.

    Raises:
        UsageError: The file is damaged, or the object is flat, of an unlikely size or shape, or too wide to grasp.
    """
    patches = read_patches(path)
    parts = [trimesh.Trimesh(patch.vertices, patch.faces, process=False) for patch in patches]
    whole = trimesh.util.concatenate(parts)
    # In this frame, the longest side is 1. So the libraries' tolerances and the cache suit any units.
    center = whole.bounds.mean(axis=0)
    longest_side = whole.extents.max()
    unit_mesh = trimesh.Trimesh((whole.vertices - center) / longest_side, whole.faces)
    _check_thickness(unit_mesh, path)
    hulls = convex_hulls(unit_mesh)

    solid = trimesh.util.concatenate(hulls)
    up_axis = options.up or ("y" if path.suffix.lower() == ".glb" else "z")
    rotation = resting_rotation(solid.convex_hull, solid.center_mass, np.eye(3)["xyz".index(up_axis)])
    resting_vertices = solid.vertices @ rotation.T
    extents = np.ptp(resting_vertices, axis=0)
    scale = longest_side * _meters_per_unit(path, options, longest_side * extents, usual_sizes)
    middle = resting_vertices.min(axis=0) + extents / 2

    def in_meters(unit_vertices: np.ndarray) -> np.ndarray:
        return scale * (unit_vertices @ rotation.T - middle)

    solid = trimesh.Trimesh(in_meters(solid.vertices), solid.faces, process=False)
    grasp = find_grasp(solid, solid.center_mass, max_grasp_width)
    if grasp is None:
        raise UsageError(
            f"{path} is {_in_millimeters(solid.extents)}, and the gripper finds no place on it that is narrower than "
            f"{1000 * max_grasp_width:.0f} mm. Give a smaller size, or neither a size nor units to have it fitted."
        )

    files = {f"hull{number}.obj": _obj(in_meters(hull.vertices), hull.faces) for number, hull in enumerate(hulls)}
    hull_files = list(files)
    surfaces = []
    for number, patch in enumerate(patches):
        placed = patch._replace(vertices=in_meters((patch.vertices - center) / longest_side))
        surfaces.append(_write_surface(placed, f"surface{number}", files))
    return MeshModel(
        options=options,
        noun=noun_of(path),
        color=main_color(patches),
        size=_rounded(solid.extents),
        volume_m3=float(f"{solid.volume:.4g}"),
        center_of_mass=_rounded(solid.center_mass),
        grasp_position=_rounded(grasp.position),
        grasp_widths=(grasp.width_along_x, grasp.width, solid.extents[2]),
        surfaces=surfaces,
        hull_files=hull_files,
        files=files,
    )


def _check_thickness(mesh: trimesh.Trimesh, path: Path) -> None:
    vertices = mesh.vertices - mesh.vertices.mean(axis=0)
    _, principal_axes = np.linalg.eigh(vertices.T @ vertices)
    if np.ptp(vertices @ principal_axes[:, 0]) < _MIN_THICKNESS_SHARE:
        raise UsageError(f"{path} is flat, so nothing could hold it. Export the object with a thickness.")


def _meters_per_unit(path: Path, options: MeshOptions, extents: np.ndarray, usual_sizes: np.ndarray) -> float:
    """Decide the length of the file's unit, from the resting mesh's (3,) extents in that unit."""
    if options.size is not None:
        return options.size / extents.max()
    if options.units is not None:
        unit = _METERS_PER_UNIT[options.units]
        shortest, longest = _LONGEST_SIDE_LIMITS_M
        if not shortest <= unit * extents.max() <= longest:
            raise UsageError(
                f"With units of {options.units}, {path} is {_in_millimeters(unit * extents)}. Its longest side must be "
                f"from {1000 * shortest:.0f} to {1000 * longest:.0f} mm. Give other units, or a size."
            )
        return unit

    least_size, greatest_size = usual_sizes
    fitting_unit = (greatest_size / extents).min()
    least, most = _BELIEVABLE_SIZES
    for name in _USUAL_UNITS:
        if least <= _METERS_PER_UNIT[name] / fitting_unit <= most:
            return _METERS_PER_UNIT[name]
    if (fitting_unit * extents < _LEAST_SIDE_SHARE * least_size).any():
        raise UsageError(
            f"{path} has the wrong proportions for this task, whose objects measure from {_in_millimeters(least_size)} "
            f"to {_in_millimeters(greatest_size)} in length, width and height. Scaled to fit, it would be only "
            f"{_in_millimeters(fitting_unit * extents)}. Check which axis is up, or give a size to use it anyway."
        )
    warnings.warn(
        f"{path.name} suits this robot neither in metres nor in millimetres, so it is scaled to "
        f"{_in_millimeters(fitting_unit * extents)}. Give its size or its units to choose for yourself.",
        stacklevel=2,
    )
    return fitting_unit


def _write_surface(patch: Patch, stem: str, files: dict[str, bytes]) -> Surface:
    """Add a patch's mesh, and any texture, to the files."""
    files[f"{stem}.obj"] = _obj(patch.vertices, patch.faces, patch.uv)
    rgb = None if patch.rgb is None else _rounded(patch.rgb)
    if patch.texture is None:
        return Surface(mesh_file=f"{stem}.obj", rgb=rgb)
    png = io.BytesIO()
    patch.texture.save(png, "png")
    files[f"{stem}.png"] = png.getvalue()
    return Surface(mesh_file=f"{stem}.obj", rgb=rgb, texture_file=f"{stem}.png")


def _obj(vertices: np.ndarray, faces: np.ndarray, uv: np.ndarray | None = None) -> bytes:
    text = io.BytesIO()
    np.savetxt(text, np.resize(vertices, (max(len(vertices), _MIN_VERTICES), 3)), "v %.7f %.7f %.7f")
    if uv is None:
        np.savetxt(text, faces + 1, "f %d %d %d")
    else:
        np.savetxt(text, uv, "vt %.6f %.6f")
        np.savetxt(text, np.repeat(faces + 1, 2, axis=1), "f %d/%d %d/%d %d/%d")
    return text.getvalue()


def _rounded(values: ArrayLike) -> Vector:
    x, y, z = np.asarray(values).round(_DECIMALS).tolist()
    return x, y, z


def _in_millimeters(lengths: np.ndarray) -> str:
    return " x ".join(f"{1000 * length:.3g}" for length in lengths) + " mm"
