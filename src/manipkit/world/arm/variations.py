"""An episode's own physics and look as plain arrays, which need none of its task's code to be applied again.

Each array has a row for each state, or one row if it never changes. Its name says where it belongs:

    model/FIELD/ROW             a row of a field of the MuJoCo model, such as `model/geom_size/12`
    geoms/FIELD, lights/FIELD   a field of every drawn geom or light, such as `geoms/rgba`
    camera_offsets/CAMERA, fov_factors/CAMERA, bodies, scan_light
"""

import mujoco
import numpy as np

from manipkit.sensors.vision import Scene
from manipkit.sim.mujoco.physics import Parameters
from manipkit.world.task import Arrays

_MODEL = "model"


def of_parameters(model: mujoco.MjModel, parameters: Parameters, worlds: int) -> Arrays:
    """Describe what a task's `parameters` gave for the states of an episode, of which there are `worlds`."""
    described = {}
    for (field, index), given in parameters.items():
        nominal = getattr(model, field)
        rows = np.atleast_1d(np.arange(len(nominal))[index])
        values = np.broadcast_to(given, (worlds, *nominal[index].shape)).reshape(worlds, *nominal[rows].shape)
        for place, row in enumerate(rows):
            described[f"{_MODEL}/{field}/{row}"] = _once_if_constant(values[:, place])
    return described


def of_appearance(undressed: Scene, dressed: Scene) -> Arrays:
    """Describe what a task's `dress` changed in the scene of each state of an episode."""
    nominal = _arrays_of(undressed)
    worlds = len(dressed.bodies)
    described = {
        name: _once_if_constant(values)
        for name, values in _arrays_of(dressed).items()
        if not np.array_equal(values, nominal[name])
    }
    for camera, offsets in dressed.camera_offsets.items():
        described[f"camera_offsets/{camera}"] = _once_if_constant(np.broadcast_to(offsets, (worlds, 7)))
    for camera, factors in dressed.fov_factors.items():
        described[f"fov_factors/{camera}"] = _once_if_constant(np.broadcast_to(factors, worlds))
    return described


def parameters_at(variations: Arrays, steps: np.ndarray) -> Parameters:
    """Give back the parameters of the states with these step counts."""
    parameters = {}
    for name, values in variations.items():
        if name.startswith(f"{_MODEL}/"):
            _, field, row = name.split("/")
            parameters[field, int(row)] = _at(values, steps)
    return parameters


def apply_appearance(variations: Arrays, steps: np.ndarray, scene: Scene) -> None:
    """Give a scene the look of the states with these step counts."""
    arrays = _arrays_of(scene)
    for name, values in variations.items():
        kind, _, camera = name.partition("/")
        if kind == "camera_offsets":
            scene.camera_offsets[camera] = _at(values, steps)
        elif kind == "fov_factors":
            scene.fov_factors[camera] = _at(values, steps)
        elif kind != _MODEL:
            arrays[name][:] = _at(values, steps)


def _arrays_of(scene: Scene) -> Arrays:
    """Name a view of each array that a scene always has."""
    return {
        "bodies": scene.bodies,
        "scan_light": scene.scan_light,
        **{f"geoms/{field}": scene.geoms[field] for field in scene.geoms.dtype.names or ()},
        **{f"lights/{field}": scene.lights[field] for field in scene.lights.dtype.names or ()},
    }


def _once_if_constant(values: np.ndarray) -> np.ndarray:
    return np.array(values[:1] if (values == values[:1]).all() else values, float)


def _at(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return values[np.minimum(steps, len(values) - 1)]
