"""How an episode's physics and appearance differ from the scene's, and how a dataset stores that as plain arrays.

The arrays need none of the task's code to be applied again. Each has a row for each state, or one row if it never
changes. An array's name says where the values belong:

    model/FIELD/ROW             a row of a field of the MuJoCo model, such as `model/geom_size/12`
    geoms/FIELD, lights/FIELD   a field of every drawn geom or light, such as `geoms/rgba`
    camera_offsets/CAMERA, fov_factors/CAMERA, camera_gains/CAMERA, bodies, scan_light
"""

from typing import Protocol

import mujoco
import numpy as np

from manipkit.robots.arm import Fields
from manipkit.sensors.vision import CameraScene
from manipkit.sim.mujoco.physics import ModelParameters

VariationArrays = dict[str, np.ndarray]
"""One episode's variation as a dataset stores it, under the names above."""

_MODEL = "model"
_CAMERA_GROUPS = ("camera_offsets", "fov_factors", "camera_gains")


class Variation(Protocol):
    """What makes each episode differ from the nominal scene: a task's `Randomizer`, or a `StoredVariation`."""

    def fields(self) -> Fields:
        """List the fields that the variation adds to set-ups and states."""

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the values of the model that differ from episode to episode, for set-ups or for states."""

    def shape_parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give at least those of `parameters` that may change what cameras see."""

    def scenery_parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the values that put one set-up's scenery into a model that users can see. They change no physics."""

    def changes_appearance(self, state: np.ndarray) -> bool:
        """Say whether `apply_appearance` may change anything."""

    def apply_appearance(self, state: np.ndarray, visual_state: CameraScene) -> None:
        """Give each world of a visual state the episode's appearance."""


class StoredVariation:
    """The variation of one stored episode."""

    def __init__(self, arrays: VariationArrays) -> None:
        self._arrays = arrays

    def fields(self) -> Fields:
        """List no fields, since the arrays hold all that a stored variation needs."""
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

    def scenery_parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give no values, since a stored episode's scenery is only drawn."""
        return {}

    def changes_appearance(self, state: np.ndarray) -> bool:
        """Say whether any array is not one of the model's."""
        return any(not name.startswith(f"{_MODEL}/") for name in self._arrays)

    def apply_appearance(self, state: np.ndarray, visual_state: CameraScene) -> None:
        """Give a visual state the stored appearance of these states."""
        drawn_arrays = _arrays_of(visual_state)
        for name, values in self._arrays.items():
            group, _, camera = name.partition("/")
            if group in _CAMERA_GROUPS:
                getattr(visual_state, group)[camera] = _rows_at(values, state["step"])
            elif group != _MODEL:
                drawn_arrays[name][:] = _rows_at(values, state["step"])


def describe_parameters(model: mujoco.MjModel, parameters: ModelParameters, state_count: int) -> VariationArrays:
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


def describe_appearance(variation: Variation, states: np.ndarray, visual_state: CameraScene) -> VariationArrays:
    """Apply a variation's appearance to an episode's nominal visual state, and give the arrays that changed."""
    nominal = {name: values.copy() for name, values in _arrays_of(visual_state).items()}
    variation.apply_appearance(states, visual_state)
    arrays = {}
    for name, values in _arrays_of(visual_state).items():
        if not np.array_equal(values, nominal[name]):
            arrays[name] = _once_if_constant(values)
    for group in _CAMERA_GROUPS:
        for camera, values in getattr(visual_state, group).items():
            arrays[f"{group}/{camera}"] = _once_if_constant(values)
    return arrays


def _arrays_of(visual_state: CameraScene) -> VariationArrays:
    """Name a view of each array that a visual state always has."""
    return {
        "bodies": visual_state.body_poses,
        "scan_light": visual_state.scan_gain,
        **{f"geoms/{field}": visual_state.geoms[field] for field in visual_state.geoms.dtype.names or ()},
        **{f"lights/{field}": visual_state.lights[field] for field in visual_state.lights.dtype.names or ()},
    }


def _once_if_constant(values: np.ndarray) -> np.ndarray:
    is_constant = (values == values[:1]).all()
    return np.array(values[:1] if is_constant else values, float)


def _rows_at(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return values[np.minimum(steps, len(values) - 1)]
