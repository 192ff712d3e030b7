"""How an episode's physics and look differ from its scene's, and how a dataset stores that as plain arrays.

The arrays need none of the task's code to be applied again. Each has a row for each state, or one row if it never
changes. Its name says where it belongs:

    model/FIELD/ROW             a row of a field of the MuJoCo model, such as `model/geom_size/12`
    geoms/FIELD, lights/FIELD   a field of every drawn geom or light, such as `geoms/rgba`
    camera_offsets/CAMERA, fov_factors/CAMERA, bodies, scan_light
"""

from typing import Protocol

import mujoco
import numpy as np

from manipkit.robots.arm import Fields
from manipkit.sensors.vision import CameraScene
from manipkit.sim.mujoco.physics import ModelParameters

Arrays = dict[str, np.ndarray]

_MODEL = "model"


class Variation(Protocol):
    """What makes each episode differ from the nominal scene: a task's `Randomizer`, or a `StoredVariation`."""

    def fields(self) -> Fields:
        """List the fields that it adds to set-ups and states."""

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the values of the model that differ from episode to episode, for set-ups or for states."""

    def shape_parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give at least those of `parameters` that may change what cameras see."""

    def changes_appearance(self, state: np.ndarray) -> bool:
        """Say whether `apply_appearance` may change anything."""

    def apply_appearance(self, state: np.ndarray, scene: CameraScene) -> None:
        """Give each world of a scene that is about to be drawn its look."""


class StoredVariation:
    """The variation of one stored episode."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays

    def fields(self) -> Fields:
        """List no fields, since the arrays hold all that it needs."""
        return []

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the stored values of the model. A set-up gets those of the first state."""
        is_state = "step" in (setups.dtype.names or ())
        steps = setups["step"] if is_state else np.zeros(len(setups), int)
        parameters = {}
        for name, values in self._arrays.items():
            if name.startswith(f"{_MODEL}/"):
                _, field, row = name.split("/")
                parameters[field, int(row)] = _rows_at(values, steps)
        return parameters

    shape_parameters = parameters

    def changes_appearance(self, state: np.ndarray) -> bool:
        """Say whether any array is not one of the model's."""
        return any(not name.startswith(f"{_MODEL}/") for name in self._arrays)

    def apply_appearance(self, state: np.ndarray, scene: CameraScene) -> None:
        """Give a scene the stored look of these states."""
        scene_arrays = _arrays_of(scene)
        for name, values in self._arrays.items():
            group, _, camera = name.partition("/")
            if group == "camera_offsets":
                scene.camera_offsets[camera] = _rows_at(values, state["step"])
            elif group == "fov_factors":
                scene.fov_factors[camera] = _rows_at(values, state["step"])
            elif group != _MODEL:
                scene_arrays[name][:] = _rows_at(values, state["step"])


def describe_parameters(model: mujoco.MjModel, parameters: ModelParameters, state_count: int) -> Arrays:
    """Turn the parameters of an episode's states into arrays for a dataset."""
    arrays = {}
    for (field, index), values in parameters.items():
        nominal = getattr(model, field)
        rows = np.atleast_1d(np.arange(len(nominal))[index])
        per_state = np.broadcast_to(values, (state_count, *nominal[index].shape))
        per_state = per_state.reshape(state_count, *nominal[rows].shape)
        for place, row in enumerate(rows):
            arrays[f"{_MODEL}/{field}/{row}"] = _once_if_constant(per_state[:, place])
    return arrays


def describe_appearance(variation: Variation, states: np.ndarray, scene: CameraScene) -> Arrays:
    """Apply a variation's look to the nominal scene of an episode's states, and give arrays of what it changed."""
    nominal = {name: values.copy() for name, values in _arrays_of(scene).items()}
    variation.apply_appearance(states, scene)
    arrays = {}
    for name, values in _arrays_of(scene).items():
        if not np.array_equal(values, nominal[name]):
            arrays[name] = _once_if_constant(values)
    for camera, offsets in scene.camera_offsets.items():
        arrays[f"camera_offsets/{camera}"] = _once_if_constant(np.broadcast_to(offsets, (len(states), 7)))
    for camera, factors in scene.fov_factors.items():
        arrays[f"fov_factors/{camera}"] = _once_if_constant(np.broadcast_to(factors, len(states)))
    return arrays


def _arrays_of(scene: CameraScene) -> Arrays:
    """Name a view of each array that a scene always has."""
    return {
        "bodies": scene.body_poses,
        "scan_light": scene.scan_gain,
        **{f"geoms/{field}": scene.geoms[field] for field in scene.geoms.dtype.names or ()},
        **{f"lights/{field}": scene.lights[field] for field in scene.lights.dtype.names or ()},
    }


def _once_if_constant(values: np.ndarray) -> np.ndarray:
    is_constant = (values == values[:1]).all()
    return np.array(values[:1] if is_constant else values, float)


def _rows_at(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return values[np.minimum(steps, len(values) - 1)]
