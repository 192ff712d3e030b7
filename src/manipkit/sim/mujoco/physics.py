"""Worlds of one MuJoCo model, as arrays with a row for each."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from manipkit.runtime.threads import thread_count

_WORLDS_PER_THREAD = 4
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
# With the first three MuJoCo resets the world and goes on. With the others it leaves contacts out.
_FAILURES = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_{name}"))
    for name in ("BADQPOS", "BADQVEL", "BADQACC", "CONTACTFULL", "CNSTRFULL")
]

Parameters = Mapping[tuple[str, Any], np.ndarray]
"""For a field of the model and an index into it, a value for each world."""


class Physics(ABC):
    """The arrays are live: what is written to them is what the next step starts from."""

    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray
    mocap_pos: np.ndarray
    mocap_quat: np.ndarray
    sensordata: np.ndarray
    """Of the last substep: the forces that acted, and not those that will."""

    @abstractmethod
    def clear(self, worlds: np.ndarray, parameters: Parameters) -> None:
        """Forget all of these worlds' past, warm starts included, and give them their parameters."""

    @abstractmethod
    def forward(self, worlds: np.ndarray) -> None: ...

    @abstractmethod
    def step(self, substeps: int) -> np.ndarray:
        """Returns which worlds have become unstable."""

    @abstractmethod
    def snapshot(self) -> Any: ...

    @abstractmethod
    def restore(self, snapshot: Any) -> None: ...


class BatchPhysics(Physics):
    """Threaded, and bit-identical to `LivePhysics` in any slot."""

    def __init__(self, model: mujoco.MjModel, worlds: int) -> None:
        self.batch = Batch(model, worlds, nthread=min(thread_count(), -(-worlds // _WORLDS_PER_THREAD)))
        self._expanded: dict[str, np.ndarray] = {}
        for name in ("qpos", "qvel", "ctrl", "mocap_pos", "mocap_quat", "sensordata"):
            setattr(self, name, self.batch.bind(name))

    def clear(self, worlds: np.ndarray, parameters: Parameters) -> None:
        for (name, index), values in parameters.items():
            self._expanded[name] = self.batch.expand(name)
            self._expanded[name][:, index][worlds] = values
        if parameters:
            self.batch.set_const(np.sort(worlds))
        self.batch.reset(np.sort(worlds), stage=mujoco.mjtStage.mjSTAGE_NONE)

    def forward(self, worlds: np.ndarray) -> None:
        self.batch.forward(np.sort(worlds))

    def step(self, substeps: int) -> np.ndarray:
        try:
            self.batch.step(nstep=substeps)
        except SimulationError:
            return (self.batch.status != 0) | self._warned()
        return self._warned()

    def _warned(self) -> np.ndarray:
        return self.batch.warning[:, _FAILURES, 1].any(axis=1)

    def snapshot(self) -> Any:
        return copy.deepcopy((self.batch.state, self.batch.warning, self._expanded))

    def restore(self, snapshot: Any) -> None:
        self.batch.state[:], self.batch.warning[:], expanded = snapshot
        for name, values in expanded.items():
            self._expanded[name][:] = values
        if expanded:
            self.batch.set_const()


class LivePhysics(Physics):
    """One world, in a `model` and `data` of its own that users may read and change."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = copy.copy(model)
        self.data = mujoco.MjData(self.model)
        self.sensordata = np.zeros((1, model.nsensordata))
        self._changed: set[str] = set()

    def __getattr__(self, name: str) -> np.ndarray:
        """Views are made when asked for, so that a copied or unpickled env has its own."""
        if name not in Physics.__annotations__:
            raise AttributeError(name)
        return getattr(self.data, name)[None]

    def clear(self, worlds: np.ndarray, parameters: Parameters) -> None:
        for (name, index), values in parameters.items():
            getattr(self.model, name)[index] = values[0]
            self._changed.add(name)
        if parameters:
            mujoco.mj_setConst(self.model, self.data)
        mujoco.mj_resetData(self.model, self.data)

    def forward(self, worlds: np.ndarray) -> None:
        mujoco.mj_forward(self.model, self.data)
        self.sensordata[0] = self.data.sensordata

    def step(self, substeps: int) -> np.ndarray:
        try:
            mujoco.mj_step(self.model, self.data, substeps)
            self.sensordata[0] = self.data.sensordata
            mujoco.mj_forward(self.model, self.data)  # Or `data`'s poses would be a substep old.
        except mujoco.FatalError:
            return np.ones(1, bool)
        return self.data.warning.number[_FAILURES].any(keepdims=True)

    def snapshot(self) -> Any:
        mujoco.mj_getState(self.model, self.data, state := np.empty(mujoco.mj_stateSize(self.model, _STATE)), _STATE)
        return state, {name: getattr(self.model, name).copy() for name in self._changed}

    def restore(self, snapshot: Any) -> None:
        state, fields = snapshot
        self.clear(np.zeros(1, int), {(name, ...): values[None] for name, values in fields.items()})
        mujoco.mj_setState(self.model, self.data, state, _STATE)
        mujoco.mj_forward(self.model, self.data)
