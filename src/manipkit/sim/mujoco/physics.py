"""Simulates worlds of one MuJoCo model, and exposes them as arrays with a row for each world."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from manipkit.runtime.threads import thread_count

INPUT_ARRAYS = ("qpos", "qvel", "ctrl", "mocap_pos", "mocap_quat")
"""The arrays of a `Physics` that callers may write to."""
ARRAYS = (*INPUT_ARRAYS, "sensordata")
"""All the arrays of a `Physics`."""

ModelParameters = Mapping[tuple[str, Any], np.ndarray]
"""Values of the model that differ from world to world.

A key is the name of a field of `MjModel` and an index into it, such as `("body_mass", 3)`. Its value is an array with a
row for each world. The index may be a `range`, and the array then has an axis for that after the worlds'.
"""

_WORLDS_PER_THREAD = 4
_INTEGRATION_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_FAILURE_WARNINGS = [
    # After one of these, MuJoCo resets the world and goes on.
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    # After one of these, it leaves contacts out.
    int(mujoco.mjtWarning.mjWARN_CONTACTFULL),
    int(mujoco.mjtWarning.mjWARN_CNSTRFULL),
]
_WARNING_COUNT = 1  # Each of a batch's warnings is a pair: its last info, and the number of times that it was raised.


def per_world_index(worlds: np.ndarray, index: Any) -> tuple[np.ndarray, Any]:
    """Give the index of some worlds' parameters in a (worlds, rows, ...) field of the model."""
    return worlds, slice(index.start, index.stop) if isinstance(index, range) else index


class Physics(ABC):
    """A batch of worlds of one MuJoCo model.

    The arrays have the layout and units of the `MjData` fields of the same names. They are live: the next step starts
    from whatever is written to them.

    Attributes:
        qpos: (worlds, nq) joint positions.
        qvel: (worlds, nv) joint velocities.
        ctrl: (worlds, nu) actuator controls.
        mocap_pos: (worlds, mocap bodies, 3) positions in the world frame, in metres.
        mocap_quat: (worlds, mocap bodies, 4) wxyz orientations in the world frame.
        sensordata: (worlds, nsensordata) readings from the last substep. They show the forces that acted during it,
            and not those that will act in the next.
    """

    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray
    mocap_pos: np.ndarray
    mocap_quat: np.ndarray
    sensordata: np.ndarray

    @abstractmethod
    def reset(self, worlds: np.ndarray, parameters: ModelParameters) -> None:
        """Give some worlds new parameters, and reset them to the model's initial state, warm starts included.

        Args:
            worlds: (n,) indices of the worlds to reset.
            parameters: The model's values for these worlds, with n rows each.
        """

    @abstractmethod
    def forward(self, worlds: np.ndarray) -> None:
        """Compute what derives from the state of the worlds with these (n,) indices, as `mj_forward` does."""

    @abstractmethod
    def step(self, substeps: int, worlds: np.ndarray | None = None) -> np.ndarray:
        """Advance every world by `substeps` of the model's time steps, with `ctrl` held constant.

        If the sorted indices of some `worlds` are given, the others may be left as they are.

        Returns:
            A (worlds,) mask of the worlds that have become unstable, or have run out of room for contacts.
        """

    @abstractmethod
    def snapshot(self) -> Any:
        """Return a copy of every world's whole state and parameters."""

    @abstractmethod
    def restore(self, snapshot: Any) -> None:
        """Go back to a `snapshot` that this object gave."""


class _BatchSnapshot(NamedTuple):
    state: np.ndarray
    warnings: np.ndarray
    model_fields: dict[str, np.ndarray]


class BatchPhysics(Physics):
    """Many worlds, stepped on several threads. Each is bit-identical to a `LivePhysics`, wherever it is in the batch.

    Attributes:
        batch: The `mujoco.batch.Batch` that holds the worlds.
    """

    def __init__(self, model: mujoco.MjModel, worlds: int) -> None:
        useful_threads = math.ceil(worlds / _WORLDS_PER_THREAD)
        self.batch = Batch(model, worlds, nthread=min(thread_count(), useful_threads))
        self._per_world_fields: dict[str, np.ndarray] = {}
        for name in ARRAYS:
            setattr(self, name, self.batch.bind(name))

    def reset(self, worlds: np.ndarray, parameters: ModelParameters) -> None:
        """Reset some worlds. A field of the model gets a copy for each world when it is first given parameters."""
        for (name, index), values in parameters.items():
            field = self.batch.expand(name)
            field[per_world_index(worlds, index)] = values
            self._per_world_fields[name] = field
        sorted_worlds = np.sort(worlds)
        if parameters:
            self.batch.set_const(sorted_worlds)
        self.batch.reset(sorted_worlds, stage=mujoco.mjtStage.mjSTAGE_NONE)

    def forward(self, worlds: np.ndarray) -> None:
        """Run `mj_forward` in the worlds with these indices."""
        self.batch.forward(np.sort(worlds))

    def step(self, substeps: int, worlds: np.ndarray | None = None) -> np.ndarray:
        """Step the worlds, and return a mask of those in which MuJoCo raised an error or warned of a failure."""
        try:
            self.batch.step(worlds, nstep=substeps)
        except SimulationError:
            return (self.batch.status != 0) | self._has_warned()
        return self._has_warned()

    def _has_warned(self) -> np.ndarray:
        return self.batch.warning[:, _FAILURE_WARNINGS, _WARNING_COUNT].any(axis=1)

    def snapshot(self) -> Any:
        """Copy the worlds' states, their warnings, and the fields of the model that differ between them."""
        return copy.deepcopy(_BatchSnapshot(self.batch.state, self.batch.warning, self._per_world_fields))

    def restore(self, snapshot: _BatchSnapshot) -> None:
        """Go back to a snapshot, and derive the model's constants from its parameters again."""
        self.batch.state[:] = snapshot.state
        self.batch.warning[:] = snapshot.warnings
        for name, values in snapshot.model_fields.items():
            self._per_world_fields[name][:] = values
        if snapshot.model_fields:
            self.batch.set_const()


class LivePhysics(Physics):
    """One world, in an ordinary `MjModel` and `MjData` that users may read and change.

    Attributes:
        model: This world's own copy of the model.
        data: Its simulation state.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = copy.copy(model)
        self.data = mujoco.MjData(self.model)
        self.sensordata = np.zeros((1, model.nsensordata))
        self._changed_fields: set[str] = set()

    def __getattr__(self, name: str) -> np.ndarray:
        """View a field of `data` as a batch of one. No view is kept, so a copied or unpickled env has its own."""
        if name not in ARRAYS:
            raise AttributeError(name)
        return getattr(self.data, name)[None]

    def reset(self, worlds: np.ndarray, parameters: ModelParameters) -> None:
        """Write the parameters into `model`, and reset `data`."""
        for (name, index), values in parameters.items():
            getattr(self.model, name)[index] = values[0]
            self._changed_fields.add(name)
        if parameters:
            mujoco.mj_setConst(self.model, self.data)
        mujoco.mj_resetData(self.model, self.data)

    def forward(self, worlds: np.ndarray) -> None:
        """Run `mj_forward`, and read the sensors."""
        mujoco.mj_forward(self.model, self.data)
        self.sensordata[0] = self.data.sensordata

    def step(self, substeps: int, worlds: np.ndarray | None = None) -> np.ndarray:
        """Step the world, and return a (1,) mask of whether MuJoCo raised an error or warned of a failure."""
        try:
            mujoco.mj_step(self.model, self.data, substeps)
            self.sensordata[0] = self.data.sensordata
            # Without this, the poses that users read from `data` would be one substep old.
            mujoco.mj_forward(self.model, self.data)
        except mujoco.FatalError:
            return np.ones(1, bool)
        return self.data.warning.number[_FAILURE_WARNINGS].any(keepdims=True)

    def snapshot(self) -> Any:
        """Copy the integration state, and the fields of the model that have been given parameters."""
        state = np.empty(mujoco.mj_stateSize(self.model, _INTEGRATION_STATE))
        mujoco.mj_getState(self.model, self.data, state, _INTEGRATION_STATE)
        model_fields = {name: getattr(self.model, name).copy() for name in self._changed_fields}
        return state, model_fields

    def restore(self, snapshot: Any) -> None:
        """Reset the world with a snapshot's parameters, and then load its state."""
        state, model_fields = snapshot
        parameters = {(name, ...): values[None] for name, values in model_fields.items()}
        self.reset(np.zeros(1, int), parameters)
        mujoco.mj_setState(self.model, self.data, state, _INTEGRATION_STATE)
        mujoco.mj_forward(self.model, self.data)
