"""Worlds of one MuJoCo model on Warp's device, in single precision."""

from collections.abc import Collection
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from manipkit.sim.mujoco.physics import Parameters, Physics

CONTACTS_EACH, CONSTRAINTS_EACH = 48, 256
_INPUTS = ("qpos", "qvel", "ctrl", "mocap_pos", "mocap_quat")
_HIDDEN = ("time", "act", "qacc_warmstart", "overflow")
_DERIVED = (
    "body_subtreemass",
    "body_invweight0",
    "dof_invweight0",
    "dof_length",
    "geom_aabb",
    "geom_rbound",
    "actuator_acc0",
)
# A solver that stops at its limit has still stepped soundly, as it has on the CPU.
_FAILURES = int(mjw.OverflowType.ALL & ~(mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS))
_LARGEST = 1e10  # MuJoCo's own bound on a sound position or velocity.


class WarpPhysics(Physics):
    """Its arrays are copies on the host, since the controller runs there. They cross once each way in a step."""

    def __init__(self, model: mujoco.MjModel, worlds: int, varied: Collection[str]) -> None:
        """`varied` are the fields of the model that differ from world to world."""
        self._batched = (*varied, *_DERIVED) if varied else ()
        self.model = mjw.put_model(model, dict.fromkeys(self._batched, worlds))
        self.model.opt.warn_overflow = False
        self.model.opt.deterministic = mjw.DeterminismType.ALL  # So that an episode replays.
        self.data = mjw.make_data(model, worlds, nconmax=CONTACTS_EACH, njmax=CONSTRAINTS_EACH)
        self._graphs: dict[int, Any] = {}
        for name in (*_INPUTS, "sensordata"):
            setattr(self, name, getattr(self.data, name).numpy().astype(np.float64))

    def clear(self, worlds: np.ndarray, parameters: Parameters) -> None:
        fields = {name: getattr(self.model, name).numpy() for name, _ in parameters}
        for (name, index), values in parameters.items():
            fields[name][worlds, index] = values
        for name, values in fields.items():
            getattr(self.model, name).assign(values)
        if parameters:
            mjw.set_const(self.model, self.data)
        mjw.reset_data(self.model, self.data, wp.array(np.isin(np.arange(len(self.qpos)), worlds), wp.bool))
        for name in _INPUTS:
            getattr(self, name)[worlds] = getattr(self.data, name).numpy()[worlds]

    def forward(self, worlds: np.ndarray) -> None:
        """A step derives all that it needs."""

    def step(self, substeps: int) -> np.ndarray:
        for name in _INPUTS:
            getattr(self.data, name).assign(getattr(self, name).astype(np.float32))
        if substeps not in self._graphs:
            with wp.ScopedCapture() as capture:
                for _ in range(substeps):
                    mjw.step(self.model, self.data)
            self._graphs[substeps] = capture.graph
        wp.capture_launch(self._graphs[substeps])
        for name in ("qpos", "qvel", "sensordata"):
            getattr(self, name)[:] = getattr(self.data, name).numpy()
        is_sound = np.abs(np.hstack([self.qpos, self.qvel])).max(axis=1) < _LARGEST
        return ~is_sound | (self.data.overflow.numpy() & _FAILURES != 0)

    def snapshot(self) -> Any:
        return [each.copy() if isinstance(each, np.ndarray) else each.numpy().copy() for each in self._mutable()]

    def restore(self, snapshot: Any) -> None:
        for array, values in zip(self._mutable(), snapshot, strict=True):
            np.copyto(array, values) if isinstance(array, np.ndarray) else array.assign(values)

    def _mutable(self) -> list[Any]:
        holders = ((self, _INPUTS), (self.data, _HIDDEN), (self.model, self._batched))
        return [getattr(holder, name) for holder, names in holders for name in names]
